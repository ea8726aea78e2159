// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the parts of the kernel that the `kernel` crate does not cover.

pub(crate) mod bell;
mod c;
pub(crate) mod cgroup;
pub(crate) mod cpu;
pub(crate) mod early;
pub(crate) mod errno;
mod field;
pub(crate) mod guest;
pub(crate) mod hook;
pub(crate) mod hotplug;
pub(crate) mod interrupted;
pub(crate) mod irq;
pub(crate) mod kvm;
pub(crate) mod memory;
pub(crate) mod misc;
pub(crate) mod mmio;
pub(crate) mod parameters;
pub(crate) mod perf;
mod perf_index;
pub(crate) mod pmu;
pub(crate) mod shared_line;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod ticker;
pub(crate) mod time;
pub(crate) mod user;
