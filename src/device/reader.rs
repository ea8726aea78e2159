// SPDX-License-Identifier: GPL-2.0

//! `read`: the stream's description, whole records from each ring in turn, and the totals.

use crate::{
    abi::*,
    driver::Driver,
    ring::{self, Corrupt},
    stream::{Phase, Stream},
    sys::user::{self, Wire},
};
use kernel::prelude::*;

/// The most that one call copies, which bounds the time for which it keeps other readers out.
const MAX_READ: usize = 4 << 20;

/// How far a file has been read.
#[derive(Default)]
pub(super) struct Reader {
    /// The stream was configured by a read, which has yet to start it.
    pub(super) must_start: bool,
    described: bool,
    /// The stop whose totals have been given.
    totalled: Option<Phase>,
    /// Where to look first, so that a busy CPU cannot starve the others.
    next_cpu: usize,
}

/// The rest of the caller's buffer.
struct Buffer {
    at: UserPtr,
    room: usize,
    filled: usize,
}

impl Buffer {
    fn advance(&mut self, length: usize) {
        self.at = self.at.wrapping_byte_add(length);
        self.room -= length;
        self.filled += length;
    }

    fn put<T: Wire>(&mut self, record: &T) -> Result {
        if size_of::<T>() > self.room {
            return Err(EINVAL);
        }
        user::write(self.at, record)?;
        self.advance(size_of::<T>());
        Ok(())
    }
}

fn header<T>(kind: u32) -> pmi_header {
    pmi_header {
        size: size_of::<T>() as u16,
        kind: kind as u8,
        ..Default::default()
    }
}

impl Reader {
    /// Returns the bytes read, which are 0 at the end. `None` means that there is nothing yet.
    pub(super) fn read(
        &mut self,
        stream: &Stream,
        driver: &Driver,
        to: UserPtr,
        length: usize,
    ) -> Result<Option<usize>> {
        let mut buffer = Buffer {
            at: to,
            room: length.min(MAX_READ),
            filled: 0,
        };
        let ended = self.fill(stream, driver, &mut buffer);
        // What stopped us after some records will stop the next call before any.
        match buffer.filled {
            0 => Ok(ended?.then_some(0)),
            filled => Ok(Some(filled)),
        }
    }

    /// Returns whether the stream has stopped and all of it is read.
    fn fill(&mut self, stream: &Stream, driver: &Driver, buffer: &mut Buffer) -> Result<bool> {
        if !self.described {
            buffer.put(&pmi_stream {
                header: header::<pmi_stream>(PMI_RECORD_STREAM),
                magic: PMI_STREAM_MAGIC,
                abi_version: PMI_ABI_VERSION as u16,
                delivery: driver.overflows.method() as u16,
                config: *stream.plan.config,
            })?;
            self.described = true;
        }

        let phase = stream.phase();
        self.drain(stream, buffer)?;
        if phase.state() != PMI_STATE_STOPPED {
            return Ok(false);
        }
        if self.totalled != Some(phase) {
            let stats = stream.stats(PMI_ALL_CPUS)?;
            if stream.phase() != phase {
                return Ok(false);
            }
            buffer.put(&pmi_totals {
                header: header::<pmi_totals>(PMI_RECORD_TOTALS),
                stats,
            })?;
            self.totalled = Some(phase);
        }
        Ok(true)
    }

    fn drain(&mut self, stream: &Stream, buffer: &mut Buffer) -> Result {
        let (cpus, first) = (&stream.buffers, self.next_cpu);
        for (index, cpu) in cpus.iter().enumerate().cycle().skip(first).take(cpus.len()) {
            let memory = &*cpu.memory;
            // Twice at most, for a ring that has wrapped. Chasing the writer would never end.
            let mut pieces = 0;
            while let Some(run) = ring::peek(memory, buffer.room as u64).map_err(|Corrupt| EIO)? {
                if run.length == 0 {
                    return Err(EINVAL);
                }
                if pieces == 2 {
                    break;
                }
                memory.copy_to(run.index, run.length as usize, buffer.at)?;
                ring::consume(memory, &run);
                buffer.advance(run.length as usize);
                self.next_cpu = index + 1;
                pieces += 1;
            }
        }
        Ok(())
    }
}
