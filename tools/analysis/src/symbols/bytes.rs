// SPDX-License-Identifier: MIT OR Apache-2.0

//! Maps files, so that only the pages that are used cost time and memory.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{ensure, Result};
use memmap2::Mmap;
pub(crate) use pmi_recording::Bytes;

pub(crate) fn map_path(path: &Path) -> Result<Bytes> {
    // A recording can name any path, and opening a FIFO or a device could block.
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    map_file(&File::open(path)?)
}

pub(crate) fn map_file(file: &File) -> Result<Bytes> {
    // SAFETY: the mapping is read-only, and valid while nobody rewrites the file in place. Linkers
    // and package managers replace a binary instead, since a rewrite would also crash every
    // process that runs it.
    Ok(Bytes::from_owner(unsafe { Mmap::map(file)? }))
}
