// SPDX-License-Identifier: MIT OR Apache-2.0

//! What one CPU did in an interval, and what follows for its clock.

use serde::Serialize;

use crate::metrics::{code, quotient};

/// The events of group 0, in its order. A PMU has them under the same numbers.
pub const EVENTS: [u16; 4] = [
    pmi_events::CYCLES,
    code::CNT_CYCLES,
    pmi_events::INSTRUCTIONS,
    code::STALL_BACKEND_MEM,
];

/// What one CPU did in an interval. `None` means no data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// The counts of [`EVENTS`].
    pub counts: [Option<u64>; 4],
    /// The rate of the constant cycles, in hertz.
    pub timer_frequency: Option<u32>,
    /// For how many seconds the CPU was not idle. It stands in for missing constant cycles.
    pub busy: Option<f64>,
}

/// What to do with a CPU's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Advice {
    /// The CPU is struggling.
    Raise,
    /// Neither.
    Hold,
    /// The CPU has an easy time.
    Lower,
}

impl Activity {
    /// Cycles for each instruction.
    pub fn cpi(&self) -> Option<f64> {
        quotient(self.counts[0], self.counts[2])
    }

    /// The share of cycles spent waiting for memory.
    pub fn memory_stall_ratio(&self) -> Option<f64> {
        quotient(self.counts[3], self.counts[0])
    }

    /// The clock that the CPU really had while it ran, in hertz.
    pub fn frequency(&self) -> Option<f64> {
        let estimate = || Some(self.counts[0].filter(|&n| n > 0)? as f64 / self.busy?);
        self.measured_frequency().or_else(estimate)
    }

    /// [`Activity::frequency`], if it comes from the constant cycles.
    pub fn measured_frequency(&self) -> Option<f64> {
        let timer = self.timer_frequency.filter(|&hertz| hertz > 0)?;
        Some(quotient(self.counts[0], self.counts[1])? * f64::from(timer))
    }

    /// Advice on the clock. Without the stall ratio, it is never to lower it.
    pub fn advice(&self) -> Option<Advice> {
        let (cpi, stalls) = (self.cpi()?, self.memory_stall_ratio());
        Some(if cpi > 1.5 || stalls.is_some_and(|ratio| ratio > 0.4) {
            Advice::Raise
        } else if cpi < 0.8 && stalls.is_some_and(|ratio| ratio < 0.1) {
            Advice::Lower
        } else {
            Advice::Hold
        })
    }

    /// Instructions over cycles × volts² × gigahertz. Higher is better; it has no unit.
    pub fn energy_index(&self, volts: f64) -> Option<f64> {
        Some(1e9 / (self.cpi()? * volts * volts * self.frequency()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(cycles: u64, instructions: u64, stalls: u64) -> Activity {
        Activity {
            counts: [cycles, 25, instructions, stalls].map(Some),
            timer_frequency: Some(50_000_000),
            busy: None,
        }
    }

    #[test]
    fn metrics_follow_their_formulas() {
        let activity = of(1000, 500, 250);
        assert_eq!(activity.cpi(), Some(2.0));
        assert_eq!(activity.memory_stall_ratio(), Some(0.25));
        assert_eq!(activity.frequency(), Some(2e9));
        assert_eq!(activity.energy_index(0.5), Some(1.0));
    }

    #[test]
    fn advice_changes_just_past_each_limit() {
        for (cycles, stalls, advice) in [
            (1501, 1, Advice::Raise),
            (1500, 1, Advice::Hold),
            (1000, 401, Advice::Raise),
            (1000, 400, Advice::Hold),
            (800, 1, Advice::Hold),
            (799, 1, Advice::Lower),
            (500, 49, Advice::Lower),
            (500, 50, Advice::Hold),
            (500, 0, Advice::Hold),
        ] {
            assert_eq!(
                of(cycles, 1000, stalls).advice(),
                Some(advice),
                "{cycles} {stalls}"
            );
        }
        assert_eq!(of(1000, 0, 1).advice(), None);
    }
}
