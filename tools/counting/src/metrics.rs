// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ratios that we derive from counts, and the hints that go with them.

use pmi_events::{Spec, CYCLES, INSTRUCTIONS};

/// The numbers of the events that formulas name.
pub(crate) mod code {
    pub const L1I_CACHE_REFILL: u16 = 0x01;
    pub const L1I_TLB_REFILL: u16 = 0x02;
    pub const L1D_CACHE_REFILL: u16 = 0x03;
    pub const L1D_CACHE: u16 = 0x04;
    pub const L1D_TLB_REFILL: u16 = 0x05;
    pub const BR_MIS_PRED: u16 = 0x10;
    pub const BR_PRED: u16 = 0x12;
    pub const L1I_CACHE: u16 = 0x14;
    pub const L2D_CACHE: u16 = 0x16;
    pub const L2D_CACHE_REFILL: u16 = 0x17;
    pub const BR_RETIRED: u16 = 0x21;
    pub const BR_MIS_PRED_RETIRED: u16 = 0x22;
    pub const STALL_FRONTEND: u16 = 0x23;
    pub const STALL_BACKEND: u16 = 0x24;
    pub const L1D_TLB: u16 = 0x25;
    pub const L1I_TLB: u16 = 0x26;
    pub const DTLB_WALK: u16 = 0x34;
    pub const ITLB_WALK: u16 = 0x35;
    pub const LL_CACHE_RD: u16 = 0x36;
    pub const LL_CACHE_MISS_RD: u16 = 0x37;
    pub const OP_RETIRED: u16 = 0x3a;
    pub const OP_SPEC: u16 = 0x3b;
    pub const STALL_SLOT_BACKEND: u16 = 0x3d;
    pub const STALL_SLOT_FRONTEND: u16 = 0x3e;
    pub const STALL_SLOT: u16 = 0x3f;
    pub const CNT_CYCLES: u16 = 0x4004;
    pub const STALL_BACKEND_MEM: u16 = 0x4005;
    pub const STALL_FRONTEND_FLUSH: u16 = 0x8162;
}
use code::*;

/// Above this many cycles an instruction, stalls are worth a look.
pub const HIGH_CPI: f64 = 1.2;
/// Above this share of cycles spent waiting for memory, code is memory-bound.
pub const MEMORY_BOUND: f64 = 0.3;

/// What a metric's value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// The plain quotient.
    Quotient,
    /// A share, from 0 to 1.
    Share,
    /// Events for each thousand instructions.
    PerThousand,
}

/// One event's count over another's.
#[derive(Debug, PartialEq)]
pub struct Metric {
    /// Its name in output and in alarms.
    pub name: &'static str,
    /// What its value means.
    pub unit: Unit,
    pub(crate) choices: &'static [(u16, u16)],
    hint: Option<(f64, &'static str)>,
}

impl Metric {
    /// Finds a metric by its name, in any letter case.
    pub fn by_name(name: &str) -> Option<&'static Metric> {
        METRICS.iter().find(|m| m.name.eq_ignore_ascii_case(name))
    }

    /// The numbers of its numerator and denominator: several, best first, since cores differ.
    pub fn choices(&self) -> &'static [(u16, u16)] {
        self.choices
    }

    /// Its value, given the quotient of its two counts.
    pub fn value(&self, quotient: f64) -> f64 {
        match self.unit {
            Unit::PerThousand => quotient * 1000.0,
            Unit::Quotient | Unit::Share => quotient,
        }
    }

    /// Advice, if `value` is high enough to call for it.
    pub fn hint(&self, value: f64) -> Option<String> {
        let (limit, advice) = self.hint?;
        (value > limit).then(|| format!("{} is above {limit}: {advice}", self.name))
    }
}

const fn metric(name: &'static str, unit: Unit, choices: &'static [(u16, u16)]) -> Metric {
    Metric {
        name,
        unit,
        choices,
        hint: None,
    }
}

const fn hinted(metric: Metric, limit: f64, advice: &'static str) -> Metric {
    Metric {
        hint: Some((limit, advice)),
        ..metric
    }
}

