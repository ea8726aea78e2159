// SPDX-License-Identifier: MIT OR Apache-2.0

//! The samples one by one, in order of time.

use super::Profile;

/// One sample, for the formats that keep their order.
pub(crate) struct Moment {
    pub time: u64,
    pub entry: usize,
    pub weight: u64,
}

/// Every sample in order of time, with weights that add up to those of a report.
pub(crate) fn moments(profile: &Profile) -> Vec<Moment> {
    // For each entry: the periods so far, and the weight that was handed out for them.
    let mut progress = vec![(0u64, 0u64); profile.entries.len()];
    let mut moments = Vec::with_capacity(profile.timeline.len());
    for tick in &profile.timeline {
        let index = tick.entry as usize;
        let entry = &profile.entries[index];
        let (periods, given) = &mut progress[index];
        *periods += tick.period;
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
