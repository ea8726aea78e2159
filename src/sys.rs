// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the parts of the kernel that the `kernel` crate does not cover.

pub(crate) mod amu;
pub(crate) mod bell;
pub(crate) mod cgroup;
pub(crate) mod cpu;
pub(crate) mod errno;
mod field;
pub(crate) mod frames;
pub(crate) mod hotplug;
pub(crate) mod interrupted;
pub(crate) mod irq;
pub(crate) mod kvm;
pub(crate) mod memory;
pub(crate) mod misc;
pub(crate) mod perf;
pub(crate) mod pmu;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod ticker;
pub(crate) mod user;

use kernel::prelude::*;

/// What bindgen made of `sys/shim.h`, over the kernel's own bindings.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_upper_case_globals,
    unreachable_pub
)]
pub(crate) mod c {
    pub use kernel::bindings::*;

    include!(env!("PMI_BINDINGS"));
}

/// The module's parameters, as given.
pub(crate) struct Parameters {
    pub(crate) delivery: &'static [u8],
    pub(crate) event: &'static [u8],
    pub(crate) period: u64,
}

pub(crate) fn parameters() -> Parameters {
    // SAFETY: The parameters are read-only, so the loader wrote them last, before `init`. A
    // `charp` is never null, ends in NUL, and is freed only after the module has exited.
    unsafe {
        Parameters {
            delivery: CStr::from_char_ptr(c::pmi_param_delivery).to_bytes(),
            event: CStr::from_char_ptr(c::pmi_param_event).to_bytes(),
            period: c::pmi_param_period as u64,
        }
    }
}

/// `CLOCK_MONOTONIC` in nanoseconds. Safe in an NMI.
pub(crate) fn monotonic_ns() -> u64 {
    // SAFETY: It has no precondition.
    unsafe { c::ktime_get_mono_fast_ns() }
}
