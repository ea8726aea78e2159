// SPDX-License-Identifier: MIT OR Apache-2.0

//! Why a recording cannot be read.

use std::io;
use std::path::PathBuf;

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
    #[error("it is a recording of perf; read it with `perf report`, `pmi report` or `pmi script`")]
    Perf,
    #[error("it has format version {0}, and this pmi reads up to version {VERSION}; use the pmi that wrote it")]
    Version(u32),
    #[error("it is incomplete, and ends before it says what was recorded")]
    NoMetadata,
    #[error("it is corrupt at byte {offset}: {what}")]
    Corrupt { offset: u64, what: String },
    #[error("in {}: {error}", path.display())]
    InSeries { path: PathBuf, error: Box<Error> },
}

impl Error {
    pub(crate) fn corrupt(offset: u64, what: impl ToString) -> Self {
        let what = what.to_string();
        Self::Corrupt { offset, what }
    }
}
