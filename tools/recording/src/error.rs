// SPDX-License-Identifier: MIT OR Apache-2.0

//! Why a recording cannot be read.

use std::io;

use crate::chunk::VERSION;

/// The result of reading a recording.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a recording cannot be read. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty; make a recording with `pmi record`")]
    Empty,
    #[error("it is neither a recording of `pmi record` nor a stream of /dev/pmi_samples")]
    Foreign,
    #[error("it is a recording of perf; read it with `perf report`")]
    Perf,
    #[error("it has format version {0}, and this pmi reads version {VERSION}; use the pmi that wrote it")]
    Version(u32),
    #[error("it is incomplete, and ends before it says what was recorded")]
    NoMetadata,
    #[error("it is corrupt at byte {offset}: {what}")]
    Corrupt { offset: u64, what: String },
}
