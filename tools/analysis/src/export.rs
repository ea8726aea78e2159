// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes a profile in other tools' formats.

mod bolt;
mod firefox;
mod folded;
mod llvm;
mod perf;
mod pprof;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

pub use self::bolt::bolt;
pub use self::firefox::firefox;
pub use self::folded::{flame_graph, folded};
pub use self::llvm::llvm;
pub use self::perf::perf;
pub use self::pprof::pprof;
use crate::names::Detail;
use crate::profile::Profile;
use crate::report::Selection;
use crate::symbols::elf::Binary;

/// The samples in one program or library, for a compiler or a binary optimiser.
struct Counts {
    dso: Rc<str>,
    binary: Rc<Binary>,
    /// By link-time address, in samples of the average period.
    at: BTreeMap<u64, u64>,
}

impl Counts {
    /// Of the selection's hottest file. Each of these formats describes just one.
    fn of_hottest(profile: &Profile, selection: &Selection) -> Result<Self> {
        let mut files: FxHashMap<*const Binary, Self> = FxHashMap::default();
        let (mut samples, mut weight) = (0, 0);
        for (_, entry) in selection.entries(profile) {
            let location = entry.stack[0];
            let Some((binary, address)) = profile.binary_at(location) else {
                continue;
            };
            let file = files.entry(Rc::as_ptr(&binary)).or_insert_with(|| Self {
                dso: profile.frames(location, Detail::Functions)[0].dso.clone(),
                binary,
                at: BTreeMap::new(),
            });
            *file.at.entry(address).or_default() += entry.weight;
            samples += entry.samples;
            weight += entry.weight;
        }
        let hottest = files
            .into_values()
            .max_by_key(|file| (file.at.values().sum::<u64>(), file.dso.clone()));
        let mut counts = hottest.context(
            "no sample is in a file that is at hand; see `pmi report --by dso`, and give --sysroot \
             if the recording is from another machine",
        )?;
        let period = weight.max(1) as f64 / samples.max(1) as f64;
        for count in counts.at.values_mut() {
            *count = ((*count as f64 / period).round() as u64).max(1);
        }
        Ok(counts)
    }
}

/// One sample, for the formats that keep their order.
struct Moment {
    time: u64,
    entry: usize,
    weight: u64,
}

/// Every sample in order of time, with weights that add up to those of a report.
fn moments(profile: &Profile) -> Vec<Moment> {
    // For each entry: the periods so far, and the weight that was handed out for them.
    let mut progress = vec![(0u64, 0u64); profile.entries.len()];
    let mut moments = Vec::with_capacity(profile.timeline.len());
    for tick in &profile.timeline {
        let index = tick.entry as usize;
        let entry = &profile.entries[index];
        let (periods, given) = &mut progress[index];
        *periods += u64::from(tick.period);
        let due =
            u128::from(*periods) * u128::from(entry.weight) / u128::from(entry.sampled.max(1));
        moments.push(Moment {
            time: tick.time,
            entry: index,
            weight: due as u64 - *given,
        });
        *given = due as u64;
    }
    // Work that was counted but never sampled has no time of its own.
    let unsampled = profile
        .entries
        .iter()
        .enumerate()
        .filter(|(_, e)| e.samples == 0);
    moments.extend(unsampled.map(|(index, entry)| Moment {
        time: profile.about.last_time,
        entry: index,
        weight: entry.weight,
    }));
    moments.sort_by_key(|moment| moment.time);
    moments
}

/// Replaces what would end a line or steer a terminal, or is not allowed in XML.
fn one_line(text: &str) -> String {
    let unsafe_char = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    text.replace(unsafe_char, "\u{fffd}")
}
