// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns event counts into metrics, alarms and advice.
//!
//! [`Meter`] measures a region of your own code, and [`Counters`] counts other tasks, CPUs and
//! cgroups. Both use `perf_event_open`, and neither needs the module.

pub mod alarm;
pub mod amu;
mod count;
mod counters;
mod group;
mod machine;
pub mod metrics;
mod plan;
mod region;
mod roll_call;
mod subject;
pub mod topdown;
mod trial;

pub use count::{Count, Status};
pub use counters::{Counters, Request, Snapshot, Tally};
pub use group::{event_attributes, may_count_cpus, may_count_kernel};
pub use machine::{supports, Machine};
pub use region::{Counts, Meter};
pub use subject::{Scope, Subject};
