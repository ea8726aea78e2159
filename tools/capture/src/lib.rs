// SPDX-License-Identifier: MIT OR Apache-2.0

//! Records samples live, with all that names them: for `pmi record` and `pmi top`.
//!
//! A [`Session`] drains one or more [`Source`]s into a [`Sink`](pmi_recording::Sink). Before each
//! batch of samples, its observer gives the sink the processes, mappings, symbols and files that
//! the batch needs.

mod attention;
mod build_id;
mod clock;
mod delay;
mod error;
mod files;
mod jit;
mod kallsyms;
mod observer;
mod options;
mod pages;
mod perf_records;
mod perf_support;
mod processes;
mod session;
mod sideband;
pub mod source;
mod unwinder;

pub use error::{Error, Result};
pub use files::{MAX_BINARY_SIZE, MAX_SAVED_SIZE};
pub use options::{ListFunctions, Options, ReadRules, SaveBinaries, Target};
pub use session::{Session, Step};
pub use source::Source;
