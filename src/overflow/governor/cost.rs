// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a CPU's samples cost, in a form that holds at any clock rate.

use crate::ring::record::SAMPLE_WORDS;

/// The kernel's number for a CPU's highest clock rate.
const FULL_SPEED: u64 = 1024;

/// What the probe measured on one CPU, scaled to its highest clock rate.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) struct Speed {
    /// From the interrupt to the return, by the plain path and by the general one.
    plain_ns: u64,
    general_ns: u64,
    pub(crate) cycles_per_second: u64,
}

impl Speed {
    /// For when no CPU could be measured. The guard still keeps the machine alive, and the clock
    /// rate is only a first guess.
    pub(crate) const UNKNOWN: Self = Self {
        plain_ns: 0,
        general_ns: 0,
        cycles_per_second: 1_000_000_000,
    };

    /// The figures were taken at `speed`, out of 1024.
    pub(crate) fn new(plain_ns: u64, general_ns: u64, cycles: Option<u64>, speed: u32) -> Self {
        let speed = u64::from(speed).max(1);
        let cycles = cycles.map(|cycles| cycles.saturating_mul(FULL_SPEED) / speed);
        Self {
            plain_ns: plain_ns.saturating_mul(speed) / FULL_SPEED,
            general_ns: general_ns.saturating_mul(speed) / FULL_SPEED,
            cycles_per_second: cycles.unwrap_or(Self::UNKNOWN.cycles_per_second),
        }
    }

    /// How long `work` takes at `speed`, out of 1024.
    pub(crate) fn ns(&self, work: &Work, speed: u32) -> u64 {
        // A guest's exit and entry come on top of the interrupt. We take them as twice its cost.
        let plain = work.plain.saturating_add(work.exits << 1);
        // The reader must look at each word and save it, which is a fortieth of a plain sample.
        let words = work.records.saturating_mul(SAMPLE_WORDS as u64);
        let plain = plain.saturating_add(words.saturating_add(work.detail_words) / 40);
        let general = work.general.saturating_mul(self.general_ns);
        let at_full_speed = plain.saturating_mul(self.plain_ns).saturating_add(general);
        let now = at_full_speed.saturating_mul(FULL_SPEED) / u64::from(speed).max(1);
        now.saturating_add(work.detail_ns)
    }
}

/// The interrupts that were served, by kind.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) plain: u64,
    pub(crate) general: u64,
    /// Those of the general ones that made a guest exit.
    pub(crate) exits: u64,
    /// Those of both kinds that gave the reader a sample, and the words that followed those.
    pub(crate) records: u64,
    pub(crate) detail_words: u64,
    /// Time spent on stacks and companions, which varies too much to be known in advance.
    pub(crate) detail_ns: u64,
}
