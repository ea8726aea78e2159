// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules of PMUv3's counters, apart from how its registers are reached.

pub(crate) const INST_RETIRED: u32 = 0x08;
pub(crate) const CPU_CYCLES: u32 = 0x11;
const INST_SPEC: u32 = 0x1b;
/// Links two counters, so it means nothing alone.
const CHAIN: u32 = 0x1e;

/// The cycle counter's bit in every mask. The instruction counter's is the next.
pub(crate) const CYCLE_COUNTER: u32 = 31;
pub(crate) const INSTRUCTION_COUNTER: u32 = 32;

/// Whether every instruction causes event `code` at least once.
pub(crate) fn follows_instructions(code: u32) -> bool {
    matches!(code, CPU_CYCLES | INST_RETIRED | INST_SPEC)
}

/// The registers that change a counter.
pub(crate) trait Registers {
    fn write_counter(&mut self, index: u32, value: u64);
    /// Undefined before PMUv3p9.
    fn write_pmzr(&mut self, mask: u64);
    fn read_pmcntenset(&self) -> u64;
    fn write_pmcntenset(&mut self, mask: u64);
    /// Whether the kernel runs at EL2, so that none of its own hypervisor's traps apply to it.
    fn is_at_el2(&self) -> bool;
}

/// `ID_AA64DFR0_EL1.PMUVer`.
#[derive(Clone, Copy)]
pub(crate) struct Version(pub(crate) u32);

impl Version {
    const V3P1: u32 = 4;
    const V3P5: u32 = 6;
    const V3P9: u32 = 9;
    const IMPLEMENTATION_DEFINED: u32 = 15;

    fn at_least(self, version: u32) -> bool {
        (version..Self::IMPLEMENTATION_DEFINED).contains(&self.0)
    }

    pub(crate) fn is_pmuv3(self) -> bool {
        self.at_least(1)
    }

    /// What to write to counter `index` so that it overflows after `period` events.
    ///
    /// perf treats every counter as 32 bits wide, and so fills the top half of a long one.
    #[inline(always)]
    pub(crate) fn preload(self, index: u32, period: u32) -> u64 {
        let value = u64::from(period).wrapping_neg();
        if index >= CYCLE_COUNTER || self.at_least(Self::V3P5) {
            value
        } else {
            value & u64::from(u32::MAX)
        }
    }

    /// Zeroes the counters in `mask`, and no others.
    pub(crate) fn zero(self, registers: &mut impl Registers, mask: u64) {
        // At EL1 the write may trap, and an nVHE hypervisor that does not know the register dies.
        if self.at_least(Self::V3P9) && registers.is_at_el2() {
            registers.write_pmzr(mask);
        } else {
            bits(mask).for_each(|index| registers.write_counter(index, 0));
        }
    }
}

/// Enables those of the counters in `mask` that are already enabled, which hardware ignores.
///
/// KVM answers a guest's write to a counter with a new event of its own. On a VHE host that one
/// leaves out the guest's user code, until the guest next enables a counter.
#[inline(always)]
pub(crate) fn reenable(registers: &mut impl Registers, mask: u64) {
    registers.write_pmcntenset(registers.read_pmcntenset() & mask);
}

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask.wrapping_sub(1);
        Some(bit)
    })
}

/// `PMCEID0_EL0` and `PMCEID1_EL0`, sorted by event number.
#[derive(Clone, Copy)]
pub(crate) struct CommonEvents {
    /// Events 0x00 to 0x3f.
    pub(crate) base: u64,
    /// Events 0x4000 to 0x403f.
    pub(crate) extended: u64,
}

impl CommonEvents {
    /// Whether the PMU may have event `code`. No register lists a vendor's events.
    pub(crate) fn allow(self, version: Version, code: u32) -> bool {
        match code {
            CHAIN => false,
            0..0x40 => self.base >> code & 1 != 0,
            0x4000..0x4040 => self.extended >> (code - 0x4000) & 1 != 0,
            // The first version has ten bits for the number, and would count another event.
            _ => code < 0x400 || version.at_least(Version::V3P1),
        }
    }
}
