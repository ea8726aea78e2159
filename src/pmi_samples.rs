// SPDX-License-Identifier: GPL-2.0

//! Samples the PC and VMID from the PMU's overflow interrupt, and serves them at
//! `/dev/pmi_samples`.
//!
//! One sample goes from `delivery` through `sampler` into a `ring`, and out through `device`.
//!
//! # Lock order
//!
//! 1. `Device::reader`, which is held while copying to user space, so `mmap` must take no lock
//! 2. `Stream::source`
//! 3. The kernel's hotplug lock
//! 4. `source::cpus::Ports::state`
//! 5. perf's own locks
//!
//! The overflow path takes none.

// The overflow path.
mod clock;
mod delivery;
mod governor;
mod record;
mod ring;
mod sampler;

// Streams.
mod config;
mod counter;
mod lane;
mod plan;
mod source;
mod stream;

// The device.
mod abi;
mod device;
mod driver;
mod frame_list;
mod frames;
mod parameters;

// The hardware and the kernel.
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
