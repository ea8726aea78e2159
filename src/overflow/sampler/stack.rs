// SPDX-License-Identifier: GPL-2.0

//! Walks frame pointers through the kernel and then user space.
//!
//! Any register or word may be garbage. So every read can fail, and every step uses up a frame.

use crate::{
    arch::sysreg::strip_pac,
    sys::interrupted::{Interrupted, Registers},
};

pub(super) struct Walked {
    pub(super) kernel: usize,
    pub(super) user: usize,
    pub(super) truncated: bool,
}

struct Frames<'a> {
    room: &'a mut [u64],
    length: usize,
    truncated: bool,
}

impl Frames<'_> {
    #[inline(always)]
    fn push(&mut self, address: u64) -> Option<()> {
        let Some(frame) = self.room.get_mut(self.length) else {
            self.truncated = true;
            return None;
        };
        *frame = address;
        self.length = self.length.wrapping_add(1);
        Some(())
    }
}

/// Fills `room` with return addresses, innermost first.
pub(super) fn walk(at: &Interrupted<'_>, room: &mut [u64]) -> Walked {
    let mut frames = Frames {
        room,
        length: 0,
        truncated: false,
    };
    let in_kernel = !at.registers.pstate().is_user();
    if in_kernel {
        walk_kernel(at, &mut frames);
    }
    let kernel = frames.length;
    if let Some(registers) = at.user_registers() {
        if !in_kernel || frames.push(registers.pc()).is_some() {
            walk_user(at, registers, &mut frames);
        }
    }
    Walked {
        kernel,
        user: frames.length.wrapping_sub(kernel),
        truncated: frames.truncated,
    }
}

fn walk_kernel(at: &Interrupted<'_>, frames: &mut Frames<'_>) -> Option<()> {
    let stacks = at.kernel_stacks();
    let mut record = at.registers.frame_pointer();
    loop {
        let (mut next, mut address) = (stacks.word(record)?, stacks.word(record.wrapping_add(8))?);
        if next == 0 && address == 0 {
            (address, next) = stacks.exception_at(record)?;
        }
        frames.push(strip_pac(address))?;
        record = next;
    }
}

fn walk_user(
    at: &Interrupted<'_>,
    registers: Registers<'_>,
    frames: &mut Frames<'_>,
) -> Option<()> {
    // 32-bit code has no one layout for its frames.
    if registers.pstate().is_aarch32() {
        return None;
    }
    let (mut record, mut below) = (registers.frame_pointer(), 0);
    // Callers' records lie higher, which also ends any cycle.
    while record > below && record % 8 == 0 {
        let [next, address] = at.peek_user(record)?;
        if address == 0 {
            break;
        }
        frames.push(strip_pac(address))?;
        (below, record) = (record, next);
    }
    Some(())
}
