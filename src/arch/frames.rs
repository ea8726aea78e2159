// SPDX-License-Identifier: GPL-2.0 OR MIT

//! AArch64's chain of frame records, in the host or in a guest.
//!
//! Any register or word may be garbage. So every read can fail, and every step uses up a frame.

use super::pstate::Pstate;
use crate::abi::{PMI_END_BAD_FRAME, PMI_END_DEPTH, PMI_END_ROOT, PMI_END_UNREADABLE};
use core::convert::Infallible;

/// The registers from which a walk starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Start {
    pub(crate) pc: u64,
    pub(crate) pstate: Pstate,
    pub(crate) frame_pointer: u64,
    pub(crate) link: u64,
}

impl Start {
    /// The link register, or zero in 32-bit code.
    #[inline(always)]
    pub(crate) fn link(&self) -> u64 {
        if self.pstate.is_aarch32() {
            0
        } else {
            self.link
        }
    }
}

/// How many return addresses each part has, and its link register, which is zero for none.
#[derive(Default)]
pub(crate) struct Walked {
    pub(crate) kernel: usize,
    pub(crate) user: usize,
    pub(crate) kernel_link: u64,
    pub(crate) user_link: u64,
    /// A `PMI_END_*` number.
    pub(crate) end: u32,
}

/// A walk goes on until it has a reason to end, which is a `PMI_END_*` number.
pub(crate) type Ended = Result<Infallible, u32>;

/// Return addresses, innermost first.
pub(crate) struct Frames<'a> {
    room: &'a mut [u64],
    length: usize,
}

impl<'a> Frames<'a> {
    #[inline(always)]
    pub(crate) fn new(room: &'a mut [u64]) -> Self {
        Self { room, length: 0 }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, address: u64) -> Result<(), u32> {
        *self.room.get_mut(self.length).ok_or(PMI_END_DEPTH)? = address;
        self.length = self.length.wrapping_add(1);
        Ok(())
    }

    /// Adds a program's frames. After the kernel's, the first is where it entered the kernel.
    #[inline(always)]
    pub(crate) fn walk_user(
        &mut self,
        start: Start,
        is_after_kernel: bool,
        mut read: impl FnMut(u64) -> Option<[u64; 2]>,
        strip: impl Fn(u64) -> u64,
    ) -> Ended {
        if is_after_kernel {
            self.push(start.pc)?;
        }
        // 32-bit code has no one layout for its frames.
        if start.pstate.is_aarch32() {
            return Err(PMI_END_BAD_FRAME);
        }
        let last = |record| match record {
            0 => PMI_END_ROOT,
            _ => PMI_END_BAD_FRAME,
        };
        let (mut record, mut below) = (start.frame_pointer, 0);
        // Callers' records lie higher, which also ends any cycle.
        while record > below && record % 8 == 0 {
            let [next, address] = read(record).ok_or(PMI_END_UNREADABLE)?;
            if address == 0 {
                return Err(last(next));
            }
            self.push(strip(address))?;
            (below, record) = (record, next);
        }
        Err(last(record))
    }
}
