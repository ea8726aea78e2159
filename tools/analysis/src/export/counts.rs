// SPDX-License-Identifier: MIT OR Apache-2.0

//! The samples of one file by address, for the formats that describe a single program.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::profile::{Detail, Profile};
use crate::report::Selection;
use crate::symbols::Binary;

/// The samples in one program or library, for a compiler or a binary optimiser.
pub(super) struct Counts {
    pub dso: Rc<str>,
    pub binary: Rc<Binary>,
    /// By link-time address, in samples of the average period.
    pub at: BTreeMap<u64, u64>,
}

impl Counts {
    /// Of the selection's hottest file. Each of these formats describes just one.
    pub fn of_hottest(profile: &Profile, selection: &Selection) -> Result<Self> {
        let mut files: FxHashMap<*const Binary, Self> = FxHashMap::default();
        let (mut samples, mut weight) = (0, 0);
        for (_, entry) in selection.entries(profile) {
            let location = entry.stack[0];
            let Some((binary, address)) = profile.binary_at(location) else {
                // If its file is missing, this notes the reason among the problems.
                profile.frames(location, Detail::Lines);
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
