// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Chooses each period of one event on one CPU.
//!
//! The period is the widest of three: what the user wants, what keeps sampling within its share
//! of the CPU, and what lets the interrupted code advance at all.

pub(crate) mod cost;
pub(crate) mod phase;
pub(crate) mod rate_check;

use crate::{
    abi::*,
    arch::pmu::{follows_instructions, CPU_CYCLES},
    stream::rate::{bounded, Jitter, Rate, NS_PER_SECOND},
};

/// Ratios are fixed-point numbers with this many fraction bits.
const FRACTION: u32 = 16;
const ONE: u64 = 1 << FRACTION;
/// The most that one review may widen. Period 1 is tamed in three.
const MAX_GROWTH: u64 = 16 * ONE;
/// This many crowded overflows in a row are a livelock, and not just code that masks interrupts.
const LIVELOCK: u32 = 8;
/// While a period may be far too short, a review comes after this many overflows at the latest.
const BURST: u64 = 32;
/// And after this many, while reviews are more than a millisecond apart. Above so many overflows a
/// millisecond, that would save nothing.
const CALM_BURST: u64 = 128;
/// So many overflows show an event's rate well enough to move the period all the way.
const EVIDENCE: u64 = 16;
/// A rate in hertz would lock onto a program that a timer drives. So one period in this many is
/// longer by `SHIFT`, whose multiples visit the whole period evenly: it is 1 over the golden ratio
/// squared. Between two shifts the samples stay evenly spaced, which is more precise than random.
const SHIFT_EVERY: u64 = 32;
const SHIFT: u64 = ONE * 382 / 1000;
/// A much shorter loop can divide both the period and the shift. So each shift also moves the period
/// within a range this wide, and no such lock outlasts it. Each move is followed by its mirror image,
/// so that the shifts still add up as they should.
const DETUNING: u64 = ONE / 64;
/// Brief tasks take most shifts to the grave, and leave their parent's loop to lock. So a rate has
/// jitter while a new counter begins more often than once in this many overflows.
const BRIEF: u64 = 16;

/// What happened since the last review.
pub(crate) struct Interval {
    pub(crate) ns: u64,
    pub(crate) overflows: u64,
    /// The part of `ns` that went into serving them.
    pub(crate) busy_ns: u64,
    /// Whether one task, and not the idle one, had the CPU for all of `ns`.
    pub(crate) unbroken: bool,
    /// The sampled events of all streams that are on this CPU now. They divide the share.
    pub(crate) sharers: u32,
}

// The period comes first, beside what else the plain path reads.
#[repr(C)]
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
    jitter: Jitter,
    is_jitter_asked: bool,
    /// The counters that have begun, and [`BRIEF`] for each recent one less the overflows since.
    births: u32,
    turnover: u64,
    /// Whether the last review could not confirm that the period is affordable.
    is_in_doubt: bool,
    /// Whether the last review found little to change.
    is_calm: bool,
    streak: Streak,
    /// The overflows since the last shift, and whether that was after the last review.
    unshifted: u64,
    has_shifted: bool,
    /// The place in [`DETUNING`] as a fraction, and the number of moves so far.
    tuning: u16,
    moves: u32,
}

/// Consecutive crowded overflows.
#[derive(Default)]
struct Streak {
    length: u32,
    last: u64,
    least_skid: u32,
}

/// `above / below`, up to `MAX_GROWTH`.
fn ratio(above: u64, below: u64) -> u64 {
    // Drop low bits of both rather than high bits of one.
    let excess = FRACTION.saturating_sub(above.leading_zeros());
    let ratio = (above.wrapping_shr(excess) << FRACTION).checked_div(below.wrapping_shr(excess));
    ratio.unwrap_or(MAX_GROWTH).min(MAX_GROWTH)
}

fn scaled(period: u32, ratio: u64) -> u32 {
    bounded(u64::from(period).wrapping_mul(ratio).wrapping_add(ONE / 2) >> FRACTION)
}

