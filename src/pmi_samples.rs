// SPDX-License-Identifier: GPL-2.0

//! Samples the PC and VMID from the PMU's overflow interrupt, and serves them at
//! `/dev/pmi_samples`.
//!
//! A sample goes from `overflow` or `pcsr` into a `ring` of its `stream`, and out through `device`.
//!
//! # Lock order
//!
//! 1. `Device::reader`, which is held while copying to user space, so `mmap` must take no lock
//! 2. `Stream::control`
//! 3. The kernel's hotplug lock
//! 4. `overflow::targets::cpus::OnlineCpus::state`
//! 5. perf's own locks
//!
//! The overflow path takes none.

#![expect(
    clippy::result_large_err,
    reason = "a refusal has a bit for each CPU, and is rare"
)]

// What user space sees.
mod abi;
mod device;
mod driver;
mod parameters;

// Where samples go.
mod ring;
mod stream;

// The three pieces of hardware.
mod amu;
mod guest;
mod overflow;
mod pcsr;

// The architecture and the kernel.
mod arch;
mod sys;

// `kernel::sync`'s atomics are calls in a gcc build, and a host cannot compile them. These are
// inline, pair only with each other and with user space, and let loom check `ring`.
use core::sync::atomic;
use kernel::prelude::*;

module! {
    type: PmiSamples,
    name: "pmi_samples",
    description: "PC and VMID samples from the PMU overflow interrupt",
    license: "GPL",
}

/// Open files and mappings pin the module, so this holds the driver's last reference.
struct PmiSamples {
    _device: sys::misc::Registration<device::Device>,
}

impl kernel::Module for PmiSamples {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let driver = driver::Driver::new()?;
        let _device = sys::misc::Registration::new(module, c"pmi_samples", driver)?;
        Ok(Self { _device })
    }
}
