// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drains one CPU's mapped ring without copying.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::abi::{self, pmi_control};
use crate::mapping::Mapping;
use crate::{DecodeError, Record, Records};

const HEAD: usize = offset_of!(pmi_control, head);
const TAIL: usize = offset_of!(pmi_control, tail);

/// One CPU's ring, from [`Stream::map_rings`](crate::Stream::map_rings).
#[derive(Debug)]
pub struct Ring {
    cpu: u32,
    control: Mapping,
    data: Mapping,
}

impl Ring {
    pub(crate) fn map(device: BorrowedFd, cpu: u32, size: usize) -> io::Result<Self> {
        let offset = u64::from(cpu) << abi::PMI_MMAP_CPU_SHIFT;
        Ok(Self {
            cpu,
            control: Mapping::new(device, offset, rustix::param::page_size(), true)?,
            data: Mapping::new(device, offset + u64::from(abi::PMI_MMAP_DATA), size, false)?,
        })
    }

    /// The CPU whose samples it holds.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The records that are in the ring now. They stay there until [`Batch::consume`].
    pub fn batch(&mut self) -> Batch<'_> {
        let head = self.control.word(HEAD).load(Acquire);
        let tail = self.control.word(TAIL).load(Relaxed);
        Batch {
            ring: self,
            tail,
            head,
        }
    }
}

/// Whole records, borrowed from a ring.
#[derive(Debug)]
pub struct Batch<'a> {
    ring: &'a mut Ring,
    tail: u64,
    head: u64,
}

impl Batch<'_> {
    /// Whether the ring was empty.
    pub fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    /// The bytes up to the ring's end, and those from its start. No record spans both.
    pub fn slices(&self) -> [&[u8]; 2] {
        // SAFETY: `head` was loaded with acquire. Only `consume` advances the tail: it takes
        // `self`, which the result borrows, and a stream's rings are mapped once.
        unsafe { self.ring.data.between(0, self.tail, self.head) }
    }

    /// The decoded records.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, DecodeError>> {
        self.slices().into_iter().flat_map(Records::new)
    }

    /// Gives the space back to the kernel.
    pub fn consume(self) {
        self.ring.control.word(TAIL).store(self.head, Release);
    }
}
