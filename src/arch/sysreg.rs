// SPDX-License-Identifier: GPL-2.0

//! Access to this CPU's system registers.

use super::pmu::{Registers, CYCLE_COUNTER, INSTRUCTION_COUNTER};
use core::arch::asm;

/// Needs `unsafe`: the register must exist.
macro_rules! mrs {
    ($($name:tt)*) => {{
        let value: u64;
        core::arch::asm!(
            concat!("mrs {}, ", $($name)*), out(reg) value, options(nomem, nostack, preserves_flags)
        );
        value
    }};
}
pub(crate) use mrs;

/// Needs `unsafe`: the register must exist, and be ours to change.
macro_rules! msr {
    ($value:expr, $($name:tt)*) => {
        asm!(
            concat!("msr ", $($name)*, ", {}"), in(reg) $value, options(nomem, nostack, preserves_flags)
        )
    };
}

/// Expands to `$access!(n)` for the event counter `$index`. `PMSELR_EL0` would be shorter, but a
/// guest or an interrupted access may have a value in it.
macro_rules! event_counter {
    ($index:expr, $access:ident, $otherwise:expr) => {
        event_counter!($index, $access, $otherwise;
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    };
    ($index:expr, $access:ident, $otherwise:expr; $($n:literal)*) => {
        match $index {
            $($n => $access!($n),)*
            _ => $otherwise,
        }
    };
}

#[inline(always)]
fn isb() {
    // SAFETY: A barrier changes no state.
    unsafe { asm!("isb", options(nomem, nostack, preserves_flags)) }
}

/// The running task. Linux keeps it in `SP_EL0`.
#[inline(always)]
pub(crate) fn current_task() -> *mut u8 {
    let task;
    // SAFETY: The register always exists, and has one value for as long as this thread runs.
    unsafe {
        asm!("mrs {}, sp_el0", out(reg) task, options(pure, nomem, nostack, preserves_flags))
    };
    task
}

/// One of the generic timer's two counts.
#[derive(Clone, Copy)]
pub(crate) enum Timer {
    Virtual,
    Physical,
}

impl Timer {
    /// The count. It may be read early, but not before the exception that we serve.
    #[inline(always)]
    pub(crate) fn ticks(self) -> u64 {
        // SAFETY: Both registers always exist.
        unsafe {
            match self {
                Self::Virtual => mrs!("cntvct_el0"),
                Self::Physical => mrs!("cntpct_el0"),
            }
        }
    }

    /// The count, after all earlier instructions.
    pub(crate) fn ticks_in_order(self) -> u64 {
        isb();
        self.ticks()
    }
}

pub(crate) fn ticks_per_second() -> u64 {
    // SAFETY: The register always exists.
    unsafe { mrs!("cntfrq_el0") }
}

/// Strips the pointer-authentication code from a return address.
#[inline(always)]
pub(crate) fn strip_pac(mut address: u64) -> u64 {
    // SAFETY: This is `XPACLRI`, which changes only x30, and is a no-op on older cores.
    unsafe {
        asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}

/// The identification registers that users ask for.
pub(crate) struct Identity {
    pub(crate) midr: u64,
    pub(crate) dfr0: u64,
    pub(crate) dfr1: u64,
    pub(crate) pfr0: u64,
}

pub(crate) fn identity() -> Identity {
    // SAFETY: These registers always exist.
    unsafe {
        Identity {
            midr: mrs!("midr_el1"),
            dfr0: mrs!("id_aa64dfr0_el1"),
            dfr1: mrs!("id_aa64dfr1_el1"),
            pfr0: mrs!("id_aa64pfr0_el1"),
        }
    }
}

/// This CPU's PMU.
///
/// # Invariants
///
/// The CPU has a PMUv3, and we stay on it. An index comes from arm-pmu, so its counter exists.
/// Only counters that we have reserved are changed, and `PMZR_EL0` only where it exists.
#[derive(Clone, Copy)]
pub(crate) struct ThisPmu(());

impl ThisPmu {
    /// # Safety
    ///
    /// The caller must keep the invariants.
    #[inline(always)]
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }

    pub(crate) fn pmcr(self) -> u64 {
        // SAFETY: Every PMUv3 has the register.
        unsafe { mrs!("pmcr_el0") }
    }

    /// A bit for each counter that has overflowed.
    #[inline(always)]
    pub(crate) fn overflows(self) -> u64 {
        // SAFETY: Every PMUv3 has the register.
        unsafe { mrs!("pmovsclr_el0") }
    }

    #[inline(always)]
    pub(crate) fn clear_overflows(self, mask: u64) {
        // SAFETY: Every PMUv3 has the register, and the counters are ours.
        unsafe { msr!(mask, "pmovsclr_el0") };
        // The line must drop before the interrupt is ended, or it is taken again.
        isb();
    }

    /// Raises the overflow interrupt of counter `index`.
    pub(crate) fn set_overflow(self, index: u32) {
        // SAFETY: Every PMUv3 has the register, and the counters are ours.
        unsafe { msr!(1u64.wrapping_shl(index), "pmovsset_el0") };
        isb();
    }

    /// The low half of counter `index`, which is all that perf uses.
    #[inline(always)]
    pub(crate) fn read_counter(self, index: u32) -> u32 {
        macro_rules! read {
            ($n:literal) => {
                mrs!("pmevcntr", $n, "_el0")
            };
        }
        // SAFETY: arm-pmu gave out the index, so the counter exists.
        let value = unsafe {
            match index {
                CYCLE_COUNTER => mrs!("pmccntr_el0"),
                INSTRUCTION_COUNTER => mrs!("S3_3_C9_C4_0"),
                _ => event_counter!(index, read, 0),
            }
        };
        value as u32
    }
}

impl Registers for ThisPmu {
    #[inline(always)]
    fn write_counter(&mut self, index: u32, value: u64) {
        macro_rules! write {
            ($n:literal) => {
                msr!(value, "pmevcntr", $n, "_el0")
            };
        }
        // SAFETY: arm-pmu gave the index to us, so the counter exists and is ours.
        unsafe {
            match index {
                CYCLE_COUNTER => msr!(value, "pmccntr_el0"),
                INSTRUCTION_COUNTER => msr!(value, "S3_3_C9_C4_0"),
                _ => event_counter!(index, write, ()),
            }
        }
    }

    fn write_pmzr(&mut self, mask: u64) {
        // SAFETY: `Version::zero` calls this only where the register exists, for our counters.
        unsafe { msr!(mask, "S3_3_C9_C13_4") }
    }

    #[inline(always)]
    fn read_pmcntenset(&self) -> u64 {
        // SAFETY: Every PMUv3 has the register.
        unsafe { mrs!("pmcntenset_el0") }
    }

    #[inline(always)]
    fn write_pmcntenset(&mut self, mask: u64) {
        // SAFETY: Every PMUv3 has the register, and the mask holds only our counters.
        unsafe { msr!(mask, "pmcntenset_el0") }
    }

    fn is_at_el2(&self) -> bool {
        // SAFETY: The register always exists.
        unsafe { mrs!("currentel") >> 2 & 3 == 2 }
    }
}