/// Every metric.
#[rustfmt::skip]
pub static METRICS: &[Metric] = {
    use Unit::{PerThousand, Quotient, Share};
    &[
        hinted(
            metric("cpi", Quotient, &[(CYCLES, INSTRUCTIONS)]),
            HIGH_CPI, "look at the stalls with `pmi topdown`",
        ),
        metric("ipc", Quotient, &[(INSTRUCTIONS, CYCLES)]),
        metric("frontend_stall_ratio", Share, &[(STALL_FRONTEND, CYCLES)]),
        metric("backend_stall_ratio", Share, &[(STALL_BACKEND, CYCLES)]),
        hinted(
            metric("memory_stall_ratio", Share, &[(STALL_BACKEND_MEM, CYCLES)]),
            MEMORY_BOUND, "the code is memory-bound; try `pmi record -e stall_backend_mem`",
        ),
        hinted(
            metric("l1d_miss_ratio", Share, &[(L1D_CACHE_REFILL, L1D_CACHE)]),
            0.1, "try `pmi record -e l1d_cache_refill`",
        ),
        metric("l1i_miss_ratio", Share, &[(L1I_CACHE_REFILL, L1I_CACHE)]),
        metric("l2_miss_ratio", Share, &[(L2D_CACHE_REFILL, L2D_CACHE)]),
        metric("llc_miss_ratio", Share, &[(LL_CACHE_MISS_RD, LL_CACHE_RD)]),
        hinted(
            metric("branch_miss_ratio", Share, &[
                (BR_MIS_PRED_RETIRED, BR_RETIRED), (BR_MIS_PRED, BR_PRED), (BR_MIS_PRED, BR_RETIRED),
            ]),
            0.05, "try `pmi record -e br_mis_pred`",
        ),
        metric("dtlb_miss_ratio", Share, &[(L1D_TLB_REFILL, L1D_TLB)]),
        metric("itlb_miss_ratio", Share, &[(L1I_TLB_REFILL, L1I_TLB)]),
        metric("dtlb_walk_ratio", Share, &[(DTLB_WALK, L1D_TLB)]),
        metric("itlb_walk_ratio", Share, &[(ITLB_WALK, L1I_TLB)]),
        metric("l1d_mpki", PerThousand, &[(L1D_CACHE_REFILL, INSTRUCTIONS)]),
        metric("l1i_mpki", PerThousand, &[(L1I_CACHE_REFILL, INSTRUCTIONS)]),
        metric("l2_mpki", PerThousand, &[(L2D_CACHE_REFILL, INSTRUCTIONS)]),
        metric("llc_mpki", PerThousand, &[(LL_CACHE_MISS_RD, INSTRUCTIONS)]),
        metric("branch_mpki", PerThousand, &[
            (BR_MIS_PRED_RETIRED, INSTRUCTIONS), (BR_MIS_PRED, INSTRUCTIONS),
        ]),
        metric("dtlb_mpki", PerThousand, &[(L1D_TLB_REFILL, INSTRUCTIONS)]),
        metric("itlb_mpki", PerThousand, &[(L1I_TLB_REFILL, INSTRUCTIONS)]),
        metric("dtlb_walk_mpki", PerThousand, &[(DTLB_WALK, INSTRUCTIONS)]),
        metric("itlb_walk_mpki", PerThousand, &[(ITLB_WALK, INSTRUCTIONS)]),
    ]
};

/// Two events to count at the same times, as indices into a list: numerator, then denominator.
pub type Pair = (usize, usize);

/// A metric that a list of events can give.
#[derive(Clone, Debug, PartialEq)]
pub struct Derived {
    /// The metric's name, with its events' modifiers: `cpi:u`.
    pub name: String,
    /// Which metric.
    pub metric: &'static Metric,
    /// Its events.
    pub pair: Pair,
}

/// The metrics that `specs` give, once for each set of modifiers, from `usable` events alone.
pub fn derive(specs: &[Spec], usable: impl Fn(&Spec) -> bool) -> Vec<Derived> {
    let mut derived: Vec<Derived> = Vec::new();
    for metric in METRICS {
        for &(above, below) in metric.choices {
            let with = |code| {
                let all = specs.iter().enumerate();
                all.filter(|(_, spec)| spec.code == code && usable(spec))
                    .collect::<Vec<_>>()
            };
            for (numerator, spec) in with(above) {
                let name = format!("{}{}", metric.name, spec.modifiers());
                let partner = with(below).into_iter().find(|(_, s)| s.same_modes(spec));
                let is_new = derived.iter().all(|old| old.name != name);
                if let (Some((denominator, _)), true) = (partner, is_new) {
                    let pair = (numerator, denominator);
                    derived.push(Derived { name, metric, pair });
                }
            }
        }
    }
    derived
}

/// One count over another. A counter that stayed at zero may just not work, so it gives no data.
pub fn quotient(numerator: Option<u64>, denominator: Option<u64>) -> Option<f64> {
    let moved = |count: Option<u64>| count.filter(|&count| count > 0).map(|count| count as f64);
    Some(moved(numerator)? / moved(denominator)?)
}

#[cfg(test)]
mod tests {
    use pmi_events::Catalog;

    use super::*;

    fn derived(list: &str, lacking: u16) -> Vec<(String, Pair)> {
        let specs = Catalog::default().parse(list).unwrap();
        let all = derive(&specs, |spec| spec.code != lacking);
        all.into_iter().map(|d| (d.name, d.pair)).collect()
    }

    #[test]
    fn a_ratio_needs_both_events_in_the_same_modes() {
        let found = derived("cycles:u,cycles:k,instructions:k,instructions:uG", 0);
        assert_eq!(found, [("cpi:k".into(), (1, 2)), ("ipc:k".into(), (2, 1))]);
    }

    #[test]
    fn a_core_without_retired_branches_uses_predicted_ones() {
        let name = || "branch_miss_ratio".to_owned();
        assert_eq!(derived("branch", 0), [(name(), (2, 3))]);
        assert_eq!(derived("branch", BR_RETIRED), [(name(), (0, 1))]);
    }

    #[test]
    fn hints_start_above_their_limits() {
        for (name, limit) in [
            ("CPI", 1.2),
            ("memory_stall_ratio", 0.3),
            ("l1d_miss_ratio", 0.1),
            ("branch_miss_ratio", 0.05),
        ] {
            let metric = Metric::by_name(name).unwrap();
            assert_eq!(metric.hint(limit), None);
            assert!(metric.hint(limit + 0.001).is_some());
        }
    }
}
