// SPDX-License-Identifier: MIT OR Apache-2.0

//! The producers of samples.

mod device;
mod producer;

pub use device::DeviceSource;
pub use producer::{Batch, Source};
