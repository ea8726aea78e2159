// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Polling a core's frames, against a model that fails where the hardware could hang or lie.

use crate::pcsr::parameter::{parse, Entry};
use crate::pcsr::registers::{Frame, Host, Miss, Sample, Watch};
use std::cell::RefCell;

const USER: u64 = 0x0000_aaaa_bbbb_cccc;
const KERNEL: u64 = 0xffff_8000_8001_2344;
/// What an UNKNOWN field holds.
const JUNK: u32 = 0x5a5a;
const CONTEXT_EL1: u32 = 111;
const CONTEXT_EL2: u32 = 222;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Kind {
    #[default]
    Debug,
    DebugSc2,
    Pmu32,
    Pmu64,
}
const KINDS: [Kind; 4] = [Kind::Debug, Kind::DebugSc2, Kind::Pmu32, Kind::Pmu64];

#[derive(Clone, Copy, Debug, Default)]
struct Running {
    pc: u64,
    level: u64,
    secure: bool,
    vmid: u32,
}

#[derive(Debug, Default)]
struct Core {
    kind: Kind,
    off: bool,
    double_locked: bool,
    was_off: bool,
    os_locked: bool,
    /// The debug frame's software lock, and the PMU frame's.
    locked: [bool; 2],
    jammed: bool,
    power_control: u32,
    /// The addresses lead to other devices.
    foreign: bool,
    /// It powers down just before it would have seen our request.
    slips_away: bool,
    running: Option<Running>,
    latched: Option<Running>,
}

impl Core {
    fn new(kind: Kind) -> RefCell<Core> {
        let mut core = Core {
            kind,
            ..Default::default()
        };
        core.power_cycle();
        core.running = Some(Running {
            pc: KERNEL,
            level: 2,
            ..Default::default()
        });
        RefCell::new(core)
    }

    fn power_cycle(&mut self) {
        (self.was_off, self.os_locked, self.locked) = (true, true, [true; 2]);
        self.power_control &= !1;
    }

    fn has_pmu_samples(&self) -> bool {
        matches!(self.kind, Kind::Pmu32 | Kind::Pmu64)
    }

    fn check_power(&self, offset: usize) {
        assert!(
            !self.off && !self.double_locked,
            "{offset:#x} would hang: {self:?}"
        );
    }

    /// A sample register. The PC's low word latches, and the others give what it latched.
    fn sample(&mut self, frame: usize, offset: usize) -> u32 {
        assert!(!self.os_locked, "{offset:#x} under the OS lock is an error");
        assert!(
            !self.locked[frame],
            "{offset:#x} does not latch under the software lock"
        );
        assert_eq!(self.power_control & 9, 9, "the power is not held");
        assert_eq!(
            frame == 1,
            self.has_pmu_samples(),
            "the sample is in the other frame"
        );
        if offset == [0x0a0, 0x200][frame] {
            self.latched = self.running;
            // The core moves on, so that a second latch or a wrong order would show.
            self.running = None;
            return self.latched.map_or(u32::MAX, |at| at.pc as u32);
        }
        let Some(at) = self.latched else { return JUNK };
        let state = u32::from(!at.secure) << 31;
        let pcsr_high = state | (at.level as u32) << 29 | (at.pc >> 32) as u32 & 0xff_ffff;
        let has_high = at.pc >> 32 != 0;
        match (self.kind, offset) {
            (Kind::Debug, 0x0ac) if has_high => (at.pc >> 32) as u32,
            (Kind::Debug, 0x0ac) => JUNK,
            (Kind::Debug, 0x0a8) => {
                let level = u32::from(at.level == 2) << 30 | u32::from(at.level == 3) << 29;
                state | level | u32::from(has_high) << 28 | at.vmid
            }
            (Kind::DebugSc2, 0x0ac) | (_, 0x204) => pcsr_high,
            (_, 0x0a4 | 0x208) | (Kind::Pmu64, 0x228) => CONTEXT_EL1,
            (_, 0x0a8 | 0x22c) => CONTEXT_EL2,
            (_, 0x20c) => at.vmid,
            _ => panic!("{offset:#x} is no register"),
        }
    }
}

/// Frame 0 is the debug frame, and 1 the PMU's.
struct Window<'a>(&'a RefCell<Core>, usize);

