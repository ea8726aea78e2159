// SPDX-License-Identifier: MIT OR Apache-2.0

//! The drill-down: from CPI, to where the cycles go, to the event that is worth sampling.

use pmi_events::{CYCLES, INSTRUCTIONS};
use serde::Serialize;

use crate::metrics::code::*;
use crate::metrics::Metric;

/// Below this share of the cycles or slots, no part is worth chasing.
const NOTABLE_SHARE: f64 = 0.1;
/// Below this many cycles for each thousand instructions, no cause is.
const NOTABLE_COST: f64 = 20.0;

/// Where cycles or issue slots go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Waiting for instructions.
    FrontendBound,
    /// Waiting for data or execution units.
    BackendBound,
    /// Work on a wrong path.
    BadSpeculation,
    /// Useful work.
    Retiring,
}

/// A miss rate, the part that it explains, and a typical penalty in cycles.
/// The penalties only rank one rate against another, and are never shown as measurements.
const CAUSES: &[(&str, Part, f64)] = &[
    ("l1i_mpki", Part::FrontendBound, 10.0),
    ("itlb_mpki", Part::FrontendBound, 5.0),
    ("itlb_walk_mpki", Part::FrontendBound, 40.0),
    ("branch_mpki", Part::BadSpeculation, 12.0),
    ("l1d_mpki", Part::BackendBound, 10.0),
    ("l2_mpki", Part::BackendBound, 40.0),
    ("llc_mpki", Part::BackendBound, 150.0),
    ("dtlb_mpki", Part::BackendBound, 5.0),
    ("dtlb_walk_mpki", Part::BackendBound, 40.0),
];

/// How a core's slot events book the slots lost to a wrong prediction.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Recovery {
    /// We do not know, and correct nothing.
    Unknown,
    /// As this many cycles of each end's stalls, for each BR_MIS_PRED.
    Cycles { frontend: f64, backend: f64 },
    /// As front-end stalls, which STALL_FRONTEND_FLUSH counts.
    Flushes,
}

/// What the four-way split must know about a core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pipeline {
    width: f64,
    recovery: Recovery,
    /// Slots that an erratum adds to STALL_SLOT and STALL_SLOT_FRONTEND in every cycle.
    surplus: f64,
}

impl Pipeline {
    /// From MIDR_EL1 and PMMIR_EL1.SLOTS. A core that we do not know and that states no width
    /// gets no guess.
    pub fn of(midr: Option<u64>, slots: Option<u32>) -> Option<Pipeline> {
        let midr = midr.unwrap_or(0);
        let (implementer, part) = ((midr >> 24) & 0xff, (midr >> 4) & 0xfff);
        let revision = ((midr >> 20) & 0xf, midr & 0xf);
        let cycles = |frontend, backend| Recovery::Cycles { frontend, backend };
        let (width, recovery, surplus) = match (implementer, part) {
            (0x41, 0xd49) if revision < (0, 3) => (5, cycles(1.0, 3.0), 1.0), // early Neoverse N2
            (0x41, 0xd49) => (5, cycles(1.0, 3.0), 0.0),                      // N2
            (0x41, 0xd8e) => (5, Recovery::Flushes, 0.0),                     // N3
            (0x41, 0xd40) => (8, cycles(4.0, 0.0), 0.0),                      // V1
            (0x41, 0xd4f) => (8, cycles(1.0, 3.0), 0.0),                      // V2
            (0x41, 0xd83 | 0xd84) => (10, Recovery::Flushes, 0.0),            // V3AE and V3
            _ => (slots.filter(|&slots| slots > 0)?, Recovery::Unknown, 0.0),
        };
        Some(Pipeline {
            width: width.into(),
            recovery,
            surplus,
        })
    }

    fn split(&self, rate: &impl Fn(u16, u16) -> Option<f64>) -> Option<Vec<(Part, f64)>> {
        let per_cycle = |code| rate(code, CYCLES);
        let (in_frontend, in_backend) = match self.recovery {
            Recovery::Unknown => (0.0, 0.0),
            Recovery::Flushes => (per_cycle(STALL_FRONTEND_FLUSH).unwrap_or(0.0), 0.0),
            Recovery::Cycles { frontend, backend } => {
                let misses = per_cycle(BR_MIS_PRED).unwrap_or(0.0);
                (frontend * misses, backend * misses)
            }
        };
        let frontend = (per_cycle(STALL_SLOT_FRONTEND)? - self.surplus) / self.width;
        let backend = per_cycle(STALL_SLOT_BACKEND)? / self.width;
        let used = 1.0 - (per_cycle(STALL_SLOT)? - self.surplus) / self.width;
        let kept = rate(OP_RETIRED, OP_SPEC)?;
        let wasted = (1.0 - kept) * used + in_frontend + in_backend;
        Some(vec![
            (Part::FrontendBound, frontend - in_frontend),
            (Part::BackendBound, backend - in_backend),
            (Part::BadSpeculation, wasted),
            (Part::Retiring, kept * used),
        ])
    }
}

