// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples another core's PC through its memory-mapped registers, without interrupting it.
//!
//! An access to a core that is off or double-locked can hang the bus. Only EDPRSR is always safe,
//! so every operation here starts by reading it.

use core::mem::take;

/// One 4 KiB page of a core's registers. Accesses happen in program order.
pub(crate) trait Frame {
    fn read32(&self, offset: usize) -> u32;
    fn read64(&self, offset: usize) -> u64;
    fn write32(&self, offset: usize, value: u32);
}

// The debug frame
const EDSCR: usize = 0x088;
const EDPCSR_LOW: usize = 0x0a0;
const EDCIDSR: usize = 0x0a4;
const EDVIDSR: usize = 0x0a8;
const EDPCSR_HIGH: usize = 0x0ac;
const EDOSLAR: usize = 0x300;
const EDPRCR: usize = 0x310;
const EDPRSR: usize = 0x314;
// The PMU frame
const PMPCSR: usize = 0x200;
const PMPCSR_HIGH: usize = 0x204;
const PMCID1SR: usize = 0x208;
const PMVCIDSR: usize = 0x208;
const PMVIDSR: usize = 0x20c;
const PMCCIDSR: usize = 0x228;
const PMCID2SR: usize = 0x22c;
// Both
const LAR: usize = 0xfb0;
const LSR: usize = 0xfb4;
const DEVARCH: usize = 0xfbc;
const DEVID: usize = 0xfc8;

const EDSCR_SC2: u32 = 1 << 19;
const EDVIDSR_NS: u32 = 1 << 31;
const EDVIDSR_E2: u32 = 1 << 30;
const EDVIDSR_E3: u32 = 1 << 29;
const EDVIDSR_HV: u32 = 1 << 28;
/// COREPURQ and CORENPDRQ.
const EDPRCR_HOLD: u32 = (1 << 3) | (1 << 0);
const EDPRSR_PU: u32 = 1 << 0;
/// Sticky: the core has been off since EDPRSR was last read.
const EDPRSR_SPD: u32 = 1 << 1;
const EDPRSR_OSLK: u32 = 1 << 5;
const EDPRSR_DLK: u32 = 1 << 6;
const LAR_KEY: u32 = 0xc5ac_ce55;
const LSR_SLK: u32 = 1 << 1;
const PART_DEBUG: u32 = 0xa15;
const PART_PMU32: u32 = 0xa16;
const PART_PMU64: u32 = 0xa26;
const NO_SAMPLE: u32 = u32::MAX;

/// How the kernel uses EL2, which decides what a sample's level and VMID mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    /// It booted at EL1.
    NoEl2,
    /// It runs at EL1 with VMID 0, and gives guests other VMIDs of this many bits.
    Nvhe(u32),
    /// It runs at EL2, and gives guests VMIDs of this many bits.
    Vhe(u32),
}

/// Where a core was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) pc: u64,
    pub(crate) kernel: bool,
    pub(crate) guest: bool,
    /// A guest's VMID, where the architecture vouches for it.
    pub(crate) vmid: Option<u16>,
    /// The CONTEXTIDR that the host's kernel writes, unless a guest had it.
    pub(crate) context: Option<u32>,
}

/// Why a poll gave no sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// The core is off, or on its way there.
    Off,
    /// A lock would not open.
    Locked,
    /// The core is halted or asleep, or runs code that may not be sampled.
    Hidden,
    /// An address leads to something other than the frame that it should.
    WrongFrame,
    /// The frames have no PC-sample registers.
    Unimplemented,
}

/// Which registers hold the sample.
#[derive(Clone, Copy)]
enum Layout {
    Debug {
        has_vidsr: bool,
    },
    /// With EDSCR.SC2 set, EDPCSR is laid out as PMPCSR, and EDVIDSR holds CONTEXTIDR_EL2.
    DebugSc2,
    Pmu32,
    Pmu64,
}

/// What the registers latched, before the host's rules are applied.
struct Latched {
    pc: u64,
    secure: bool,
    level: u32,
    vmid: Option<u32>,
    /// CONTEXTIDR_EL1 and CONTEXTIDR_EL2.
    contexts: [Option<u32>; 2],
}

