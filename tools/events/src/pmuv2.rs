// SPDX-License-Identifier: MIT OR Apache-2.0

//! Carries event numbers over from Armv7 cores to PMUv3.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::aliases::names_core;
use crate::{Catalog, Core, Event};

/// How well a PMUv3 event stands in for an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fit {
    /// It counts the same thing.
    Same,
    /// It is the nearest there is, and counts somewhat more or less.
    Nearest,
}

/// An old core's own event: its number, its meaning, and the name of what replaces it.
type OwnEvent = (u16, &'static str, Option<(Fit, &'static str)>);

/// An Armv7 core.
#[derive(Debug)]
pub struct OldCore {
    /// Such as `cortex-a9`.
    pub name: &'static str,
    /// Its events that kept both number and meaning.
    unchanged: &'static [RangeInclusive<u16>],
    own: &'static [OwnEvent],
}

/// What became of one event number.
#[derive(Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The number on the old core.
    pub code: u16,
    /// What it counted there; `None` if that core has no such event.
    pub was: Option<String>,
    /// What to count now; `None` if PMUv3 has nothing like it.
    pub equivalent: Option<(Fit, Event)>,
    /// The different events that the same number now selects.
    pub clashes: Vec<Event>,
}

impl OldCore {
    /// Every core that we can translate from.
    pub fn all() -> &'static [OldCore] {
        OLD_CORES
    }

    /// Finds `cortex-a9`, or just `a9`, in any letter case.
    pub fn by_name(name: &str) -> Option<&'static OldCore> {
        OLD_CORES.iter().find(|core| names_core(name, core.name))
    }

    /// The numbers of all its events, in order.
    pub fn codes(&self) -> Vec<u16> {
        let unchanged = self.unchanged.iter().cloned().flatten();
        let mut codes: Vec<u16> = unchanged.chain(self.own.iter().map(|own| own.0)).collect();
        codes.sort_unstable();
        codes
    }

    /// Says what became of each of `codes`, on any core that we know.
    pub fn translate(&self, codes: &[u16]) -> Vec<Translation> {
        let catalog = Catalog::new(Core::all().iter().map(Core::midr));
        let translate = |&code| self.translate_one(code, &catalog);
        codes.iter().map(translate).collect()
    }

    fn translate_one(&self, code: u16, catalog: &Catalog) -> Translation {
        let (was, equivalent) = if self.unchanged.iter().any(|range| range.contains(&code)) {
            let event = catalog.by_code(code);
            let was = event.map(|event| event.description.to_string());
            (was, event.map(|event| (Fit::Same, event.clone())))
        } else if let Some(&(_, was, now)) = self.own.iter().find(|own| own.0 == code) {
            let find = |(fit, name)| Some((fit, catalog.by_name(name).ok()?.clone()));
            (Some(was.to_owned()), now.and_then(find))
        } else {
            (None, None)
        };
        // Two cores may have two names for one meaning.
        let is_equivalent = |event: &Event| {
            let same = |(_, new): &(Fit, Event)| new.description == event.description;
            equivalent.as_ref().is_some_and(same)
        };
        let clashes = (catalog.events().iter())
            .filter(|event| event.code == code && !is_equivalent(event))
            .cloned()
            .collect();
        Translation {
            code,
            was,
            equivalent,
            clashes,
        }
    }
}

const fn same(name: &'static str) -> Option<(Fit, &'static str)> {
    Some((Fit::Same, name))
}

const fn nearest(name: &'static str) -> Option<(Fit, &'static str)> {
    Some((Fit::Nearest, name))
}

/// Linux's Armv7 driver gives the cycle counter a number of its own.
const CYCLE_COUNTER: OwnEvent = (0xff, "The cycle counter, in Linux", same("CPU_CYCLES"));