fn causes() -> impl Iterator<Item = (&'static Metric, Part, f64)> {
    let find = |&(name, part, penalty)| Some((Metric::by_name(name)?, part, penalty));
    CAUSES.iter().filter_map(find)
}

/// The numerators and denominators that [`analyse`] will ask for on these cores.
pub fn ratios(pipelines: &[Pipeline]) -> Vec<(u16, u16)> {
    let mut per_cycle = vec![STALL_FRONTEND, STALL_BACKEND];
    let mut ratios = vec![(CYCLES, INSTRUCTIONS)];
    for pipeline in pipelines {
        per_cycle.extend([STALL_SLOT_FRONTEND, STALL_SLOT_BACKEND, STALL_SLOT]);
        per_cycle.extend(match pipeline.recovery {
            Recovery::Unknown => None,
            Recovery::Cycles { .. } => Some(BR_MIS_PRED),
            Recovery::Flushes => Some(STALL_FRONTEND_FLUSH),
        });
        ratios.push((OP_RETIRED, OP_SPEC));
    }
    ratios.extend(per_cycle.into_iter().map(|code| (code, CYCLES)));
    ratios.extend(causes().flat_map(|(metric, ..)| metric.choices));
    ratios
}

/// One cluster's drill-down. `None` means no data.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Analysis {
    /// Cycles for each instruction.
    pub cpi: Option<f64>,
    /// Whether `parts` are four shares of issue slots, and not two shares of cycles.
    pub by_slots: bool,
    /// Each part's share. Multiplexing can take one a little outside 0 to 1.
    pub parts: Vec<(Part, Option<f64>)>,
    /// The largest part that is not useful work, if it is worth chasing.
    pub largest: Option<Part>,
    /// The rates behind it; all of them when there is none.
    pub rates: Vec<(&'static Metric, Option<f64>)>,
    /// The event to sample next.
    pub next: u16,
}

/// Drills down. `rate` gives one event's count over another's, or `None` if either stayed at zero.
pub fn analyse(pipeline: Option<Pipeline>, rate: impl Fn(u16, u16) -> Option<f64>) -> Analysis {
    let slots = pipeline.and_then(|pipeline| pipeline.split(&rate));
    let parts: Vec<(Part, Option<f64>)> = match &slots {
        Some(parts) => parts.iter().map(|&(p, share)| (p, Some(share))).collect(),
        None => vec![
            (Part::FrontendBound, rate(STALL_FRONTEND, CYCLES)),
            (Part::BackendBound, rate(STALL_BACKEND, CYCLES)),
        ],
    };
    let largest = (parts.iter())
        .filter_map(|&(part, share)| Some((part, share?)))
        .filter(|&(part, share)| part != Part::Retiring && share >= NOTABLE_SHARE)
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(part, _)| part);

    // Wrong predictions also starve the front end.
    let explains = |part| match largest {
        Some(Part::FrontendBound) => part != Part::BackendBound,
        Some(largest) => part == largest,
        None => true,
    };
    let mut rates = Vec::new();
    let mut costliest = (NOTABLE_COST, None);
    for (metric, _, penalty) in causes().filter(|cause| explains(cause.1)) {
        let measure = |&(event, per)| Some((event, metric.value(rate(event, per)?)));
        let measured = metric.choices.iter().find_map(measure);
        rates.push((metric, measured.map(|(_, value)| value)));
        if let Some((event, value)) = measured.filter(|m| m.1 * penalty > costliest.0) {
            costliest = (value * penalty, Some(event));
        }
    }

    let has_split = parts.iter().any(|part| part.1.is_some());
    let next = match (largest, costliest.1) {
        (None, _) if has_split => CYCLES,
        (_, Some(event)) => event,
        (Some(Part::FrontendBound), None) => STALL_FRONTEND,
        (Some(Part::BackendBound), None) => STALL_BACKEND,
        (_, None) => CYCLES,
    };
    Analysis {
        cpi: rate(CYCLES, INSTRUCTIONS),
        by_slots: slots.is_some(),
        parts,
        largest,
        rates,
        next,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_that_is_asked_for_was_planned() {
        assert_eq!(causes().count(), CAUSES.len());
        for midr in [0x410f_d490, 0x410f_d8e0, 0x410f_d400, 0x610f_0220] {
            let pipeline = Pipeline::of(Some(midr), Some(4)).unwrap();
            let planned = ratios(&[pipeline]);
            for answer in [None, Some(0.01), Some(2.0)] {
                analyse(Some(pipeline), |event, per| {
                    assert!(planned.contains(&(event, per)), "{event:#x} / {per:#x}");
                    answer
                });
            }
        }
    }
}
