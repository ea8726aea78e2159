// SPDX-License-Identifier: MIT OR Apache-2.0

//! The device's place in the file system.

/// Where the module's device is.
pub const DEVICE_PATH: &str = "/dev/pmi_samples";
