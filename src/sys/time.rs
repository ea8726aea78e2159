// SPDX-License-Identifier: GPL-2.0

//! The kernel's clock, and its account of idle time.

use super::{c, cpu};

/// `CLOCK_MONOTONIC` in nanoseconds. Safe in an NMI.
pub(crate) fn monotonic_ns() -> u64 {
    // SAFETY: It has no precondition.
    unsafe { c::ktime_get_mono_fast_ns() }
}

/// The nanoseconds for which `cpu` has been idle since boot. A CPU that is not there never was.
pub(crate) fn idle_ns(cpu: u32) -> u64 {
    if !cpu::is_present(cpu) {
        return 0;
    }
    // SAFETY: A CPU that is present has per-CPU data.
    unsafe { c::pmi_idle_ns(cpu) }
}
