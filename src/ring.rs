// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A lock-free ring of records with one writer, which may be an NMI, and one reader.
//!
//! Two pairs of barriers make it right. The head's release and acquire show the reader whole
//! records. The tail's release and acquire keep the writer off bytes that are still being read.
//!
//! User space can write both indices. So the writer keeps its own head, and an absurd tail only
//! makes the ring look full.

pub(crate) mod clock;
pub(crate) mod record;

use crate::{
    abi::{PMI_MAX_EXTENDED_SIZE, PMI_RECORD_PADDING},
    atomic::{AtomicU64, Ordering},
};
use core::ops::Deref;
use record::{lost_words, Header, LOST_WORDS};

const LOST_BYTES: u64 = LOST_WORDS as u64 * 8;
/// Kept free of samples, so that the last loss can be told, even after padding.
const RESERVE: u64 = 2 * LOST_BYTES;

/// A ring's memory. An index counts bytes since the start, and is taken modulo the size.
pub(crate) trait Storage {
    /// A power of two that never changes, with room for three of the largest record.
    fn size(&self) -> u64;
    fn head(&self) -> &AtomicU64;
    fn tail(&self) -> &AtomicU64;
    fn read(&self, index: u64) -> u64;

    /// # Safety
    ///
    /// `words` must end at or before the end of the memory.
    unsafe fn write(&self, index: u64, words: &[u64]);
}

fn bytes_to_end(memory: &impl Storage, index: u64) -> u64 {
    let size = memory.size();
    size.wrapping_sub(index & size.wrapping_sub(1))
}