/// One watched core. Dropping it releases the core.
pub(crate) struct Watch<F: Frame> {
    debug: F,
    pmu: Option<F>,
    /// Set while the locks are open and the power is held.
    layout: Option<Layout>,
    /// EDPRCR as we first found it.
    power_control: Option<u32>,
    relock_debug: bool,
    relock_pmu: bool,
}

impl<F: Frame> Watch<F> {
    /// Touches nothing yet. From Armv8.2 the sample is in the PMU's frame, so that is needed too.
    pub(crate) fn new(debug: F, pmu: Option<F>) -> Self {
        Self {
            debug,
            pmu,
            layout: None,
            power_control: None,
            relock_debug: false,
            relock_pmu: false,
        }
    }

    /// Takes one sample.
    pub(crate) fn poll(&mut self, host: Host) -> Result<Sample, Miss> {
        let opened = self.layout.take();
        let status = self.status()?;
        let layout = match opened {
            // Losing power sets the locks again and forgets our request.
            Some(layout) if status & (EDPRSR_SPD | EDPRSR_OSLK) == 0 => layout,
            _ => self.open(status)?,
        };
        self.layout = Some(layout);
        self.latch(layout).ok_or(Miss::Hidden)?.judge(host)
    }

    /// Gives back the power request and the software locks, unless the core is out of reach.
    pub(crate) fn release(&mut self) {
        self.layout = None;
        let touched = self.power_control.is_some() || self.relock_debug;
        if !touched || self.status().is_err() {
            return;
        }
        if let (Some(pmu), true) = (&self.pmu, take(&mut self.relock_pmu)) {
            pmu.write32(LAR, 0);
        }
        if let Some(control) = self.power_control.take() {
            self.debug.write32(EDPRCR, control);
        }
        // From here the core is free to power down, so look again before the last write.
        if self.relock_debug && self.status().is_ok() {
            self.debug.write32(LAR, 0);
            self.relock_debug = false;
        }
    }

    /// EDPRSR, if it allows any other access.
    fn status(&self) -> Result<u32, Miss> {
        let status = self.debug.read32(EDPRSR);
        match status & (EDPRSR_PU | EDPRSR_DLK) {
            EDPRSR_PU => Ok(status),
            _ => Err(Miss::Off),
        }
    }

    fn open(&mut self, status: u32) -> Result<Layout, Miss> {
        // A mistyped address must not be written to.
        if part(&self.debug) != PART_DEBUG {
            return Err(Miss::WrongFrame);
        }
        unlock(&self.debug, &mut self.relock_debug)?;
        if status & EDPRSR_OSLK != 0 {
            self.debug.write32(EDOSLAR, 0);
        }
        let control = self.debug.read32(EDPRCR);
        self.power_control.get_or_insert(control);
        self.debug.write32(EDPRCR, control | EDPRCR_HOLD);

        // The core may have begun to power down before it saw the request.
        if self.status()? & EDPRSR_OSLK != 0 {
            return Err(Miss::Locked);
        }
        let Some(pmu) = &self.pmu else {
            let sc2 = || self.debug.read32(EDSCR) & EDSCR_SC2 != 0;
            return match self.debug.read32(DEVID) & 0xf {
                2 => Ok(Layout::Debug { has_vidsr: false }),
                3 if sc2() => Ok(Layout::DebugSc2),
                3 => Ok(Layout::Debug { has_vidsr: true }),
                _ => Err(Miss::Unimplemented),
            };
        };
        let layout = match part(pmu) {
            PART_PMU32 => Layout::Pmu32,
            PART_PMU64 => Layout::Pmu64,
            _ => return Err(Miss::WrongFrame),
        };
        if pmu.read32(DEVID) & 0xf == 0 {
            return Err(Miss::Unimplemented);
        }
        unlock(pmu, &mut self.relock_pmu)?;
        Ok(layout)
    }

