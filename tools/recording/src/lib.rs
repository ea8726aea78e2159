// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes and reads pmi.data. docs/format.md describes the file.
//!
//! A report opens a [`Reader`], takes the [`Context`] that names addresses, and then passes over
//! the samples. A live view gives a [`Sink`] of its own to a [`live::Session`], as the recorder gives it a
//! [`Writer`].

mod chunk;
mod error;
mod kernel;
pub mod live;
mod metadata;
mod reader;
mod sideband;
mod text;
mod totals;
mod writer;

pub use error::{Error, Result};
pub use kernel::{parse_kallsyms, KernelSymbol, KernelSymbols};
pub use metadata::{Cluster, Event, Metadata, Role};
pub use pmi_client::{Mode, Record, Records, Sample};
pub use reader::{Context, Item, Reader, Summary};
pub use sideband::{Binary, Cgroup, Comm, CommandLine, Exit, FileStamp, Fork, Mmap, Sideband};
pub use text::{BuildId, Text};
pub use totals::{Counts, Tally, Totals};
pub use writer::{Sink, Writer};