#[inline(always)]
fn bytes(words: &[u64]) -> u64 {
    size_of_val(words) as u64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Appended {
    Stored,
    /// Stored, and the ring has reached the mark at which its reader wants waking.
    Filling,
    Lost,
}

/// The writing end.
///
/// # Invariants
///
/// The `room` and `withheld` bytes at `head` are free, and do not pass the end of the memory.
pub(crate) struct Writer<M> {
    head: u64,
    /// What can be written before the tail, the end or the wake-up mark needs a look.
    room: u64,
    /// What [`Self::limit_room`] has taken from `room`.
    withheld: u64,
    memory: M,
    wake_size: u64,
    /// Samples dropped since the last record of loss.
    lost: u64,
    cpu: u32,
}

impl<M: Deref<Target: Storage + Sized>> Writer<M> {
    /// Goes on from the head in `memory`, which must have no other writer.
    pub(crate) fn new(memory: M, cpu: u32, wake_size: u64) -> Self {
        Self {
            // User space may have written anything there, and any whole word will do.
            head: memory.head().load(Ordering::Relaxed) & !7,
            room: 0,
            withheld: 0,
            memory,
            wake_size,
            lost: 0,
            cpu,
        }
    }

    /// Has [`Self::try_append`] take at most `words` more, whatever the limit was before.
    /// [`Self::append`] lifts the limit once it is reached.
    pub(crate) fn limit_room(&mut self, words: u64) {
        let all = self.room.wrapping_add(self.withheld);
        self.room = all.min(words.saturating_mul(8));
        self.withheld = all.wrapping_sub(self.room);
    }

    /// Appends a record if nothing needs deciding. Otherwise it changes nothing.
    #[inline(always)]
    pub(crate) fn try_append(&mut self, record: &[u64]) -> bool {
        // SAFETY: The record is as long as we say.
        unsafe { self.try_write(bytes(record), || record) }
    }

    /// As [`Self::try_append`], but the record is made only if it fits.
    #[inline(always)]
    pub(crate) fn try_append_with<const N: usize>(
        &mut self,
        make: impl FnOnce() -> [u64; N],
    ) -> bool {
        // SAFETY: The record is as long as we say.
        unsafe { self.try_write(size_of::<[u64; N]>() as u64, make) }
    }

    /// # Safety
    ///
    /// `make` must give `length` bytes.
    #[inline(always)]
    unsafe fn try_write<R: AsRef<[u64]>>(&mut self, length: u64, make: impl FnOnce() -> R) -> bool {
        let Some(room) = self.room.checked_sub(length) else {
            return false;
        };
        // Read before the record is written, which for all the compiler knows changes `self`.
        let (memory, end) = (&*self.memory, self.head.wrapping_add(length));
        let (head, start) = (memory.head(), core::mem::replace(&mut self.head, end));
        self.room = room;
        // SAFETY: The record fitted in `room`, which ends inside the memory.
        unsafe { memory.write(start, make().as_ref()) };
        head.store(end, Ordering::Release);
        true
    }

    /// Appends a record, or counts it as lost. `time` is for a record of earlier loss.
    pub(crate) fn append(&mut self, record: &[u64], time: u64) -> Appended {
        if self.try_append(record) {
            return Appended::Stored;
        }
        let notice = if self.lost == 0 { 0 } else { LOST_BYTES };
        let Some(tail) = self.make_room(bytes(record).wrapping_add(notice), RESERVE) else {
            self.lost = self.lost.wrapping_add(1);
            return Appended::Lost;
        };
        self.append_loss(time);
        self.try_append(record);

        let fill = self.head.wrapping_sub(tail);
        let (outcome, until_wake) = if fill < self.wake_size {
            (
                Appended::Stored,
                self.wake_size.wrapping_sub(fill).wrapping_sub(1),
            )
        } else {
            (Appended::Filling, self.wake_size)
        };
        self.room = self.room.min(until_wake);
        outcome
    }

    /// Tells of any loss that no sample has followed.
    pub(crate) fn flush(&mut self, time: u64) {
        if self.lost != 0 && self.make_room(LOST_BYTES, 0).is_some() {
            self.append_loss(time);
            self.room = 0;
        }
    }

    /// Makes `room` at least `wanted`, with `spare` bytes free besides, and returns the tail.
    fn make_room(&mut self, wanted: u64, spare: u64) -> Option<u64> {
        (self.room, self.withheld) = (0, 0);
        let tail = self.memory.tail().load(Ordering::Acquire);
        let fill = self.head.wrapping_sub(tail);
        let free = self.memory.size().checked_sub(fill)?.checked_sub(spare)?;
        let to_end = bytes_to_end(&*self.memory, self.head);
        let padding = if wanted > to_end { to_end } else { 0 };
        let free = free.checked_sub(padding).filter(|&free| free >= wanted)?;
        if padding != 0 {
            let header = Header::new(PMI_RECORD_PADDING, self.cpu, (padding / 8) as usize);
            // SAFETY: The head is a multiple of 8, so at least one word is left before the end.
            unsafe { self.memory.write(self.head, &[header.0]) };
            self.head = self.head.wrapping_add(padding);
        }
        self.room = free.min(bytes_to_end(&*self.memory, self.head));
        Some(tail)
    }

    fn append_loss(&mut self, time: u64) {
        if self.lost != 0 && self.try_append(&lost_words(self.cpu, time, self.lost)) {
            self.lost = 0;
        }
    }
}

/// The indices do not describe records: user space has overwritten one.
#[derive(Debug, PartialEq)]
pub(crate) struct Corrupt;

/// Whole records that lie in one piece at the tail.
#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) index: u64,
    /// Zero if the first record is larger than the reader's room.
    pub(crate) length: u64,
}

/// The bytes that wait to be read, as the indices have it.
pub(crate) fn fill(memory: &impl Storage) -> u64 {
    let tail = memory.tail().load(Ordering::Relaxed);
    memory.head().load(Ordering::Relaxed).wrapping_sub(tail)
}

/// The next records to read, in at most `room` bytes. `None` means that the ring is empty.
pub(crate) fn peek(memory: &impl Storage, room: u64) -> Result<Option<Run>, Corrupt> {
    let index = memory.tail().load(Ordering::Relaxed);
    let fill = memory.head().load(Ordering::Acquire).wrapping_sub(index);
    if fill > memory.size() || (index | fill) % 8 != 0 {
        return Err(Corrupt);
    }
    let piece = fill.min(bytes_to_end(memory, index));
    let mut length = 0;
    while length < piece {
        let size = Header(memory.read(index.wrapping_add(length))).size();
        if size == 0 || size % 8 != 0 || size > (piece - length).min(PMI_MAX_EXTENDED_SIZE.into()) {
            return Err(Corrupt);
        }
        if length + size > room {
            break;
        }
        length += size;
    }
    Ok((fill != 0).then_some(Run { index, length }))
}

/// Gives the bytes of `run` back to the writer.
pub(crate) fn consume(memory: &impl Storage, run: &Run) {
    let tail = run.index.wrapping_add(run.length);
    memory.tail().store(tail, Ordering::Release);
}
