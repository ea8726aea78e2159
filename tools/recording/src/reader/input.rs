// SPDX-License-Identifier: MIT OR Apache-2.0

//! A window on a file or a pipe, which moves forward and never holds much more than was asked for.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};

use bytes::Bytes;
use memmap2::MmapOptions;

/// Small enough to stay in the cache between the kernel's copy and the decoder.
pub(super) const BLOCK: usize = 1 << 17;

#[derive(Debug)]
pub(super) struct Input {
    file: File,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Where `buffer[start]` is in the recording.
    offset: u64,
}

impl Input {
    pub(super) fn new(file: File) -> Self {
        Self {
            file,
            buffer: vec![0; BLOCK],
            start: 0,
            end: 0,
            offset: 0,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn size(&self) -> Option<u64> {
        self.file
            .metadata()
            .ok()
            .filter(|found| found.is_file())
            .map(|found| found.len())
    }

    #[inline]
    pub(super) fn available(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Makes `wanted` bytes available, and says whether the input had that many. It reads no
    /// more than `ahead` bytes beyond them.
    pub(super) fn fill(&mut self, wanted: usize, ahead: usize) -> io::Result<bool> {
        if self.end - self.start >= wanted {
            return Ok(true);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < wanted {
            // Grow with what arrives, and not with what a header claims.
            if self.end == self.buffer.len() {
                self.buffer.resize(wanted.min(self.end * 2), 0);
            }
            let limit = self.buffer.len().min(wanted + ahead);
            match self.file.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => return Ok(false),
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Moves past `length` available bytes, and returns them.
    #[inline]
    pub(super) fn take(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.offset += length as u64;
        &self.buffer[self.start - length..self.start]
    }

    /// Moves past `length` bytes, and says whether the input may have had that many.
    pub(super) fn skip(&mut self, length: usize) -> io::Result<bool> {
        match self.size() {
            Some(_) => self.seek(self.offset + length as u64).map(|()| true),
            None => self.copy(length, &mut io::sink()),
        }
    }

    /// Moves past `length` bytes and maps them, unless the input ends first.
    pub(super) fn map(&mut self, length: usize) -> io::Result<Option<Bytes>> {
        // A process can have only so many mappings.
        if length <= BLOCK {
            let is_whole = self.fill(length, 0)?;
            return Ok(is_whole.then(|| Bytes::copy_from_slice(self.take(length))));
        }
        let mut options = MmapOptions::new();
        let mut spool;
        let file = if let Some(size) = self.size() {
            let start = self.file.stream_position()? - self.available().len() as u64;
            if start + length as u64 > size {
                return Ok(None);
            }
            options.offset(start);
            self.skip(length)?;
            &self.file
        } else {
            spool = tempfile::tempfile()?;
            if !self.copy(length, &mut spool)? {
                return Ok(None);
            }
            &spool
        };
        // SAFETY: The range is inside the file. A recording is only appended to, and replaced by
        // renaming, so these bytes neither change nor go away.
        let mapping = unsafe { options.len(length).map(file) }?;
        Ok(Some(Bytes::from_owner(mapping)))
    }

    fn copy(&mut self, mut length: usize, output: &mut impl Write) -> io::Result<bool> {
        while length > 0 && self.fill(1, BLOCK)? {
            let piece = self.take(length.min(self.available().len()));
            output.write_all(piece)?;
            length -= piece.len();
        }
        Ok(length == 0)
    }

    pub(super) fn seek(&mut self, offset: u64) -> io::Result<()> {
        match offset.checked_sub(self.offset) {
            Some(ahead) if ahead <= self.available().len() as u64 => {
                self.take(ahead as usize);
            }
            _ => {
                let position = self.offset + self.available().len() as u64;
                self.file
                    .seek(SeekFrom::Current(offset as i64 - position as i64))?;
                (self.start, self.end, self.offset) = (0, 0, offset);
            }
        }
        Ok(())
    }
}
