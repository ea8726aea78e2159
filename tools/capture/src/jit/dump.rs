// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a jitdump as it grows. The kernel's source describes the format, in perf's documentation.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use pmi_recording::Text;
use zerocopy::FromBytes;

use super::announced::{Function, LONGEST_NAME};

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// The most records that are read of a file.
const MOST_RECORDS: u32 = 16_000_000;

#[derive(FromBytes)]
#[repr(C)]
struct FileHeader {
    magic: u32,
    _version: u32,
    size: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct RecordHeader {
    kind: u32,
    size: u32,
    time: u64,
}

/// The name and the code follow it.
#[derive(FromBytes)]
#[repr(C)]
struct Load {
    _pid_tid_and_vma: [u64; 2],
    start: u64,
    length: u64,
    index: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct Move {
    _pid_tid_vma_and_old_start: [u64; 3],
    start: u64,
    length: u64,
    index: u64,
}

pub(super) struct Dump {
    file: File,
    /// Of the first record that has not been read; 0 until the file has its header.
    offset: u64,
    records: u32,
    /// A move gives only the function's index.
    names: HashMap<u64, Text>,
}

impl Dump {
    pub fn new(file: File) -> Self {
        Self {
            file,
            offset: 0,
            records: 0,
            names: HashMap::new(),
        }
    }

    pub fn read(&mut self, announce: &mut impl FnMut(Function)) {
        let size = self.file.metadata().map_or(0, |file| file.len());
        let mut buffer = [0; size_of::<RecordHeader>() + size_of::<Load>() + LONGEST_NAME];
        while self.records < MOST_RECORDS {
            let length = self.file.read_at(&mut buffer, self.offset).unwrap_or(0);
            let Some(used) = self.step(
                &buffer[..length],
                size.saturating_sub(self.offset),
                announce,
            ) else {
                return;
            };
            (self.offset, self.records) = (self.offset + u64::from(used), self.records + 1);
        }
    }

    /// Takes in what `bytes` begin with, and returns its size, unless it is unfinished or damaged.
    fn step(
        &mut self,
        bytes: &[u8],
        left: u64,
        announce: &mut impl FnMut(Function),
    ) -> Option<u32> {
        if self.offset == 0 {
            let (header, _) = FileHeader::read_from_prefix(bytes).ok()?;
            return (header.magic == MAGIC && header.size > 0).then_some(header.size);
        }
        let (header, _) = RecordHeader::read_from_prefix(bytes).ok()?;
        let end = bytes.len().min(header.size as usize);
        let body = bytes
            .get(size_of::<RecordHeader>()..end)
            .filter(|_| u64::from(header.size) <= left)?;
        let (start, length, index) = match header.kind {
            CODE_LOAD => {
                let (load, rest) = Load::read_from_prefix(body).ok()?;
                self.names
                    .insert(load.index, rest.split(|&byte| byte == 0).next()?.into());
                (load.start, load.length, load.index)
            }
            CODE_MOVE => {
                let (moved, _) = Move::read_from_prefix(body).ok()?;
                (moved.start, moved.length, moved.index)
            }
            _ => return Some(header.size),
        };
        if let Some(name) = self.names.get(&index).cloned() {
            announce(Function {
                start,
                length,
                name,
                time: Some(header.time),
            });
        }
        Some(header.size)
    }
}
