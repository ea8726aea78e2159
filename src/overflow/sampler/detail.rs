// SPDX-License-Identifier: GPL-2.0

//! What may follow a sample: its window, its companions' counts and its stack.

use super::{
    period::Overflow,
    place::Place,
    stack::{self, Walked},
    window::Closed,
};
use crate::{
    abi::*,
    ring::record::{chain_words, detail_words, CHAIN_WORDS, DETAIL_WORDS, SAMPLE_WORDS},
    stream::config::{Config, MAX_EVENTS},
    sys::{interrupted::Interrupted, perf::Loaded},
};

const FIXED_WORDS: usize = SAMPLE_WORDS + DETAIL_WORDS;
const _: () = assert!(
    FIXED_WORDS + (MAX_EVENTS - 1) + PMI_MAX_STACK_DEPTH as usize
        <= PMI_MAX_RECORD_SIZE as usize / 8
);
const _: () = assert!(
    FIXED_WORDS + (MAX_EVENTS - 1) + CHAIN_WORDS + PMI_MAX_CHAIN_DEPTH as usize
        == PMI_MAX_EXTENDED_SIZE as usize / 8
);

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

fn chain(walked: &Walked) -> pmi_chain {
    let words = CHAIN_WORDS
        .wrapping_add(walked.kernel)
        .wrapping_add(walked.user);
    pmi_chain {
        extension: pmi_extension {
            size: (words << 3) as u16,
            tag: PMI_EXTENSION_CHAIN as u8,
            value: walked.end as u8,
        },
        nr_kernel: walked.kernel as u16,
        nr_user: walked.user as u16,
        kernel_link: walked.kernel_link,
        user_link: walked.user_link,
    }
}

/// Fills in `record` behind the sample. Returns the whole record's words, and its flags.
#[inline]
pub(super) fn write(
    record: &mut [u64],
    config: &Config,
    event: &mut Loaded<'_>,
    overflow: &Overflow,
    window: Option<Closed>,
    place: &Place,
    at: &Interrupted<'_>,
) -> (usize, u32) {
    let Some((fixed, rest)) = record.split_at_mut_checked(FIXED_WORDS) else {
        return (SAMPLE_WORDS, 0);
    };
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
    let is_chain = config.has(PMI_CONFIG_CHAINS);
    let first = words.wrapping_add(if is_chain { CHAIN_WORDS } else { 0 });
    let frames = rest.get_mut(first..first.wrapping_add(config.stack_depth as usize));
    // A guest's stack is in memory that only the guest can find.
    if let Some(frames) = frames.filter(|frames| !frames.is_empty() && !place.mode.is_guest()) {
        let walked = stack::walk(at, frames);
        if !is_chain {
            (detail.nr_kernel, detail.nr_user) = (walked.kernel as u8, walked.user as u8);
        } else if let Some(front) = rest.get_mut(words..).and_then(<[u64]>::first_chunk_mut) {
            *front = chain_words(&chain(&walked));
            flags |= PMI_SAMPLE_EXTENDED;
        }
        words = first.wrapping_add(walked.kernel).wrapping_add(walked.user);
        if walked.end == PMI_END_DEPTH {
            flags |= PMI_SAMPLE_TRUNCATED;
        }
    }

    if let Some(end) = fixed.last_chunk_mut() {
        *end = detail_words(&detail);
    }
    (FIXED_WORDS.wrapping_add(words), flags)
}
