// SPDX-License-Identifier: MIT OR Apache-2.0

//! Appends chunks to a recording.

use std::io::{self, ErrorKind, IoSlice, Write};

use serde::Serialize;
use zerocopy::{FromBytes, IntoBytes};

use crate::chunk::{self, FileHeader, Header};
use crate::{packed, Binary, KernelSymbols, Metadata, Sideband, Totals};

/// Sideband is held back until samples need it, or until there is this much.
const SIDEBAND_CHUNK: usize = 1 << 16;
/// A larger batch is split, so that it stays in the cache from packing to writing.
const SAMPLES_CHUNK_WORDS: usize = 5 * packed::LARGEST;

/// Takes what a live session produces. Mappings and names arrive before the samples that need
/// them; only command lines, cgroups, functions and the symbols of a new module can be late.
pub trait Sink {
    /// A change to processes or cgroups.
    fn sideband(&mut self, record: &Sideband) -> io::Result<()>;

    /// The functions of the kernel or of a module.
    fn kernel_symbols(&mut self, symbols: &KernelSymbols) -> io::Result<()>;

    /// A file that mappings refer to.
    fn binary(&mut self, binary: &Binary) -> io::Result<()>;

    /// Whole records of the device in each slice, which [`Records`](crate::Records) decodes.
    fn samples(&mut self, slices: [&[u8]; 2]) -> io::Result<()>;
}

/// Writes pmi.data. It never seeks, so wherever it is cut off, what came before can be read.
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
    sideband: Vec<u8>,
    /// Where samples are packed.
    room: Vec<u64>,
    written: u64,
    /// A chunk after a torn one would turn an incomplete file into a corrupt one.
    torn: bool,
}

impl<W: Write> Writer<W> {
    /// Begins a recording. `output` needs no buffer.
    pub fn new(output: W, metadata: &Metadata) -> io::Result<Self> {
        let mut writer = Self {
            output,
            sideband: Vec::new(),
            // Not zeroes, so that its pages are there before sampling begins.
            room: vec![1; SAMPLES_CHUNK_WORDS],
            written: 0,
            torn: false,
        };
        writer.write(&mut [IoSlice::new(FileHeader::CURRENT.as_bytes())])?;
        writer.described(chunk::METADATA, metadata, &[])?;
        Ok(writer)
    }

    /// Ends the recording, which makes it complete. Returns its size in bytes.
    pub fn finish(&mut self, totals: &Totals) -> io::Result<u64> {
        self.flush()?;
        self.described(chunk::TOTALS, totals, &[])?;
        self.output.flush()?;
        Ok(self.written)
    }

    /// Writes the sideband that was held back.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.sideband.is_empty() {
            return Ok(());
        }
        let lines = std::mem::take(&mut self.sideband);
        self.chunk(chunk::SIDEBAND, [&lines, &[]])
    }

    /// A chunk of one line of JSON, and then `body`.
    fn described(&mut self, kind: u32, value: &impl Serialize, body: &[u8]) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.chunk(kind, [&line, body])
    }

    fn chunk(&mut self, kind: u32, parts: [&[u8]; 2]) -> io::Result<()> {
        let header = Header::new(kind, &parts).ok_or(ErrorKind::FileTooLarge)?;
        self.write(&mut [header.as_bytes(), parts[0], parts[1]].map(IoSlice::new))
    }

    fn write(&mut self, mut parts: &mut [IoSlice]) -> io::Result<()> {
        if std::mem::replace(&mut self.torn, true) {
            return Err(io::Error::other("an earlier write failed"));
        }
        while !parts.is_empty() {
            match self.output.write_vectored(parts) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(length) => {
                    self.written += length as u64;
                    IoSlice::advance_slices(&mut parts, length);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.torn = false;
        Ok(())
    }
}

/// Apart from the writer, so that it is compiled once, and as this crate is: for speed.
#[inline(never)]
fn append_line(lines: &mut Vec<u8>, record: &Sideband) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, record)?;
    lines.push(b'\n');
    Ok(())
}

impl<W: Write> Sink for Writer<W> {
    fn sideband(&mut self, record: &Sideband) -> io::Result<()> {
        append_line(&mut self.sideband, record)?;
        if self.sideband.len() >= SIDEBAND_CHUNK {
            self.flush()?;
        }
        Ok(())
    }

    fn kernel_symbols(&mut self, symbols: &KernelSymbols) -> io::Result<()> {
        self.described(chunk::KERNEL_SYMBOLS, symbols, symbols.text.as_bytes())
    }

    fn binary(&mut self, binary: &Binary) -> io::Result<()> {
        self.described(chunk::BINARY, binary, &binary.bytes)
    }

    fn samples(&mut self, slices: [&[u8]; 2]) -> io::Result<()> {
        self.flush()?;
        let mut room = std::mem::take(&mut self.room);
        let written = slices
            .into_iter()
            .filter(|bytes| !bytes.is_empty())
            .try_for_each(|bytes| {
                // Records that are not whole, aligned words come from no ring, and stay as they are.
                let Ok(mut records) = <[u64]>::ref_from_bytes(bytes) else {
                    return self.chunk(chunk::SAMPLES, [bytes, &[]]);
                };
                while !records.is_empty() {
                    let (read, length) = packed::pack(records, &mut room);
                    self.chunk(chunk::PACKED_SAMPLES, [room[..length].as_bytes(), &[]])?;
                    records = &records[read..];
                }
                Ok(())
            });
        self.room = room;
        written
    }
}