/// The period with which `event` starts, on a CPU that runs `cycles_per_second`.
pub(crate) fn first_period(event: &pmi_event, rate: Rate, cycles_per_second: u64) -> u32 {
    // Guess low: too short a period is mended within a few dozen samples, and too long a one only
    // by the next audit.
    let is_in_programs = event.flags & (PMI_EVENT_EXCLUDE_USER | PMI_EVENT_EXCLUDE_HOST) == 0;
    rate.period_at(match event.code {
        code if !follows_instructions(code) => 1,
        _ if !is_in_programs => cycles_per_second / 16,
        CPU_CYCLES => cycles_per_second,
        _ => cycles_per_second / 4,
    })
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
            jitter: Jitter::new(jitter),
            is_jitter_asked: jitter.is_some(),
            births: 0,
            turnover: 0,
            is_in_doubt: true,
            is_calm: false,
            streak: Streak::default(),
            unshifted: 0,
            has_shifted: false,
            tuning: 1 << 15,
            moves: 0,
        }
    }

    /// The period, before jitter.
    #[inline(always)]
    pub(crate) fn period(&self) -> u32 {
        self.period
    }

    pub(crate) fn is_throttling(&self) -> bool {
        self.period > scaled(self.wanted, self.detuning())
    }

    /// The ratio of the period that is used to the wanted one.
    fn detuning(&self) -> u64 {
        (ONE - DETUNING / 2).wrapping_add(u64::from(self.tuning).wrapping_mul(DETUNING) >> FRACTION)
    }

    pub(crate) fn has_jitter(&self) -> bool {
        self.jitter.is_on()
    }

    /// Notes that a new counter begins, and returns its first period.
    pub(crate) fn begin(&mut self) -> u32 {
        self.births = self.births.wrapping_add(1);
        self.turnover = self.turnover.wrapping_add(BRIEF).min(8 * BRIEF);
        self.follow_turnover();
        self.jitter.vary_first(self.period)
    }

    fn follow_turnover(&mut self) {
        let is_brisk = matches!(self.rate, Rate::Hertz(_)) && self.turnover > 4 * BRIEF;
        if !self.is_jitter_asked && is_brisk != self.has_jitter() {
            self.jitter = Jitter::new(is_brisk.then_some(self.births));
        }
    }

    /// The least that [`Self::varied_period`] can be until the next review or new counter.
    pub(crate) fn shortest_period(&self) -> u32 {
        let jitter = if self.has_jitter() {
            self.period / 4
        } else {
            0
        };
        self.period.wrapping_sub(jitter)
    }

    /// Whether the next review can wait for longer than a millisecond.
    pub(crate) fn is_calm(&self) -> bool {
        self.is_calm
    }

    /// How many overflows call for a review, however short the time since the last. `is_relaxed`
    /// says that time alone would bring none for more than a millisecond.
    pub(crate) fn burst(&self, is_relaxed: bool) -> Option<u64> {
        if matches!(self.rate, Rate::Hertz(_)) || (self.share < 100 && self.is_in_doubt) {
            return Some(BURST);
        }
        is_relaxed.then_some(CALM_BURST)
    }

    /// The period, with any jitter.
    #[inline(always)]
    pub(crate) fn varied_period(&mut self) -> u32 {
        self.jitter.vary(self.period)
    }

    pub(crate) fn next_period(&mut self) -> u32 {
        if self.unshifted < SHIFT_EVERY {
            return self.varied_period();
        }
        (self.unshifted, self.has_shifted) = (0, true);
        scaled(self.period, ONE + SHIFT)
    }

    /// Takes `period` as the one that meets a rate in hertz.
    pub(crate) fn correct(&mut self, period: u32) {
        self.wanted = period;
        // The event has become rare, so what it cost while it was frequent says nothing.
        if period < self.period / 4 {
            self.affordable = 0;
        }
        self.settle();
    }

    pub(crate) fn set_rate(&mut self, rate: Rate) {
        if rate == self.rate {
            return;
        }
        self.rate = rate;
        self.follow_turnover();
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
        let is_near = match self.rate {
            Rate::Hertz(hertz) => self.follow_rate(hertz, last).abs_diff(ONE) < ONE / 8,
            Rate::Period(_) => true,
        };
        if self.unshifted >= SHIFT_EVERY {
            self.detune();
        }
        self.turnover = self.turnover.saturating_sub(last.overflows);
        self.follow_turnover();
        match self.rate {
            _ if self.share < 100 => self.keep_share(last),
            Rate::Hertz(_) => self.keep_within_reach(last),
            Rate::Period(_) => self.affordable = 0,
        }
        self.guard = self.guard.saturating_sub(self.guard.div_ceil(16));
        self.settle();
        let is_sparse = last.overflows.saturating_mul(1_000_000) / CALM_BURST < last.ns;
        self.is_calm = is_near && is_sparse && self.affordable.max(self.guard) < self.wanted / 2;
    }

    fn detune(&mut self) {
        self.moves = self.moves.wrapping_add(1);
        // The square keeps this out of step with the shifts.
        let random = self
            .moves
            .wrapping_mul(self.moves)
            .wrapping_mul(0x9e37_79b9)
            >> 16;
        self.tuning = match self.moves % 2 {
            0 => !self.tuning,
            _ => random as u16,
        };
    }

    /// Returns how the rate compared with the wanted one.
    fn follow_rate(&mut self, hertz: u32, last: &Interval) -> u64 {
        self.unshifted = self.unshifted.saturating_add(last.overflows);
        // Making up for a shift would undo it.
        let shift =
            u64::from(core::mem::take(&mut self.has_shifted)) * (SHIFT * NS_PER_SECOND / ONE);
        let got = last
            .overflows
            .saturating_mul(NS_PER_SECOND)
            .saturating_add(shift);
        // The same goes for the detuning.
        let tuned = ratio(ONE, self.detuning());
        let due = last.ns.saturating_mul(hertz.into());
        let ratio = (ratio(got, due).wrapping_mul(self.detuning()) >> FRACTION).max(ONE / 4);
        // Time asleep looks like a rare event, and tasks that take turns may overflow in quick
        // succession by chance. So a broken interval counts only if it shows a clear excess.
        if !last.unbroken && (ratio < 2 * ONE || last.overflows < EVIDENCE / 2) {
            return ratio;
        }
        // Move part of the way on little evidence. A period that followed each turn of a program
        // would put the events of one phase into the samples of the next.
        let is_near = (ONE / 4 + 1..4 * ONE).contains(&ratio) && !self.is_throttling();
        let weight = match last.overflows {
            overflows if is_near => overflows.clamp(EVIDENCE / 4, EVIDENCE),
            _ => EVIDENCE,
        };
        let rest = ONE.wrapping_mul(EVIDENCE.wrapping_sub(weight));
        let step = ratio.wrapping_mul(weight).wrapping_add(rest) / EVIDENCE;
        self.wanted = scaled(self.period, step.wrapping_mul(tuned) >> FRACTION);
        ratio
    }

    fn keep_share(&mut self, last: &Interval) {
        // Our part is `share` out of this, so all sharers together keep within the largest share.
        let whole = u64::from(last.sharers.max(1)).wrapping_mul(100);
        // The program's time between overflows grows with the period, and ours does not.
        let rest = whole.wrapping_sub(self.share.into());
        let had = last.ns.saturating_sub(last.busy_ns);
        let ratio = ratio(
            last.busy_ns.saturating_mul(rest),
            had.saturating_mul(self.share.into()),
        );
        // Time asleep makes samples look cheap, so after it the period narrows only slowly.
        let least = if last.unbroken {
            ONE / 2
        } else {
            ONE * 15 / 16
        };
        self.affordable = scaled(self.period, ratio).max(scaled(self.affordable, least));
        self.is_in_doubt = !last.unbroken || ratio > 2 * ONE;
    }

    /// Once samples fill the CPU, a shorter period brings no more of them, and only stalls the program.
    fn keep_within_reach(&mut self, last: &Interval) {
        let full = last.ns.saturating_sub(last.ns / 32);
        self.affordable = scaled(self.period, ratio(last.busy_ns, full));
    }

    fn settle(&mut self) {
        let wanted = scaled(self.wanted, self.detuning());
        self.period = wanted.max(self.affordable).max(self.guard);
    }
}
