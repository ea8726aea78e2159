// SPDX-License-Identifier: MIT OR Apache-2.0

//! Models the processes of a recording: their threads, names and mappings.
//!
//! A [`Machine`] takes sideband records, and answers for any moment of the recording. A session
//! with no end also keeps a [`History`], which forgets what no sample can need any more.

mod history;
mod interner;
mod machine;
mod mapping;
mod overlay;

pub use history::History;
pub use machine::{Layout, Machine, NameId, Process, ProcessId, UNKNOWN};
pub use mapping::{Mapping, MappingId, Object, ObjectId};
