// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checks a rate in hertz against the time for which the target has really run.
//!
//! A sampler sees only the wall clock, and only at overflows. It cannot tell a rare event from a
//! target that sleeps, and once an event has become rare it may not be called for minutes. The
//! stream's audit has neither trouble, and corrects the period from outside.

use crate::stream::rate::{bounded, NS_PER_SECOND};

/// No verdict before this many samples were due, or came. Chance then explains a fifth.
const EVIDENCE: u64 = 24;

/// How long a target has run, and by how much that may be wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct Running {
    pub(crate) ns: u64,
    pub(crate) doubt_ns: u64,
}

/// Totals since some start, and the longest period in use.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) running: Running,
    pub(crate) overflows: u64,
    pub(crate) events: u64,
    pub(crate) period: u32,
}

pub(crate) struct Correction {
    pub(crate) period: u32,
    /// Whether the running periods are too long to wait for.
    pub(crate) is_urgent: bool,
}

/// The reading at the last verdict.
pub(crate) struct RateCheck(Reading);

impl RateCheck {
    pub(crate) fn new(now: Reading) -> Self {
        Self(now)
    }

    /// `guess` is the period to go back to when the target hardly runs, if that is the longer.
    pub(crate) fn review(&mut self, hertz: u32, guess: u32, now: Reading) -> Option<Correction> {
        let ns = now.running.ns.saturating_sub(self.0.running.ns);
        let doubt_ns = now.running.doubt_ns.wrapping_sub(self.0.running.doubt_ns);
        let due = |ns: u64| ns.saturating_mul(hertz.into()) / NS_PER_SECOND;
        let (least, most) = (
            due(ns.saturating_sub(doubt_ns)),
            due(ns.saturating_add(doubt_ns)),
        );
        let got = now.overflows.wrapping_sub(self.0.overflows);
        // Without an overflow, all we know is that there were fewer events than a period.
        let events = match got {
            0 => now.period.into(),
            _ => now.events.wrapping_sub(self.0.events),
        };

        let period = if ns / 2 < doubt_ns && now.period < guess / 4 * 3 {
            Some(guess)
        } else if most.max(got) < EVIDENCE {
            return None;
        } else if got > most + most / 4 && doubt_ns == 0 {
            // Only on sure evidence: a program in step with the tick can seem not to run at all.
            Some(bounded(events / most.max(1)))
        } else if got < least - least / 4 && least >= EVIDENCE / 2 {
            Some(bounded(events / due(ns)))
        } else {
            None
        };
        self.0 = now;
        period.map(|period| Correction {
            period,
            is_urgent: period < now.period / 4,
        })
    }
}
