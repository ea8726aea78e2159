// SPDX-License-Identifier: MIT OR Apache-2.0

//! The accounts of a recording: as the device gave them, or as its records imply.

use std::collections::BTreeMap;

use pmi_client::abi::pmi_stats;
use pmi_client::Record;
use serde::{Deserialize, Serialize};

use crate::Metadata;

/// What became of the overflows: `overflows == samples + lost + filtered`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Overflows that the handler saw.
    pub overflows: u64,
    /// Those that became samples.
    pub samples: u64,
    /// Those that found their ring full.
    pub lost: u64,
    /// Those that were not wanted, or opened a window.
    pub filtered: u64,
    /// Those whose period the governor had widened.
    pub throttled: u64,
    /// Those that our handler served, and not arm-pmu's. Records do not tell.
    pub direct: Option<u64>,
}

impl Counts {
    /// The accounts of two sources, or two files, together.
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            overflows: self.overflows.saturating_add(other.overflows),
            samples: self.samples.saturating_add(other.samples),
            lost: self.lost.saturating_add(other.lost),
            filtered: self.filtered.saturating_add(other.filtered),
            throttled: self.throttled.saturating_add(other.throttled),
            direct: sum_of_known(self.direct, other.direct),
        }
    }

    /// What was added after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            overflows: self.overflows.saturating_sub(earlier.overflows),
            samples: self.samples.saturating_sub(earlier.samples),
            lost: self.lost.saturating_sub(earlier.lost),
            filtered: self.filtered.saturating_sub(earlier.filtered),
            throttled: self.throttled.saturating_sub(earlier.throttled),
            direct: self
                .direct
                .zip(earlier.direct)
                .map(|(now, then)| now.saturating_sub(then)),
        }
    }
}

fn sum_of_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.saturating_add(b))
}

impl From<&pmi_stats> for Counts {
    fn from(stats: &pmi_stats) -> Self {
        let &pmi_stats {
            overflows,
            samples,
            lost,
            filtered,
            throttled,
            direct,
            ..
        } = stats;
        Self {
            overflows,
            samples,
            lost,
            filtered,
            throttled,
            direct: Some(direct),
        }
    }
}

/// The times that SPE dropped samples. It does not say how many, so each counts as one that was lost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    /// It picked an operation while the last one was still in flight.
    pub collisions: u64,
    /// Its buffer was full.
    pub truncations: u64,
}

impl Gaps {
    /// Of both kinds.
    pub fn total(&self) -> u64 {
        self.collisions.saturating_add(self.truncations)
    }

    /// What was added after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            collisions: self.collisions.saturating_sub(earlier.collisions),
            truncations: self.truncations.saturating_sub(earlier.truncations),
        }
    }

    /// A warning for each kind that happened.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        let kinds = [
            (self.collisions, "two picks collided; lengthen the period"),
            (self.truncations, "its buffer was full; raise --ring-size"),
        ];
        let happened = kinds.into_iter().filter(|kind| kind.0 > 0);
        happened.map(|(count, why)| {
            format!("{count} times, SPE dropped one sample or more because {why}")
        })
    }

    fn is_empty(&self) -> bool {
        self.total() == 0
    }
}

/// The last thing in a complete recording.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The accounts of all CPUs together.
    #[serde(flatten)]
    pub counts: Counts,
    /// `PMI_WARN_*` bits, which `pmi_client::describe_warnings` explains.
    pub warnings: u32,
    /// Sideband records that perf dropped. Some samples may then lack names.
    pub sideband_lost: Option<u64>,
    /// With SPE. They are among the losses.
    #[serde(skip_serializing_if = "Gaps::is_empty")]
    pub gaps: Gaps,
    /// When sampling stopped.
    pub end_time: Option<u64>,
}

impl Totals {
    /// The totals of two sources, or two files, together.
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            counts: self.counts.plus(&other.counts),
            warnings: self.warnings | other.warnings,
            sideband_lost: self
                .sideband_lost
                .into_iter()
                .chain(other.sideband_lost)
                .reduce(u64::saturating_add),
            gaps: Gaps {
                collisions: self.gaps.collisions.saturating_add(other.gaps.collisions),
                truncations: self.gaps.truncations.saturating_add(other.gaps.truncations),
            },
            end_time: self.end_time.max(other.end_time),
        }
    }
}

impl From<&pmi_stats> for Totals {
    fn from(stats: &pmi_stats) -> Self {
        Self {
            counts: stats.into(),
            warnings: stats.warnings,
            ..Self::default()
        }
    }
}

/// Works out [`Counts`] from records, for a recording that stops short of its totals.
///
/// Each overflow advances its CPU's `sequence`, so a gap that no loss explains was filtered.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    counts: Counts,
    /// By CPU.
    sequences: Vec<u32>,
    /// The first event whose samples have no sequence numbers.
    unnumbered: Option<usize>,
}

impl Tally {
    /// Starts at the beginning of the file that `metadata` describes.
    pub fn new(metadata: &Metadata) -> Self {
        Self {
            unnumbered: metadata.events.iter().position(|event| event.through_perf),
            ..Self::starting_at(&metadata.sequences)
        }
    }

    #[inline]
    fn is_numbered(&self, event: usize) -> bool {
        self.unnumbered.is_none_or(|first| event < first)
    }

    /// Starts from each CPU's sequence number; one that is left out starts from 0.
    pub fn starting_at(sequences: &BTreeMap<u32, u32>) -> Self {
        let mut tally = Self::default();
        for (&cpu, &sequence) in sequences {
            *tally.sequence(cpu as u16) = sequence;
        }
        tally
    }

    #[inline]
    fn sequence(&mut self, cpu: u16) -> &mut u32 {
        let cpu = usize::from(cpu);
        if cpu >= self.sequences.len() {
            self.sequences.resize(cpu + 1, 0);
        }
        &mut self.sequences[cpu]
    }

    /// Accounts for the next record.
    #[inline]
    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => {
                if self.is_numbered(sample.event) {
                    let last = std::mem::replace(self.sequence(sample.cpu as u16), sample.sequence);
                    let gap = sample.sequence.wrapping_sub(last).wrapping_sub(1) as i32;
                    self.counts.filtered += gap.max(0) as u64;
                }
                self.counts.samples += 1;
                self.counts.throttled += u64::from(sample.throttled());
            }
            Record::Lost(lost) => {
                if self.is_numbered(lost.header.event.into()) {
                    let sequence = self.sequence(lost.header.cpu);
                    *sequence = sequence.wrapping_add(lost.count as u32);
                }
                self.counts.lost = self.counts.lost.saturating_add(lost.count);
            }
            _ => {}
        }
    }

    /// The accounts so far.
    pub fn counts(&self) -> Counts {
        let Counts {
            samples,
            lost,
            filtered,
            ..
        } = self.counts;
        Counts {
            overflows: lost.saturating_add(samples + filtered),
            ..self.counts
        }
    }

    /// Where a tally of the records that follow must start.
    pub fn sequences(&self) -> BTreeMap<u32, u32> {
        (0..)
            .zip(self.sequences.iter().copied())
            .filter(|&(_, sequence)| sequence != 0)
            .collect()
    }
}
