// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes and reads pmi.data. docs/format.md describes the file.
//!
//! A report opens a [`Reader`], takes the [`Context`] that names addresses, and then passes over
//! the samples. The recorder, `pmi-capture`, feeds a [`Sink`]: a [`Writer`], or a live view.

mod chunk;
mod error;
mod kernel;
mod metadata;
mod off_cpu;
mod packed;
mod reader;
pub mod series;
mod sideband;
mod text;
mod totals;
mod writer;

pub use bytes::Bytes;
pub use error::{Error, Result};
pub use kernel::{parse_kallsyms, KernelSymbol, KernelSymbols};
pub use metadata::{Cluster, Event, Metadata, Role};
pub use off_cpu::{OffCpu, State};
pub use packed::shared_words;
pub use pmi_client::{Mode, Record, Records, Sample, StackEnd};
pub use reader::{Context, Item, Reader, Summary};
pub use sideband::{
    Binary, Cgroup, Code, Comm, CommandLine, Exit, FileStamp, Fork, Function, Functions, Mmap,
    Sideband,
};
pub use text::{is_unprintable, printable, printable_json, BuildId, Text};
pub use totals::{Counts, Gaps, Tally, Totals};
pub use writer::{Sink, Writer};
