// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples and counts arm64 PMU events, through /dev/pmi_samples and perf.
//!
//! Open a [`Device`], turn it into a [`Stream`] with a [`Config`], start it, and decode what
//! [`Stream::read`] or a mapped [`Ring`] gives with [`Records`]. `examples/hottest_pcs.rs` does so.

#[path = "../../../src/abi.rs"]
pub mod abi;
pub mod cgroup;
mod config;
pub mod cpus;
mod device;
mod error;
mod extension;
mod mapping;
mod operation;
pub mod own_counter;
mod path;
pub mod perf;
pub mod process;
mod record;
mod ring;
mod wire;

pub use config::Config;
pub use device::{Device, Readiness, Stream};
pub use error::{describe_warnings, Error, Refusal, Result};
pub use extension::{Chain, Guest, Obstacle, StackEnd, UserCopy};
pub use operation::{Operation, OperationKind};
pub use path::DEVICE_PATH;
pub use record::{DecodeError, Delivery, Mode, Record, Records, Sample, Window, Words};
pub use ring::{Batch, Ring};
pub use wire::Wire;
