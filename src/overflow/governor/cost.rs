// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a CPU's samples cost, in a form that holds at any clock rate.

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
        // The reader must look at each record and save it. We allow a sixth of a plain sample for
        // that, and a fifth of one more for decoding a record with details.
        let plain = plain.saturating_add(work.records / 6 + work.details / 5);
        let general = work.general.saturating_mul(self.general_ns);
        let at_full_speed = plain.saturating_mul(self.plain_ns).saturating_add(general);
        let now = at_full_speed.saturating_mul(FULL_SPEED) / u64::from(speed).max(1);
        // And it goes through the details once more.
        now.saturating_add(work.detail_ns.saturating_mul(2))
    }
}

/// The interrupts that were served, by kind.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) plain: u64,
    pub(crate) general: u64,
    /// Those of the general ones that made a guest exit.
    pub(crate) exits: u64,
    /// Those of both kinds that gave the reader a sample, and those of them with details.
    pub(crate) records: u64,
    pub(crate) details: u64,
    /// Time spent on stacks and companions, which varies too much to be known in advance.
    pub(crate) detail_ns: u64,
}