    /// Reads the PC's low word first, since that is what latches the other registers.
    fn latch(&self, layout: Layout) -> Option<Latched> {
        let frame = self.pmu.as_ref().unwrap_or(&self.debug);
        let valid = |low: u32| (low != NO_SAMPLE).then_some(u64::from(low));
        let high = |offset| u64::from(frame.read32(offset)) << 32;
        Some(match layout {
            Layout::Pmu32 => {
                let pcsr = valid(frame.read32(PMPCSR))? | high(PMPCSR_HIGH);
                let contexts = [PMCID1SR, PMCID2SR].map(|offset| Some(frame.read32(offset)));
                Latched::from_pcsr(pcsr, Some(frame.read32(PMVIDSR)), contexts)
            }
            Layout::Pmu64 => {
                let pcsr = frame.read64(PMPCSR);
                valid(pcsr as u32)?;
                let (ids, el2) = (frame.read64(PMVCIDSR), frame.read64(PMCCIDSR) >> 32);
                let contexts = [Some(ids as u32), Some(el2 as u32)];
                Latched::from_pcsr(pcsr, Some((ids >> 32) as u32), contexts)
            }
            Layout::DebugSc2 => {
                let pcsr = valid(frame.read32(EDPCSR_LOW))? | high(EDPCSR_HIGH);
                let contexts = [EDCIDSR, EDVIDSR].map(|offset| Some(frame.read32(offset)));
                Latched::from_pcsr(pcsr, None, contexts)
            }
            Layout::Debug { has_vidsr } => {
                let low = valid(frame.read32(EDPCSR_LOW))?;
                let vidsr = has_vidsr.then(|| frame.read32(EDVIDSR));
                let state = vidsr.unwrap_or(EDVIDSR_NS | EDVIDSR_HV);
                let pc = match state & EDVIDSR_HV {
                    0 => low,
                    _ => low | high(EDPCSR_HIGH),
                };
                Latched {
                    pc,
                    secure: state & (EDVIDSR_NS | EDVIDSR_E3) != EDVIDSR_NS,
                    // This frame does not tell EL0 from EL1, but kernels live in the upper half.
                    level: match state & EDVIDSR_E2 {
                        0 => (pc >> 63) as u32,
                        _ => 2,
                    },
                    vmid: vidsr,
                    contexts: [Some(frame.read32(EDCIDSR)), None],
                }
            }
        })
    }
}

impl<F: Frame> Drop for Watch<F> {
    fn drop(&mut self) {
        self.release();
    }
}

fn part(frame: &impl Frame) -> u32 {
    frame.read32(DEVARCH) & 0xfff
}

/// Opens the software lock, behind which writes are ignored and reads do not latch.
fn unlock(frame: &impl Frame, was_locked: &mut bool) -> Result<(), Miss> {
    let is_locked = || frame.read32(LSR) & LSR_SLK != 0;
    if is_locked() {
        *was_locked = true;
        frame.write32(LAR, LAR_KEY);
        if is_locked() {
            return Err(Miss::Locked);
        }
    }
    Ok(())
}

impl Latched {
    fn from_pcsr(pcsr: u64, vmid: Option<u32>, contexts: [Option<u32>; 2]) -> Self {
        Self {
            pc: (((pcsr << 8) as i64) >> 8) as u64,
            secure: pcsr >> 63 == 0,
            level: (pcsr >> 61) as u32 & 3,
            vmid,
            contexts,
        }
    }

    fn judge(self, host: Host) -> Result<Sample, Miss> {
        if self.secure || self.level == 3 {
            return Err(Miss::Hidden);
        }
        let vmid = |bits| {
            self.vmid
                .map(|v| v as u16 & if bits == 8 { 0xff } else { 0xffff })
        };
        let [el1, el2] = self.contexts;
        let (guest, vmid, context) = match (host, self.level) {
            (Host::NoEl2, _) => (false, None, el1),
            (Host::Nvhe(_), 2) => (false, None, None),
            (Host::Nvhe(bits), _) => match vmid(bits) {
                Some(0) => (false, None, el1),
                Some(vmid) => (true, Some(vmid), None),
                None => (false, None, None),
            },
            (Host::Vhe(bits), 1) => (true, vmid(bits), el2),
            // At EL0 the VMID is valid for a guest and arbitrary for the host, and nothing that
            // we can read says which of them ran.
            (Host::Vhe(_), _) => (false, None, el2),
        };
        Ok(Sample {
            // Bit 0 may mark Thumb code.
            pc: self.pc & !1,
            kernel: self.level != 0,
            guest,
            vmid,
            context,
        })
    }
}
