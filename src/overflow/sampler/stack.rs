// SPDX-License-Identifier: GPL-2.0

//! Walks the host's frame pointers, through the kernel and then user space.

use crate::{
    abi::{PMI_END_BAD_FRAME, PMI_END_ROOT},
    arch::{
        frames::{Ended, Frames, Walked},
        sysreg::strip_pac,
    },
    sys::interrupted::Interrupted,
};

/// Fills `room` with return addresses, innermost first. Without `follows_user`, the user's part
/// ends before its first frame record, as if that were unreadable.
#[inline(always)]
pub(super) fn walk(at: &Interrupted<'_>, room: &mut [u64], follows_user: bool) -> Walked {
    let (mut frames, mut walked) = (Frames::new(room), Walked::default());
    let in_kernel = !at.registers.pstate().is_user();
    if in_kernel {
        Err(walked.end) = walk_kernel(at, &mut frames);
        walked.kernel_link = strip_pac(at.registers.start().link);
    }
    walked.kernel = frames.len();
    if let Some(registers) = at.user_registers() {
        let start = registers.start();
        Err(walked.end) = at.with_user_memory(
            #[inline(always)]
            |memory| {
                frames.walk_user(
                    start,
                    in_kernel,
                    #[inline(always)]
                    |record| match follows_user {
                        true => memory.peek(record),
                        false => None,
                    },
                    strip_pac,
                )
            },
        );
        walked.user_link = strip_pac(start.link());
    }
    walked.user = frames.len().wrapping_sub(walked.kernel);
    walked
}

fn walk_kernel(at: &Interrupted<'_>, frames: &mut Frames<'_>) -> Ended {
    let stacks = at.kernel_stacks();
    let word = |address: u64| stacks.word(address).ok_or(PMI_END_BAD_FRAME);
    let mut record = at.registers.start().frame_pointer;
    loop {
        let (mut next, mut address) = (word(record)?, word(record.wrapping_add(8))?);
        if next == 0 && address == 0 {
            (address, next) = stacks.exception_at(record).ok_or(PMI_END_ROOT)?;
        }
        frames.push(strip_pac(address))?;
        record = next;
    }
}
