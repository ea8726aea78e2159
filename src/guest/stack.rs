// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Walks a guest's frame pointers, through its kernel and on into the program that entered it.

use super::{
    digest,
    space::{is_upper, Physical, Space},
};
use crate::{
    abi::{PMI_END_BAD_FRAME, PMI_END_ROOT, PMI_END_UNREADABLE},
    arch::{
        frames::{Frames, Start, Walked},
        pstate::Pstate,
    },
};

/// Offsets in Linux's `pt_regs`. The first three are its user ABI.
const FRAME_POINTER_AT: u64 = 232;
const PC_AT: u64 = 256;
const PSTATE_AT: u64 = 264;
/// Its empty frame record. Since 6.13 that is followed by a type, and is not aligned to 16 bytes.
const TYPED_RECORD_AT: u64 = 296;
const PLAIN_RECORD_AT: u64 = 304;
const FINAL: u64 = 1;
const FROM_KERNEL: u64 = 2;

/// Fills `room` with return addresses, innermost first.
pub(crate) fn walk(space: &mut Space<'_, impl Physical>, start: Start, room: &mut [u64]) -> Walked {
    let (mut frames, system) = (Frames::new(room), space.system);
    let mut walked = Walked::default();
    let mut user = Ok(start);
    if !start.pstate.is_user() {
        user = walk_kernel(space, start, &mut frames);
        walked.kernel_link = system.strip(start.link);
    }
    walked.kernel = frames.len();
    walked.end = match user {
        Ok(user) => {
            walked.user_link = system.strip(user.link());
            let is_after_kernel = !start.pstate.is_user();
            let (read, strip) = (|at| space.pair(at), |address| system.strip(address));
            let Err(end) = frames.walk_user(user, is_after_kernel, read, strip);
            end
        }
        Err(end) => end,
    };
    walked.user = frames.len().wrapping_sub(walked.kernel);
    walked
}

/// Returns the registers with which a program entered the kernel, or why the walk ended before.
fn walk_kernel(
    space: &mut Space<'_, impl Physical>,
    start: Start,
    frames: &mut Frames<'_>,
) -> Result<Start, u32> {
    let mut record = start.frame_pointer;
    loop {
        // On its way in and out, a kernel runs with the program's frame pointer.
        if record % 8 != 0 || is_upper(record) != is_upper(start.pc) {
            return Err(PMI_END_BAD_FRAME);
        }
        if record == 0 {
            return Err(PMI_END_ROOT);
        }
        let [mut next, mut address] = space.pair(record).ok_or(PMI_END_UNREADABLE)?;
        if next == 0 && address == 0 {
            match exception_at(space, record).ok_or(PMI_END_UNREADABLE)? {
                (FROM_KERNEL, saved) => (next, address) = (saved.frame_pointer, saved.pc),
                (FINAL, saved) if saved.pstate.is_user() && saved.pc != 0 => return Ok(saved),
                _ => return Err(PMI_END_ROOT),
            }
        }
        frames.push(space.system.strip(address))?;
        record = next;
    }
}

/// The type of the empty frame `record`, and the registers that Linux saved beside it.
fn exception_at(space: &mut Space<'_, impl Physical>, record: u64) -> Option<(u64, Start)> {
    let (kind, offset) = match record % 16 {
        // Linux runs in the upper half.
        _ if !is_upper(record) => return Some((0, Start::default())),
        0 => (FINAL, PLAIN_RECORD_AT),
        _ => (space.word(record.wrapping_add(16))?, TYPED_RECORD_AT),
    };
    let at = |field: u64| record.wrapping_sub(offset).wrapping_add(field);
    let [frame_pointer, link] = space.pair(at(FRAME_POINTER_AT))?;
    let saved = Start {
        pc: space.word(at(PC_AT))?,
        pstate: Pstate(space.word(at(PSTATE_AT))?),
        frame_pointer,
        link,
    };
    Some((kind, saved))
}

/// The digest of the code round `pc`.
pub(crate) fn code_at(space: &mut Space<'_, impl Physical>, pc: u64) -> Option<u32> {
    let block = pc & !(digest::BLOCK_SIZE - 1);
    let ([a, b], [c, d]) = (space.pair(block)?, space.pair(block | 16)?);
    Some(digest::of_block([a, b, c, d]))
}
