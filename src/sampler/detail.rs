// SPDX-License-Identifier: GPL-2.0

//! What may follow a sample: its window, its companions' counts and its stack.

use super::{place::Place, stack, window::Closed};
use crate::{
    abi::*,
    config::{Config, MAX_EVENTS},
    record::{detail_words, DETAIL_WORDS, MAX_WORDS, SAMPLE_WORDS},
    sys::interrupted::Interrupted,
};

const FIXED_WORDS: usize = SAMPLE_WORDS + DETAIL_WORDS;
const _: () = assert!(FIXED_WORDS + (MAX_EVENTS - 1) + PMI_MAX_STACK_DEPTH as usize <= MAX_WORDS);

/// The counters that accompany the one that overflowed.
pub(crate) trait Companions {
    /// Moves their counts into `counts`, and starts them anew. Returns whether all were there.
    fn take(&mut self, counts: &mut [u64]) -> bool;
    /// Starts them anew, in as few register accesses as can be.
    fn zero(&mut self);
}

pub(super) fn is_wanted(config: &Config) -> bool {
    config.window != 0 || config.companions() != 0 || config.stack_depth != 0
}

/// Fills in `record` behind the sample. Returns the whole record's words, and its flags.
#[inline]
pub(super) fn write(
    record: &mut [u64; MAX_WORDS],
    config: &Config,
    window: Option<Closed>,
    place: &Place,
    at: &Interrupted,
    companions: &mut impl Companions,
) -> (usize, u32) {
    if !is_wanted(config) {
        return (SAMPLE_WORDS, 0);
    }
    let (fixed, rest) = record.split_at_mut(FIXED_WORDS);
    let mut detail = pmi_detail::default();
    let mut flags = PMI_SAMPLE_DETAIL;

    // A broken window's counts describe nothing.
    let counts = rest.get_mut(..config.companions()).unwrap_or(&mut []);
    if !counts.is_empty() && companions.take(counts) && (config.window == 0 || window.is_some()) {
        detail.nr_counts = counts.len() as u8;
    }
    if let Some(window) = window {
        (detail.window_pc, detail.window_length) = (window.pc, window.length);
        flags |= PMI_SAMPLE_WINDOW;
    }

    let mut words = usize::from(detail.nr_counts);
    let frames = rest.get_mut(words..words.wrapping_add(config.stack_depth as usize));
    // A guest's stack is in memory that only the guest can find.
    if let Some(frames) = frames.filter(|frames| !frames.is_empty() && !place.is_guest()) {
        let walked = stack::walk(at, frames);
        (detail.nr_kernel, detail.nr_user) = (walked.kernel as u8, walked.user as u8);
        words = words.wrapping_add(walked.kernel).wrapping_add(walked.user);
        flags |= if walked.truncated {
            PMI_SAMPLE_TRUNCATED
        } else {
            0
        };
    }

    if let Some(end) = fixed.last_chunk_mut() {
        *end = detail_words(&detail);
    }
    (FIXED_WORDS.wrapping_add(words), flags)
}