impl Frame for Window<'_> {
    fn read32(&self, offset: usize) -> u32 {
        let (core, frame) = (&mut *self.0.borrow_mut(), self.1);
        if (frame, offset) == (0, 0x314) {
            let was_off = !core.off && std::mem::take(&mut core.was_off);
            let bits = [
                (!core.off, 0),
                (was_off, 1),
                (core.os_locked, 5),
                (core.double_locked, 6),
            ];
            return bits.iter().map(|&(set, bit)| u32::from(set) << bit).sum();
        }
        core.check_power(offset);
        match (frame, offset) {
            (_, 0xfbc) if core.foreign => 0x4770_4a13,
            (0, 0xfbc) => 0x4770_6a15,
            (1, 0xfbc) if core.kind == Kind::Pmu64 => 0x4770_2a26,
            (1, 0xfbc) => 0x4770_2a16,
            (0, 0xfc8) => 3 * u32::from(!core.has_pmu_samples()),
            (1, 0xfc8) => core.has_pmu_samples().into(),
            (_, 0xfb4) => 1 | u32::from(core.locked[frame]) << 1,
            (0, 0x310) => core.power_control,
            (0, 0x088) if !core.os_locked => u32::from(core.kind == Kind::DebugSc2) << 19,
            _ => {
                assert_ne!(core.kind, Kind::Pmu64, "{offset:#x} needs a 64-bit access");
                core.sample(frame, offset)
            }
        }
    }

    fn read64(&self, offset: usize) -> u64 {
        let core = &mut *self.0.borrow_mut();
        core.check_power(offset);
        assert_eq!(
            (core.kind, offset % 8),
            (Kind::Pmu64, 0),
            "no 64-bit access here"
        );
        u64::from(core.sample(self.1, offset)) | u64::from(core.sample(self.1, offset + 4)) << 32
    }

    fn write32(&self, offset: usize, value: u32) {
        let (core, frame) = (&mut *self.0.borrow_mut(), self.1);
        core.check_power(offset);
        assert!(!core.foreign, "a write to another device");
        match (frame, offset) {
            (_, 0xfb0) => core.locked[frame] = core.jammed || value != 0xc5ac_ce55,
            _ if core.locked[frame] => panic!("{offset:#x} ignores a write under the lock"),
            (0, 0x300) => core.os_locked = value & 1 != 0,
            (0, 0x310) if core.slips_away => core.off = true,
            (0, 0x310) if value & !9 == 0 => core.power_control = value,
            _ => panic!("a write of {value:#x} to {offset:#x} would disturb the core"),
        }
    }
}

fn watch(core: &RefCell<Core>) -> Watch<Window<'_>> {
    let pmu = core.borrow().has_pmu_samples().then_some(Window(core, 1));
    Watch::new(Window(core, 0), pmu)
}

fn poll(kind: Kind, host: Host, pc: u64, level: u64, vmid: u32) -> Sample {
    let core = Core::new(kind);
    core.borrow_mut().running = Some(Running {
        pc,
        level,
        secure: false,
        vmid,
    });
    let sample = watch(&core).poll(host).unwrap();
    assert_eq!((sample.pc, sample.kernel), (pc, level != 0), "{kind:?}");
    sample
}

#[test]
fn the_vmid_is_given_only_where_the_architecture_vouches_for_it() {
    use Host::*;
    for kind in [Kind::Debug, Kind::Pmu32, Kind::Pmu64] {
        for (host, pc, level, register, vmid) in [
            (Vhe(16), KERNEL, 1, 0x1234, Some(0x1234)),
            (Vhe(8), KERNEL, 1, 0x1234, Some(0x34)),
            (Vhe(16), KERNEL, 2, JUNK, None),
            (Vhe(16), USER, 0, JUNK, None),
            (Nvhe(8), KERNEL, 1, 7, Some(7)),
            (Nvhe(8), 0x8000, 0, 7, Some(7)),
            (Nvhe(8), KERNEL, 1, 0, None),
            (Nvhe(8), USER, 2, JUNK, None),
            (NoEl2, KERNEL, 1, JUNK, None),
        ] {
            let sample = poll(kind, host, pc, level, register);
            assert_eq!(
                (sample.guest, sample.vmid),
                (vmid.is_some(), vmid),
                "{kind:?} {host:?}"
            );
        }
    }
    let sample = poll(Kind::DebugSc2, Vhe(16), KERNEL, 1, 7);
    assert_eq!((sample.guest, sample.vmid), (true, None));
}

