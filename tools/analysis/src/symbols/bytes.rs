// SPDX-License-Identifier: MIT OR Apache-2.0

//! The contents of a file, mapped or in memory, and cheap to share.

use std::fmt;
use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::path::Path;
use std::rc::Rc;

use anyhow::{ensure, Result};
use memmap2::Mmap;

enum Owner {
    Mapped(Mmap),
    Memory(pmi_recording::Bytes),
}

#[derive(Clone)]
pub(crate) struct Bytes {
    owner: Rc<Owner>,
    range: Range<usize>,
}

impl Bytes {
    /// Maps a file, so that only the pages that are used cost time and memory.
    pub fn map(path: &Path) -> Result<Self> {
        // A recording can name any path, and opening a FIFO or a device could block.
        ensure!(fs::metadata(path)?.is_file(), "not a regular file");
        // SAFETY: the mapping is read-only, and valid while nobody rewrites the file in place.
        // Linkers and package managers replace a binary instead, since a rewrite would also crash
        // every process that runs it.
        let map = unsafe { Mmap::map(&File::open(path)?)? };
        Ok(Self {
            range: 0..map.len(),
            owner: Rc::new(Owner::Mapped(map)),
        })
    }

    /// `size` bytes from `offset` on, if there are that many.
    pub fn part(&self, offset: u64, size: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(size.try_into().ok()?)?;
        (end <= self.range.end).then(|| Self {
            owner: self.owner.clone(),
            range: start..end,
        })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        pmi_recording::Bytes::from(bytes).into()
    }
}

impl From<pmi_recording::Bytes> for Bytes {
    fn from(bytes: pmi_recording::Bytes) -> Self {
        Self {
            range: 0..bytes.len(),
            owner: Rc::new(Owner::Memory(bytes)),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.owner {
            Owner::Mapped(map) => &map[self.range.clone()],
            Owner::Memory(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the bytes lie in the owner's mapping or heap block. Nothing changes the owner or the
// range once they are made, so moving a `Bytes` leaves its slice where it was.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone has the same range of the same owner, and keeps that owner alive.
unsafe impl gimli::CloneStableDeref for Bytes {}
