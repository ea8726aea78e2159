// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a CPU's samples cost, in a form that holds at any clock rate.

use crate::ring::record::SAMPLE_WORDS;

/// The kernel's number for a CPU's highest clock rate.
const FULL_SPEED: u64 = 1024;
/// The reader looks at so many words, and saves them, in the time of one rich sample.
const READER_WORDS: u64 = 52;

/// The time from an interrupt to its return, by each way through the sampler.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) struct Costs {
    lean_ns: u64,
    rich_ns: u64,
    general_ns: u64,
    /// What an interrupt costs more if it comes from a program.
    user_ns: u64,
}

impl Costs {
    /// The probe can only interrupt the kernel, and KPTI and the BHB mitigation apply to programs.
    /// They are charged a quarter of what the general path adds to a rich sample. In emulated
    /// instructions that is 135, and they take 100 to 150.
    pub(crate) fn new(lean_ns: u64, rich_ns: u64, general_ns: u64, is_mitigated: bool) -> Self {
        let mitigations_ns = general_ns.saturating_sub(rich_ns) / 4;
        Self {
            lean_ns,
            rich_ns,
            general_ns,
            user_ns: if is_mitigated { mitigations_ns } else { 0 },
        }
    }
}

/// What the probe measured on one CPU, scaled to its highest clock rate.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) struct Speed {
    costs: Costs,
    pub(crate) cycles_per_second: u64,
}

impl Speed {
    /// For when no CPU could be measured. The guard still keeps the machine alive, and the clock
    /// rate is only a first guess.
    pub(crate) const UNKNOWN: Self = Self {
        costs: Costs {
            lean_ns: 0,
            rich_ns: 0,
            general_ns: 0,
            user_ns: 0,
        },
        cycles_per_second: 1_000_000_000,
    };

    /// The figures were taken at `speed`, out of 1024.
    pub(crate) fn new(costs: Costs, cycles: Option<u64>, speed: u32) -> Self {
        let speed = u64::from(speed).max(1);
        let cycles = cycles.map(|cycles| cycles.saturating_mul(FULL_SPEED) / speed);
        let scaled = |ns: u64| ns.saturating_mul(speed) / FULL_SPEED;
        Self {
            costs: Costs {
                lean_ns: scaled(costs.lean_ns),
                rich_ns: scaled(costs.rich_ns),
                general_ns: scaled(costs.general_ns),
                user_ns: scaled(costs.user_ns),
            },
            cycles_per_second: cycles.unwrap_or(Self::UNKNOWN.cycles_per_second),
        }
    }

    /// How long `work` and its review take at `speed`, out of 1024. If its event `counts_user`, all
    /// of it is taken to come from programs.
    pub(crate) fn ns(&self, work: &Work, counts_user: bool, speed: u32) -> u64 {
        let costs = &self.costs;
        // A guest's exit and entry come on top of the interrupt. We take them as twice its cost.
        let rich = work.rich.saturating_add(work.exits << 1);
        let words = work.records.saturating_mul(SAMPLE_WORDS as u64);
        let rich = rich.saturating_add(words.saturating_add(work.detail_words) / READER_WORDS);
        let from_user = work.plain.saturating_add(work.general);
        // The probe times no review, which is about as long as the general path's own part.
        let review_ns = costs.general_ns.saturating_sub(costs.rich_ns);
        let parts = [
            (work.plain.saturating_sub(work.rich), costs.lean_ns),
            (rich, costs.rich_ns),
            (1, review_ns),
            (work.general, costs.general_ns),
            (if counts_user { from_user } else { 0 }, costs.user_ns),
        ];
        let add =
            |sum: u64, &(count, ns): &(u64, u64)| sum.saturating_add(count.saturating_mul(ns));
        let at_full_speed = parts.iter().fold(0, add);
        let now = at_full_speed.saturating_mul(FULL_SPEED) / u64::from(speed).max(1);
        now.saturating_add(work.detail_ns)
    }
}

/// The interrupts that were served, by kind.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) plain: u64,
    /// Those of the plain ones that were not lean.
    pub(crate) rich: u64,
    pub(crate) general: u64,
    /// Those of the general ones that made a guest exit.
    pub(crate) exits: u64,
    /// Those of both kinds that gave the reader a sample, and the words that followed those.
    pub(crate) records: u64,
    pub(crate) detail_words: u64,
    /// Time spent on stacks and companions, which varies too much to be known in advance.
    pub(crate) detail_ns: u64,
}
