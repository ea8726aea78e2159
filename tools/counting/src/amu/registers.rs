// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes the AMU registers that the module reads.

use pmi_client::abi::{pmi_amu_cpu, PMI_AMU_GROUP0_COUNTERS};
use serde::Serialize;

use super::activity::Activity;

/// One CPU's AMU, from its ID field, AMCR and AMCGCR.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unit {
    /// Such as `v1p1`.
    pub version: String,
    /// AMCR.HDBG: counters stop while a debugger has halted the core.
    pub hdbg: bool,
    /// AMCR.CG1RZ: group 1 reads as zero.
    pub cg1rz: bool,
    /// AMCGCR.CG0NC: the number of architected counters.
    pub cg0nc: u8,
    /// AMCGCR.CG1NC: the number of auxiliary counters.
    pub cg1nc: u8,
}

impl Unit {
    /// `None` for a CPU without an AMU.
    pub fn of(cpu: &pmi_amu_cpu) -> Option<Unit> {
        Some(Unit {
            version: match cpu.version {
                0 => return None,
                1 => "v1".into(),
                2 => "v1p1".into(),
                later => format!("later than v1p1 ({later})"),
            },
            hdbg: cpu.amcr & (1 << 10) != 0,
            cg1rz: cpu.version >= 2 && cpu.amcr & (1 << 17) != 0,
            cg0nc: cpu.amcgcr as u8,
            cg1nc: (cpu.amcgcr >> 8) as u8,
        })
    }
}

/// Whether a counter can be believed, and why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)] // `explanation` documents them.
pub enum State {
    Counting,
    Broken,
    Hidden,
    Disabled,
    Zero,
    Frozen,
    Reset,
}

impl State {
    /// Why there is no count.
    pub fn explanation(self) -> Option<&'static str> {
        Some(match self {
            State::Counting => return None,
            State::Broken => "counts wrongly on this revision of the core, and is not read",
            State::Hidden => "is hidden: the firmware set AMCR.CG1RZ, so group 1 reads as zero",
            State::Disabled => "is not enabled; only the firmware can enable it",
            State::Zero => "has never counted: the firmware hides it, or its event never happens",
            State::Frozen => "is frozen: it is enabled, but did not move",
            State::Reset => "went backwards: the firmware lost it while the core was off",
        })
    }
}

/// One counter over an interval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counter {
    /// 0 for the architected counters, 1 for the auxiliary ones.
    pub group: u32,
    /// Its number in the group.
    pub index: u32,
    /// The event that it counts.
    pub code: u16,
    /// How far it moved, if it is counting.
    pub value: Option<u64>,
    /// Whether it is.
    pub state: State,
}

/// Every counter that a CPU has, between two of its readings.
pub fn counters(earlier: &pmi_amu_cpu, later: &pmi_amu_cpu) -> Vec<Counter> {
    let is_hidden = Unit::of(later).is_some_and(|unit| unit.cg1rz);
    let slots = (0..later.counts.len()).filter(|slot| later.present & (1 << slot) != 0);
    let counter = |slot: usize| {
        let (before, after) = (earlier.counts[slot], later.counts[slot]);
        let auxiliary = (slot as u32).checked_sub(PMI_AMU_GROUP0_COUNTERS);
        let moved = after.wrapping_sub(before);
        let state = match () {
            _ if later.broken & (1 << slot) != 0 => State::Broken,
            _ if auxiliary.is_some() && is_hidden => State::Hidden,
            _ if later.enabled & (1 << slot) == 0 => State::Disabled,
            _ if (moved as i64) < 0 => State::Reset,
            _ if moved > 0 => State::Counting,
            _ if after == 0 => State::Zero,
            _ => State::Frozen,
        };
        Counter {
            group: auxiliary.is_some().into(),
            index: auxiliary.unwrap_or(slot as u32),
            code: later.events[slot],
            value: (state == State::Counting).then_some(moved),
            state,
        }
    };
    slots.map(counter).collect()
}

/// What a CPU's `counters` say that it did.
pub fn activity(counters: &[Counter], timer_frequency: u32) -> Activity {
    let value = |index| {
        counters
            .iter()
            .find(|c| (c.group, c.index) == (0, index))?
            .value
    };
    Activity {
        counts: [0, 1, 2, 3].map(value),
        timer_frequency: Some(timer_frequency),
        busy: None,
    }
}

/// The nanoseconds between the first CPU's reading and the last one's.
pub fn skew(cpus: &[pmi_amu_cpu]) -> u64 {
    let times = || cpus.iter().map(|cpu| cpu.time);
    times().max().unwrap_or(0) - times().min().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(amcr: u64, counts: [u64; 8]) -> pmi_amu_cpu {
        let mut cpu = pmi_amu_cpu {
            version: 2,
            amcr,
            amcgcr: 0x0504,
            present: 0b1011_1111,
            enabled: 0b1011_1011,
            broken: 0b0010,
            ..Default::default()
        };
        cpu.counts[..8].copy_from_slice(&counts);
        cpu
    }

    #[test]
    fn each_silent_counter_is_explained() {
        use State::*;
        let earlier = reading(0, [u64::MAX - 4, 0, 7, 0, 9, 9, 0, 1]);
        let mut later = reading(0, [5, 0, 7, 0, 9, 8, 0, 4]);
        let states = |later: &_| {
            counters(&earlier, later)
                .iter()
                .map(|c| c.state)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            states(&later),
            [Counting, Broken, Disabled, Zero, Frozen, Reset, Counting]
        );

        let all = counters(&earlier, &later);
        assert_eq!((all[6].group, all[6].index, all[6].value), (1, 3, Some(3)));
        assert_eq!(activity(&all, 1).counts, [Some(10), None, None, None]);

        later.amcr = 1 << 17;
        assert_eq!(states(&later)[3..], [Zero, Hidden, Hidden, Hidden]);
    }

    #[test]
    fn control_registers_are_decoded() {
        let unit = Unit::of(&reading((1 << 17) | (1 << 10), [0; 8])).unwrap();
        assert_eq!(
            (&*unit.version, unit.hdbg, unit.cg1rz),
            ("v1p1", true, true)
        );
        assert_eq!((unit.cg0nc, unit.cg1nc), (4, 5));
        assert_eq!(Unit::of(&pmi_amu_cpu::default()), None);
    }
}
