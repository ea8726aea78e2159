// SPDX-License-Identifier: MIT OR Apache-2.0

//! Memory that is shared with the kernel, as the device's rings and perf's both are.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;

use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};

#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut u8,
    length: usize,
}

// SAFETY: A mapping belongs to the process, and not to the thread that made it.
unsafe impl Send for Mapping {}

impl Mapping {
    pub(crate) fn new(fd: BorrowedFd, at: u64, length: usize, writable: bool) -> io::Result<Self> {
        let mut protection = ProtFlags::READ;
        protection.set(ProtFlags::WRITE, writable);
        // SAFETY: The kernel chooses the address, so no memory of ours is replaced.
        let start = unsafe {
            mmap(
                std::ptr::null_mut(),
                length,
                protection,
                MapFlags::SHARED,
                fd,
                at,
            )
        }?;
        Ok(Self {
            start: start.cast(),
            length,
        })
    }

    /// A head or a tail, in a writable mapping.
    pub(crate) fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset % 8 == 0 && offset + 8 <= self.length);
        // SAFETY: The word is aligned and mapped while `self` lives, and both sides access it
        // whole.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    /// The bytes from `tail` to `head` of the ring that fills the mapping from `base` on. The
    /// second part is empty unless they wrap.
    ///
    /// # Safety
    ///
    /// The kernel has published `head`, and `tail` is not advanced while the result lives.
    pub(crate) unsafe fn between(&self, base: usize, tail: u64, head: u64) -> [&[u8]; 2] {
        let size = self
            .length
            .checked_sub(base)
            .expect("the ring is inside its mapping");
        let length = head.wrapping_sub(tail).min(size as u64) as usize;
        let offset = (tail % size as u64) as usize;
        let first = length.min(size - offset);
        [(offset, first), (0, length - first)].map(|(offset, length)| {
            // SAFETY: `offset + length <= size`, and the kernel leaves published bytes alone
            // until the tail has passed them.
            unsafe { std::slice::from_raw_parts(self.start.add(base + offset), length) }
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The range is ours, and every reference into it borrowed from `self`.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}
