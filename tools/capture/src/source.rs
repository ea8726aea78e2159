// SPDX-License-Identifier: MIT OR Apache-2.0

//! The producers of samples.

mod device;
mod perf;
mod producer;
mod spe;

pub use device::DeviceSource;
pub use perf::{highest_rate, PerfRequest, PerfSource, SwitchSource};
pub use producer::{Batch, Source};
pub use spe::{SpeFilter, SpeRequest, SpeSource, SpeUnit};
