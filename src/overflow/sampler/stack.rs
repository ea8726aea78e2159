// SPDX-License-Identifier: GPL-2.0

//! Walks frame pointers through the kernel and then user space.
//!
//! Any register or word may be garbage. So every read can fail, and every step uses up a frame.

use crate::{
    abi::{PMI_END_BAD_FRAME, PMI_END_DEPTH, PMI_END_ROOT, PMI_END_UNREADABLE},
    arch::sysreg::strip_pac,
    sys::interrupted::{Interrupted, Registers},
};
use core::convert::Infallible;

const LINK_REGISTER: u32 = 30;

/// How many return addresses each part has, and its link register, which is zero for none.
pub(super) struct Walked {
    pub(super) kernel: usize,
    pub(super) user: usize,
    pub(super) kernel_link: u64,
    pub(super) user_link: u64,
    /// A `PMI_END_*` number.
    pub(super) end: u32,
}

/// A walk goes on until it has a reason to end, which is a `PMI_END_*` number.
type Ended = Result<Infallible, u32>;

struct Frames<'a> {
    room: &'a mut [u64],
    length: usize,
}

impl Frames<'_> {
    #[inline(always)]
    fn push(&mut self, address: u64) -> Result<(), u32> {
        *self.room.get_mut(self.length).ok_or(PMI_END_DEPTH)? = address;
        self.length = self.length.wrapping_add(1);
        Ok(())
    }
}

/// Fills `room` with return addresses, innermost first.
pub(super) fn walk(at: &Interrupted<'_>, room: &mut [u64]) -> Walked {
    let mut frames = Frames { room, length: 0 };
    let link = |registers: Registers<'_>| strip_pac(registers.x(LINK_REGISTER));
    let in_kernel = !at.registers.pstate().is_user();
    let (mut end, mut kernel_link, mut user_link) = (PMI_END_ROOT, 0, 0);
    if in_kernel {
        Err(end) = walk_kernel(at, &mut frames);
        kernel_link = link(at.registers);
    }
    let kernel = frames.length;
    if let Some(registers) = at.user_registers() {
        Err(end) = walk_user(at, registers, in_kernel, &mut frames);
        if !registers.pstate().is_aarch32() {
            user_link = link(registers);
        }
    }
    Walked {
        kernel,
        user: frames.length.wrapping_sub(kernel),
        kernel_link,
        user_link,
        end,
    }
}

fn walk_kernel(at: &Interrupted<'_>, frames: &mut Frames<'_>) -> Ended {
    let stacks = at.kernel_stacks();
    let word = |address: u64| stacks.word(address).ok_or(PMI_END_BAD_FRAME);
    let mut record = at.registers.frame_pointer();
    loop {
        let (mut next, mut address) = (word(record)?, word(record.wrapping_add(8))?);
        if next == 0 && address == 0 {
            (address, next) = stacks.exception_at(record).ok_or(PMI_END_ROOT)?;
        }
        frames.push(strip_pac(address))?;
        record = next;
    }
}

/// After the kernel's part, the first address is where the task entered the kernel.
fn walk_user(
    at: &Interrupted<'_>,
    registers: Registers<'_>,
    is_after_kernel: bool,
    frames: &mut Frames<'_>,
) -> Ended {
    if is_after_kernel {
        frames.push(registers.pc())?;
    }
    // 32-bit code has no one layout for its frames.
    if registers.pstate().is_aarch32() {
        return Err(PMI_END_BAD_FRAME);
    }
    let (mut record, mut below) = (registers.frame_pointer(), 0);
    // Callers' records lie higher, which also ends any cycle.
    while record > below && record % 8 == 0 {
        let [next, address] = at.peek_user(record).ok_or(PMI_END_UNREADABLE)?;
        if address == 0 {
            return Err(if next == 0 {
                PMI_END_ROOT
            } else {
                PMI_END_BAD_FRAME
            });
        }
        frames.push(strip_pac(address))?;
        (below, record) = (record, next);
    }
    Err(if record == 0 {
        PMI_END_ROOT
    } else {
        PMI_END_BAD_FRAME
    })
}
