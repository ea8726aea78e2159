// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Chooses each period of one event on one CPU.
//!
//! The period is the widest of three: what the user wants, what keeps sampling within its share
//! of the CPU, and what lets the interrupted code advance at all.

use crate::abi::PMI_MAX_PERIOD;

/// Ratios are fixed-point numbers with this many fraction bits.
const FRACTION: u32 = 16;
const ONE: u64 = 1 << FRACTION;
/// The most that one review may widen. Period 1 is tamed in three.
const MAX_GROWTH: u64 = 16 * ONE;
/// This many crowded overflows in a row are a livelock, and not just code that masks interrupts.
const LIVELOCK: u32 = 8;
const NS_PER_SECOND: u64 = 1_000_000_000;

/// What the user asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rate {
    Period(u32),
    Hertz(u32),
}

/// What happened since the last review.
pub(crate) struct Interval {
    pub(crate) ns: u64,
    pub(crate) overflows: u64,
    /// The part of `ns` that went into serving them.
    pub(crate) busy_ns: u64,
    /// False if the target may have been off this CPU for a part of `ns`.
    pub(crate) unbroken: bool,
}

pub(crate) struct Governor {
    period: u32,
    rate: Rate,
    /// The period that meets `rate`.
    wanted: u32,
    /// The period that keeps within `share`.
    affordable: u32,
    /// The period that lets code advance.
    guard: u32,
    /// In percent.
    share: u32,
    /// The random generator's state; zero for no jitter.
    jitter: u32,
    streak: Streak,
}

/// Consecutive crowded overflows.
#[derive(Default)]
struct Streak {
    length: u32,
    last: u64,
    least_skid: u32,
}

/// `period` times `above / below`, with that ratio held to `least..=MAX_GROWTH`.
fn scaled(period: u32, above: u64, below: u64, least: u64) -> u32 {
    // Drop low bits of both rather than high bits of one.
    let excess = FRACTION.saturating_sub(above.leading_zeros());
    let ratio = (above.wrapping_shr(excess) << FRACTION).checked_div(below.wrapping_shr(excess));
    let ratio = ratio.unwrap_or(MAX_GROWTH).min(MAX_GROWTH).max(least);
    bounded(u64::from(period).wrapping_mul(ratio).wrapping_add(ONE / 2) >> FRACTION)
}

fn bounded(period: u64) -> u32 {
    period.clamp(1, PMI_MAX_PERIOD.into()) as u32
}

impl Rate {
    /// The period to start with, for an event that may come `per_second` times a second.
    pub(crate) fn first_period(self, per_second: u32) -> u32 {
        match self {
            Self::Period(period) => period,
            Self::Hertz(hertz) => per_second.checked_div(hertz).unwrap_or(1).max(1),
        }
    }
}

impl Governor {
    /// `share` is in percent. `jitter` is a seed.
    pub(crate) fn new(rate: Rate, first_period: u32, share: u32, jitter: Option<u32>) -> Self {
        Self {
            period: first_period,
            rate,
            wanted: first_period,
            affordable: 0,
            guard: 0,
            share,
            jitter: jitter.map_or(0, |seed| seed | 1),
            streak: Streak::default(),
        }
    }

    /// The period, before jitter.
    #[inline(always)]
    pub(crate) fn period(&self) -> u32 {
        self.period
    }

    pub(crate) fn is_throttling(&self) -> bool {
        self.period > self.wanted
    }

    /// Whether every period until the next review is simply [`Self::period`], as wanted.
    pub(crate) fn is_steady(&self) -> bool {
        self.jitter == 0 && !self.is_throttling()
    }

    pub(crate) fn next_period(&mut self) -> u32 {
        if self.jitter == 0 {
            return self.period;
        }
        // Marsaglia's xorshift. It only has to be unlike any loop.
        self.jitter ^= self.jitter << 13;
        self.jitter ^= self.jitter >> 17;
        self.jitter ^= self.jitter << 5;
        let (period, quarter) = (u64::from(self.period), u64::from(self.period / 4));
        let offset = u64::from(self.jitter).wrapping_mul(quarter << 1 | 1) >> 32;
        bounded(period.wrapping_sub(quarter).wrapping_add(offset))
    }

    pub(crate) fn set_rate(&mut self, rate: Rate) {
        if rate == self.rate {
            return;
        }
        self.rate = rate;
        if let Rate::Period(period) = rate {
            let throttling = self.is_throttling();
            self.wanted = period;
            // What was affordable is known only near the old period.
            if !throttling {
                self.affordable = 0;
            }
            self.settle();
        }
    }

    /// The most skid that an event which counts in the kernel may have, without being crowded.
    ///
    /// Such an event also counts the way into the handler, which is its skid, and the way out,
    /// which is about as long. A period shorter than both leaves nothing for the program. This
    /// needs no estimate of any cost, so it holds when the estimate is wrong.
    pub(crate) fn tolerable_skid(&self) -> u32 {
        self.period / 2
    }

    /// Notes that overflow number `ordinal` had more than the tolerable skid.
    pub(crate) fn crowded(&mut self, ordinal: u64, skid: u32) {
        let streak = &mut self.streak;
        if streak.length == 0 || ordinal != streak.last.wrapping_add(1) {
            (streak.length, streak.least_skid) = (0, skid);
        }
        streak.length = streak.length.wrapping_add(1);
        streak.last = ordinal;
        streak.least_skid = streak.least_skid.min(skid);
        if streak.length >= LIVELOCK {
            streak.length = 0;
            self.guard = bounded(u64::from(streak.least_skid).wrapping_mul(3));
            self.settle();
        }
    }

    pub(crate) fn review(&mut self, last: &Interval) {
        if let Rate::Hertz(hertz) = self.rate {
            let got = last.overflows.saturating_mul(NS_PER_SECOND);
            let due = last.ns.saturating_mul(hertz.into());
            // Time off the CPU looks like a rare event, and must not shorten the period.
            if last.unbroken || got > due {
                self.wanted = scaled(self.period, got, due, ONE / 4);
            }
        }
        if self.share < 100 {
            // The program's time between overflows grows with the period, and ours does not.
            let rest = u64::from(100 - self.share);
            let needed = last.busy_ns.saturating_mul(rest);
            let had = last.ns.saturating_sub(last.busy_ns);
            let had = had.saturating_mul(self.share.into());
            self.affordable = scaled(self.period, needed, had, ONE / 2);
        }
        self.guard = self.guard.saturating_sub(self.guard.div_ceil(16));
        self.settle();
    }

    fn settle(&mut self) {
        self.period = self.wanted.max(self.affordable).max(self.guard);
    }
}
