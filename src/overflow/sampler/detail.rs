// SPDX-License-Identifier: GPL-2.0

//! What may follow a sample: its window, its companions' counts, its stack and its extensions.

use super::{
    extension::{self, Written},
    period::Overflow,
    place::Place,
    stack,
    window::Closed,
};
use crate::{
    abi::*,
    ring::record::{detail_words, DETAIL_WORDS, SAMPLE_WORDS},
    stream::{
        config::{Config, MAX_EVENTS},
        mode::Mode,
    },
    sys::{guest::Vcpu, interrupted::Interrupted, perf::Loaded},
};

const _: () = assert!(
    SAMPLE_WORDS + DETAIL_WORDS + (MAX_EVENTS - 1) + PMI_MAX_STACK_DEPTH as usize
        <= PMI_MAX_RECORD_SIZE as usize / 8
);

/// What follows each of a stream's samples in the host.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Details {
    None,
    /// A chain by frame pointers, and nothing else.
    Chain,
    Other,
}

impl Details {
    pub(super) fn of(config: &Config) -> Self {
        if has_detail(config) || config.has(PMI_CONFIG_USER_STACKS) {
            Self::Other
        } else if config.has(PMI_CONFIG_CHAINS) {
            Self::Chain
        } else {
            Self::None
        }
    }
}

/// Whether the stream's samples have a `pmi_detail`.
fn has_detail(config: &Config) -> bool {
    let has_old_stacks = config.has(PMI_CONFIG_STACKS) && !config.has(PMI_CONFIG_CHAINS);
    config.window != 0 || config.companions() != 0 || has_old_stacks
}

fn describes_guest(config: &Config, place: &Place) -> bool {
    matches!(place.mode, Mode::GuestUser | Mode::GuestKernel) && config.has(PMI_CONFIG_GUESTS)
}

pub(super) fn are_wanted(config: &Config, place: &Place) -> bool {
    Details::of(config) != Details::None || describes_guest(config, place)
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

/// Fills in `room`, which is behind the sample.
#[inline]
pub(super) fn write(
    room: &mut [u64],
    config: &Config,
    event: &mut Loaded<'_>,
    overflow: &Overflow,
    window: Option<Closed>,
    place: &Place,
    at: &Interrupted<'_>,
) -> Written {
    let detail = has_detail(config)
        .then(|| write_detail(room, config, event, overflow, window, place, at))
        .flatten()
        .unwrap_or_default();
    let room = detail.behind(room);
    let extensions = if describes_guest(config, place) {
        Vcpu::interrupted(at).map(|vcpu| extension::of_guest(room, config, &vcpu))
    } else {
        let has_chain = config.has(PMI_CONFIG_CHAINS) && !place.mode.is_guest();
        has_chain.then(|| extension::of_host(room, config, at))
    };
    detail.plus(extensions.unwrap_or_default())
}

#[inline]
fn write_detail(
    room: &mut [u64],
    config: &Config,
    event: &mut Loaded<'_>,
    overflow: &Overflow,
    window: Option<Closed>,
    place: &Place,
    at: &Interrupted<'_>,
) -> Option<Written> {
    let (front, rest) = room.split_first_chunk_mut()?;
    let mut detail = pmi_detail::default();
    let mut flags = PMI_SAMPLE_DETAIL;

    let counts = rest.get_mut(..config.companions())?;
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

    let words = DETAIL_WORDS + usize::from(detail.nr_counts);
    let mut written = Written { words, flags };
    if config.stack_depth != 0 && !config.has(PMI_CONFIG_CHAINS) && !place.mode.is_guest() {
        let frames = rest.get_mut(detail.nr_counts.into()..)?;
        let walked = stack::walk(at, frames.get_mut(..config.stack_depth as usize)?, true);
        (detail.nr_kernel, detail.nr_user) = (walked.kernel as u8, walked.user as u8);
        written = written.plus(Written::frames(&walked));
    }
    *front = detail_words(&detail);
    Some(written)
}