#[rustfmt::skip]
static OLD_CORES: &[OldCore] = &[
    OldCore {
        name: "cortex-a7",
        unchanged: &[0x00..=0x19, 0x1d..=0x1d, 0x60..=0x61, 0x86..=0x87],
        own: &[
            (0xc0, "Requests to memory", same("EXT_MEM_REQ")),
            (0xc1, "Uncached requests to memory", same("EXT_MEM_REQ_NC")),
            (0xc2, "Lines that the prefetcher brought in", same("PREFETCH_LINEFILL")),
            (0xc3, "Prefetches that were abandoned", None),
            (0xc4, "Times that streaming writes began to bypass the cache", same("READ_ALLOC_ENTER")),
            (0xc5, "Time in which streaming writes bypass the cache", same("READ_ALLOC")),
            (0xc7, "Pulses on the trace unit's output 0", nearest("TRCEXTOUT0")),
            (0xc8, "Pulses on the trace unit's output 1", nearest("TRCEXTOUT1")),
            (0xc9, "Stores that waited for room in the store buffer", same("STALL_SB_FULL")),
            (0xca, "Lines taken from another core's cache", same("EXT_SNOOP")),
            CYCLE_COUNTER,
        ],
    },
    OldCore {
        name: "cortex-a9",
        unchanged: &[0x00..=0x07, 0x09..=0x0d, 0x0f..=0x12],
        own: &[
            (0x40, "Java bytecodes run in hardware", None),
            (0x41, "Java bytecodes run in software", None),
            (0x42, "Backward branches in Java bytecode", None),
            (0x50, "Refills that no other core could serve", nearest("L1D_CACHE_REFILL_OUTER")),
            (0x51, "Refills that another core served", nearest("L1D_CACHE_REFILL_INNER")),
            (0x60, "Cycles waiting for the instruction cache", nearest("STALL_FRONTEND")),
            (0x61, "Cycles waiting for the data cache", nearest("STALL_BACKEND")),
            (0x62, "Cycles waiting for a page-table walk", None),
            (0x63, "Exclusive stores that succeeded", nearest("STREX_PASS_SPEC")),
            (0x64, "Exclusive stores that failed", nearest("STREX_FAIL_SPEC")),
            (0x65, "Lines pushed out of the data cache", nearest("L1D_CACHE_WB_VICTIM")),
            (0x66, "Cycles in which nothing was issued", same("STALL")),
            (0x67, "Cycles with nothing to issue", same("STALL_FRONTEND")),
            (0x68, "Instructions renamed, wrong paths included", same("INST_SPEC")),
            (0x69, "Lines of data fetched over the bus", nearest("L1D_CACHE_REFILL")),
            (0x6a, "Lines that the prefetcher brought in", nearest("L1D_CACHE_REFILL_HWPRF")),
            (0x6b, "Hits in lines that the prefetcher follows", nearest("L1D_CACHE_HIT_RW_FHWPRF")),
            (0x6e, "Returns that the predictor could handle", nearest("BR_RETURN_SPEC")),
            (0x70, "Instructions in the main integer pipeline", nearest("DP_SPEC")),
            (0x71, "Instructions in the second integer pipeline", nearest("DP_SPEC")),
            (0x72, "Loads and stores, wrong paths included", same("LDST_SPEC")),
            (0x73, "Floating-point instructions, wrong paths included", same("VFP_SPEC")),
            (0x74, "Neon instructions, wrong paths included", same("ASE_SPEC")),
            (0x80, "Cycles waiting for room for a prefetch", None),
            (0x81, "Cycles waiting for a write to memory", nearest("STALL_BACKEND")),
            (0x82, "Cycles waiting for the main TLB, for instructions", nearest("STALL_FRONTEND")),
            (0x83, "Cycles waiting for the main TLB, for data", nearest("STALL_BACKEND")),
            (0x84, "Cycles waiting for the instruction micro-TLB", nearest("STALL_FRONTEND")),
            (0x85, "Cycles waiting for the data micro-TLB", nearest("STALL_BACKEND")),
            (0x86, "Cycles waiting for a DMB barrier", None),
            (0x8a, "Cycles with the integer unit's clock on", None),
            (0x8b, "Cycles with the data engine's clock on", None),
            (0x8c, "Cycles with the Neon unit's clock on", None),
            (0x8d, "Translations brought into the TLB for instructions", nearest("ITLB_WALK")),
            (0x8e, "Translations brought into the TLB for data", nearest("DTLB_WALK")),
            (0x90, "ISB barriers", nearest("ISB_SPEC")),
            (0x91, "DSB barriers", nearest("DSB_SPEC")),
            (0x92, "DMB barriers", same("DMB_SPEC")),
            (0x93, "Interrupts", nearest("EXC_IRQ")),
            (0xa0, "Lines that the preload engine fetched", None),
            (0xa1, "Lines that the preload engine skipped", None),
            (0xa2, "Flushes of the preload engine's queue", None),
            (0xa3, "Requests that the preload engine finished", None),
            (0xa4, "Overflows of the preload engine's queue", None),
            (0xa5, "Requests given to the preload engine", None),
            CYCLE_COUNTER,
        ],
    },
    OldCore {
        name: "cortex-a15",
        unchanged: &[
            0x00..=0x05, 0x08..=0x0b, 0x10..=0x1d, 0x40..=0x43, 0x46..=0x48, 0x4c..=0x4d,
            0x50..=0x53, 0x56..=0x58, 0x60..=0x6a, 0x6c..=0x6e, 0x70..=0x76, 0x78..=0x7a,
            0x7c..=0x7e,
        ],
        own: &[CYCLE_COUNTER],
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_equivalent_exists() {
        for core in OLD_CORES {
            for translation in core.translate(&core.codes()) {
                let own = core.own.iter().find(|own| own.0 == translation.code);
                let expected = own.is_none_or(|own| own.2.is_some());
                assert!(translation.was.is_some(), "{translation:?}");
                assert_eq!(
                    translation.equivalent.is_some(),
                    expected,
                    "{translation:?}"
                );
            }
        }
    }
}
