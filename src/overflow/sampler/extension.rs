// SPDX-License-Identifier: GPL-2.0

//! Writes a sample's extensions: its chain, a copy of the user's stack, and a guest's facts.

use super::stack;
use crate::{
    abi::*,
    arch::frames::Walked,
    guest::{space::System, stack as guest_stack},
    ring::record::{extension_word, pair, CHAIN_WORDS, GUEST_WORDS, USER_STACK_WORDS},
    stream::config::Config,
    sys::{guest::Vcpu, interrupted::Interrupted},
};
use kernel::page::PAGE_SIZE;

/// A stack is taken to reach up to a known top only if that is this near.
const LARGEST_STACK: u64 = 16 << 20;

/// The words that were written, and the sample flags that go with them.
#[derive(Clone, Copy, Default)]
pub(super) struct Written {
    pub(super) words: usize,
    pub(super) flags: u32,
}

impl Written {
    #[inline(always)]
    pub(super) fn plus(self, more: Self) -> Self {
        Self {
            words: self.words.wrapping_add(more.words),
            flags: self.flags | more.flags,
        }
    }

    /// What is left of `room` behind it.
    #[inline(always)]
    pub(super) fn behind(self, room: &mut [u64]) -> &mut [u64] {
        room.get_mut(self.words..).unwrap_or(&mut [])
    }

    /// The return addresses alone.
    #[inline(always)]
    pub(super) fn frames(walked: &Walked) -> Self {
        let is_cut = walked.end == PMI_END_DEPTH;
        Self {
            words: walked.kernel.wrapping_add(walked.user),
            flags: if is_cut { PMI_SAMPLE_TRUNCATED } else { 0 },
        }
    }

    #[inline(always)]
    fn extension(words: usize) -> Self {
        Self {
            words,
            flags: PMI_SAMPLE_EXTENDED,
        }
    }
}

#[inline(always)]
fn chain(room: &mut [u64], depth: u32, walk: impl FnOnce(&mut [u64]) -> Walked) -> Written {
    let Some((front, rest)) = room.split_first_chunk_mut() else {
        return Written::default();
    };
    let walked = walk(rest.get_mut(..depth as usize).unwrap_or(&mut []));
    let written = Written::extension(CHAIN_WORDS).plus(Written::frames(&walked));
    *front = chain_words(written.words, &walked);
    written
}

/// The chain of a sample in the host, by frame pointers alone.
#[inline(always)]
pub(super) fn host_chain(room: &mut [u64], depth: u32, at: &Interrupted<'_>) -> Written {
    chain(
        room,
        depth,
        #[inline(always)]
        |frames| stack::walk(at, frames, true),
    )
}

/// The extensions of a sample in the host, for a stream with chains.
pub(super) fn of_host(room: &mut [u64], config: &Config, at: &Interrupted<'_>) -> Written {
    let copies = config.has(PMI_CONFIG_USER_STACKS);
    let walk = |frames: &mut _| stack::walk(at, frames, !copies);
    let written = chain(room, config.stack_depth, walk);
    if !copies || written.flags & PMI_SAMPLE_TRUNCATED != 0 {
        return written;
    }
    written.plus(user_stack(written.behind(room), at).unwrap_or_default())
}

fn user_stack(room: &mut [u64], at: &Interrupted<'_>) -> Option<Written> {
    let registers = at.user_registers().filter(|r| !r.pstate().is_aarch32())?;
    let (front, rest) = room.split_first_chunk_mut::<USER_STACK_WORDS>()?;
    let copy = rest.get_mut(..PMI_MAX_STACK_COPY as usize / 8)?;
    let words = USER_STACK_WORDS.wrapping_add(copy_stack(copy, registers.stack_pointer(), at));
    let [header, saved @ ..] = front;
    *header = extension_word(words, PMI_EXTENSION_USER_STACK, 0, 0);
    *saved = registers.general();
    Some(Written::extension(words))
}

/// Copies from `sp` up to the stack's top, and returns the words. Where that is unknown, as for a
/// coroutine, it copies up to the first page that is not resident.
fn copy_stack(room: &mut [u64], sp: u64, at: &Interrupted<'_>) -> usize {
    if sp % 8 != 0 {
        return 0;
    }
    let distance = |top: u64| top.checked_sub(sp).filter(|&bytes| bytes <= LARGEST_STACK);
    let used = at.user_stack_tops().into_iter().filter_map(distance).min();
    let wanted = used.map_or(room.len(), |bytes| room.len().min(bytes as usize / 8));
    let mut done = 0;
    while done < wanted {
        let address = sp.wrapping_add((done as u64) << 3);
        let in_page = (PAGE_SIZE - address as usize % PAGE_SIZE).div_ceil(8);
        let end = wanted.min(done.saturating_add(in_page));
        let piece = room.get_mut(done..end).unwrap_or(&mut []);
        if !at.copy_from_user(address, piece) {
            if used.is_none() {
                break;
            }
            // A large buffer that was never touched has no page, and callers lie beyond it.
            piece.fill(0);
        }
        done = end;
    }
    done
}

/// The extensions of a sample in a guest.
#[inline(never)]
pub(super) fn of_guest(room: &mut [u64], config: &Config, vcpu: &Vcpu<'_>) -> Written {
    let (start, system) = (vcpu.start(), vcpu.system_registers());
    let mut user_pc = start.pstate.is_user().then_some(start.pc);
    let (mut written, mut code) = (Written::default(), None);
    let has_chain = config.has(PMI_CONFIG_CHAINS);

    let mut obstacle = PMI_GUEST_READ;
    if has_chain || user_pc.is_some() {
        let read = vcpu.with_memory(system, |space| {
            if has_chain {
                written = chain(room, config.stack_depth, |frames| {
                    let walked = guest_stack::walk(space, start, frames);
                    let entry = frames.get(walked.kernel).filter(|_| walked.user > 0);
                    user_pc = user_pc.or(entry.copied());
                    walked
                });
            }
            code = user_pc.and_then(|pc| guest_stack::code_at(space, pc));
        });
        obstacle = read.err().unwrap_or(PMI_GUEST_READ);
    }

    let Some(front) = written.behind(room).first_chunk_mut() else {
        return written;
    };
    *front = guest_words(obstacle, &system, code.unwrap_or(0));
    written.plus(Written::extension(GUEST_WORDS))
}

/// A `pmi_chain` that has `words` with its return addresses.
#[inline(always)]
fn chain_words(words: usize, walked: &Walked) -> [u64; CHAIN_WORDS] {
    let lengths = walked.kernel as u32 | (walked.user as u32) << 16;
    let first = extension_word(words, PMI_EXTENSION_CHAIN, walked.end, lengths);
    [first, walked.kernel_link, walked.user_link]
}

fn guest_words(obstacle: u32, system: &System, code: u32) -> [u64; GUEST_WORDS] {
    let ((root, asid), context) = (system.address_space(), system.contextidr as u32);
    let first = extension_word(GUEST_WORDS, PMI_EXTENSION_GUEST, obstacle, context);
    [first, root, system.vbar, pair(asid, code)]
}
