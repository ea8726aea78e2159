// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes the records of the Statistical Profiling Extension, and finds the thread behind each.
//!
//! SPE picks one operation in every so many, follows it through the pipeline, and writes what
//! became of it as a record of packets. The recorder and the reader of perf.data share this crate.

mod notice;
mod packet;
mod record;
mod tenants;

pub use notice::{switch_in, Part};
pub use record::{records, Damaged, Record};
pub use tenants::{Task, Tenants};