#[test]
fn the_context_is_the_one_that_the_host_writes() {
    for kind in KINDS {
        let context = |host, vmid| poll(kind, host, USER, 0, vmid).context;
        assert_eq!(context(Host::NoEl2, 0), Some(CONTEXT_EL1));
        assert_eq!(context(Host::Nvhe(8), 7), None);
        assert_eq!(
            context(Host::Vhe(8), 0),
            (kind != Kind::Debug).then_some(CONTEXT_EL2)
        );
    }
}

#[test]
fn each_obstacle_is_a_miss_and_no_forbidden_access() {
    type Change = fn(&mut Core);
    let obstacles: [(Change, Miss); 8] = [
        (|core| core.off = true, Miss::Off),
        (|core| core.double_locked = true, Miss::Off),
        (|core| core.slips_away = true, Miss::Off),
        (|core| core.jammed = true, Miss::Locked),
        (|core| core.foreign = true, Miss::WrongFrame),
        (|core| core.running = None, Miss::Hidden),
        (
            |core| core.running.as_mut().unwrap().secure = true,
            Miss::Hidden,
        ),
        (
            |core| core.running.as_mut().unwrap().level = 3,
            Miss::Hidden,
        ),
    ];
    for kind in KINDS {
        for (change, miss) in obstacles {
            let core = Core::new(kind);
            change(&mut core.borrow_mut());
            assert_eq!(watch(&core).poll(Host::Vhe(16)), Err(miss), "{kind:?}");
        }
        // The samples are in the one frame, and we were told the other.
        let core = Core::new(kind);
        let pmu = (!core.borrow().has_pmu_samples()).then_some(Window(&core, 1));
        let outcome = Watch::new(Window(&core, 0), pmu).poll(Host::NoEl2);
        assert_eq!(outcome, Err(Miss::Unimplemented));
    }
}

#[test]
fn polling_survives_power_cycles_and_leaves_the_core_as_it_was() {
    let mut random = fastrand::Rng::with_seed(1);
    for kind in KINDS.repeat(100) {
        let core = Core::new(kind);
        let mut watch = watch(&core);
        for step in 0..40 {
            let (pc, is_reachable) = (KERNEL + 4 * step, step == 39 || random.u8(..4) != 0);
            {
                let core = &mut *core.borrow_mut();
                if core.off || random.u8(..8) == 0 {
                    core.power_cycle();
                }
                core.off = !is_reachable && random.bool();
                core.double_locked = !is_reachable && !core.off;
                core.running = Some(Running {
                    pc,
                    level: 2,
                    ..Default::default()
                });
            }
            let expected = if is_reachable { Ok(pc) } else { Err(Miss::Off) };
            assert_eq!(watch.poll(Host::Vhe(16)).map(|sample| sample.pc), expected);
            if random.u8(..8) == 0 {
                watch.release();
            }
        }
        drop(watch);
        let core = core.borrow();
        assert_eq!((core.power_control, core.locked), (0, [true; 2]));
    }
}

#[test]
fn the_list_of_frames_is_read_strictly() {
    let entries = |text: &str| parse(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    let cpu = |cpu, debug, pmu| Entry::Cpu { cpu, debug, pmu };
    assert_eq!(entries(""), Some(vec![]));
    assert_eq!(
        entries("DT, 1:0xFE430000,4:0X2000:0x3000,\n"),
        Some(vec![
            Entry::DeviceTree,
            cpu(1, 0xfe43_0000, None),
            cpu(4, 0x2000, Some(0x3000))
        ])
    );
    let bad = "1 0x1000 1: 1:1000 1:0x0 1:0x1004 1024:0x1000 -1:0x1000 1:0x1000: \
               1:0x1000:0x2000:0x3000 1:0x100000000000000 1:0xfffffffffffffffff000";
    for text in bad.split(' ') {
        assert_eq!(entries(text), None, "{text}");
    }
}
