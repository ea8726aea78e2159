// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a perf map as it grows. Each line is `START SIZE NAME`, with the numbers in hexadecimal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::announced::{Function, LONGEST_NAME};

/// The most that is read of a file.
const LARGEST: u64 = 512 << 20;
/// A longer line is cut, and its rest is no entry.
const LONGEST_LINE: u64 = 1 << 16;

pub(super) struct Map {
    file: File,
    /// Of the first line that has not been read.
    offset: u64,
}

impl Map {
    pub fn new(file: File) -> Self {
        Self { file, offset: 0 }
    }

    pub fn read(&mut self, announce: &mut impl FnMut(Function)) {
        let size = self
            .file
            .metadata()
            .map_or(0, |file| file.len())
            .min(LARGEST);
        if size < self.offset {
            // It is being written anew.
            self.offset = 0;
        }
        if size == self.offset || self.file.seek(SeekFrom::Start(self.offset)).is_err() {
            return;
        }
        let mut input = BufReader::new((&self.file).take(size - self.offset));
        let mut line = Vec::new();
        while let Ok(length) = input
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
        {
            // An unfinished line is read again next time.
            if !line.ends_with(b"\n") && (length as u64) < LONGEST_LINE {
                break;
            }
            self.offset += length as u64;
            parse(&line).into_iter().for_each(&mut *announce);
            line.clear();
        }
    }
}

fn parse(line: &[u8]) -> Option<Function> {
    let mut rest = line.trim_ascii();
    let mut number = || {
        let (digits, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        u64::from_str_radix(
            std::str::from_utf8(digits).ok()?.trim_start_matches("0x"),
            16,
        )
        .ok()
    };
    let (start, length) = (number()?, number()?);
    let name = rest[..rest.len().min(LONGEST_NAME)].into();
    Some(Function {
        start,
        length,
        name,
        time: None,
    })
}
