// SPDX-License-Identifier: GPL-2.0

//! What may follow a sample: its window, its companions' counts and its stack.

use super::{period::Overflow, place::Place, stack, window::Closed};
use crate::{
    abi::*,
    ring::record::{detail_words, DETAIL_WORDS, MAX_WORDS, SAMPLE_WORDS},
    stream::config::{Config, MAX_EVENTS},
    sys::{interrupted::Interrupted, perf::Loaded},
};

const FIXED_WORDS: usize = SAMPLE_WORDS + DETAIL_WORDS;
const _: () = assert!(FIXED_WORDS + (MAX_EVENTS - 1) + PMI_MAX_STACK_DEPTH as usize <= MAX_WORDS);

pub(super) fn is_wanted(config: &Config) -> bool {
    config.window != 0 || config.companions() != 0 || config.stack_depth != 0
}

/// The position among the companions of the counter with `tag`.
fn companion(config: &Config, tag: usize) -> Option<usize> {
    let position = tag.checked_sub(config.sampled());
    position.filter(|&position| position < config.companions())
}

/// Moves the companions' counts into `counts`, and starts them anew. Returns whether all were there.
pub(super) fn take_counts(event: &mut Loaded<'_>, config: &Config, counts: &mut [u64]) -> bool {
    let mut missing = config.companions();
    if missing > 0 {
        event.each_sibling(|tag, sibling| {
            if let Some(position) = companion(config, tag) {
                let total = sibling.take_total();
                counts
                    .get_mut(position)
                    .into_iter()
                    .for_each(|n| *n = total);
                missing = missing.wrapping_sub(1);
            }
        });
    }
    missing == 0
}

/// Starts the companions anew, as a window opens.
pub(super) fn zero_counts(event: &mut Loaded<'_>, config: &Config) {
    event.zero_siblings(|tag| companion(config, tag).is_some());
}

/// Makes `counts` cover the same events as the sample's weight. Returns whether that can be done.
fn scale_counts(counts: &mut [u64], overflow: &Overflow) -> bool {
    let Some(counted) = overflow.counted.filter(|&counted| counted > 0) else {
        return false;
    };
    if counted != overflow.weight {
        for count in counts {
            *count = count.saturating_mul(overflow.weight) / counted;
        }
    }
    true
}

/// Fills in `record` behind the sample. Returns the whole record's words, and its flags.
#[inline]
pub(super) fn write(
    record: &mut [u64; MAX_WORDS],
    config: &Config,
    event: &mut Loaded<'_>,
    overflow: &Overflow,
    window: Option<Closed>,
    place: &Place,
    at: &Interrupted<'_>,
) -> (usize, u32) {
    let (fixed, rest) = record.split_at_mut(FIXED_WORDS);
    let mut detail = pmi_detail::default();
    let mut flags = PMI_SAMPLE_DETAIL;

    let counts = rest.get_mut(..config.companions()).unwrap_or(&mut []);
    if !counts.is_empty() && take_counts(event, config, counts) {
        // A broken window's counts describe nothing.
        if window.is_some() || (config.window == 0 && scale_counts(counts, overflow)) {
            detail.nr_counts = counts.len() as u8;
        }
    }
    if let Some(window) = window {
        (detail.window_pc, detail.window_length) = (window.pc, window.length);
        flags |= PMI_SAMPLE_WINDOW;
    }

    let mut words = usize::from(detail.nr_counts);
    let frames = rest.get_mut(words..words.wrapping_add(config.stack_depth as usize));
    // A guest's stack is in memory that only the guest can find.
    if let Some(frames) = frames.filter(|frames| !frames.is_empty() && !place.mode.is_guest()) {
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
