// SPDX-License-Identifier: MIT OR Apache-2.0

//! Splits events into groups that fit a PMU, so that each ratio's two events count together.
//!
//! The kernel takes turns between groups. A ratio of events from different turns would compare
//! different phases of the program, so an event that several ratios need may be in several groups.

use pmi_events::CYCLES;

use crate::metrics::Pair;

/// Groups of indices into `codes`, holding each of `events`, and each pair among them, somewhere.
/// `counters` is the number of event counters, beside the cycle counter.
pub(crate) fn groups(
    codes: &[u16],
    events: &[usize],
    pairs: &[Pair],
    counters: usize,
) -> Vec<Vec<usize>> {
    let fits = |group: &[usize]| {
        let on_cycle_counter = group.iter().any(|&event| codes[event] == CYCLES);
        group.len() - usize::from(on_cycle_counter) <= counters
    };
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for &(a, b) in pairs {
        let pair = union(&[a], &[b]);
        let is_wanted = events.contains(&a) && events.contains(&b) && fits(&pair);
        if !is_wanted || groups.iter().any(|g| g.contains(&a) && g.contains(&b)) {
            continue;
        }
        // Swallow every group that shares an event and fits, so that no counter counts twice.
        let mut merged = pair.clone();
        groups.retain(|group| {
            let both = union(group, &merged);
            let swallow = group.iter().any(|event| pair.contains(event)) && fits(&both);
            if swallow {
                merged = both;
            }
            !swallow
        });
        groups.push(merged);
    }
    for &event in events {
        if !groups.iter().any(|group| group.contains(&event)) {
            groups.push(vec![event]);
        }
    }
    groups
}

fn union(a: &[usize], b: &[usize]) -> Vec<usize> {
    let mut both = [a, b].concat();
    both.sort_unstable();
    both.dedup();
    both
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_denominator_is_repeated_only_when_it_must_be() {
        let (codes, events) = ([0x08, 1, 2, 3, 5], [0, 1, 2, 3, 4]);
        let pairs = [(1, 0), (2, 0), (3, 0), (4, 0)];
        assert_eq!(groups(&codes, &events, &pairs, 5), [events]);
        assert_eq!(groups(&codes, &events, &pairs, 3), [[0, 1, 2], [0, 3, 4]]);
    }

    #[test]
    fn any_plan_fits_and_keeps_pairs_together_and_drops_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (n, counters) = (random.usize(1..16), random.usize(2..8));
            let codes: Vec<u16> = (0..n).map(|_| random.u16(0x0e..0x14)).collect();
            let events: Vec<usize> = (0..n).filter(|_| random.u8(..8) > 0).collect();
            let pairs: Vec<Pair> = (0..n)
                .map(|_| (random.usize(..n), random.usize(..n)))
                .collect();
            let plan = groups(&codes, &events, &pairs, counters);

            let cost = |group: &[usize]| {
                group.len() - usize::from(group.iter().any(|&e| codes[e] == CYCLES))
            };
            assert!(plan.iter().all(|group| cost(group) <= counters));
            assert_eq!(union(&plan.concat(), &[]), events);
            for (a, b) in pairs {
                let together = plan.iter().any(|g| g.contains(&a) && g.contains(&b));
                assert_eq!(together, events.contains(&a) && events.contains(&b));
            }
            if cost(&events) <= counters {
                assert_eq!(plan.concat().len(), events.len(), "{plan:?}");
            }
        }
    }
}
