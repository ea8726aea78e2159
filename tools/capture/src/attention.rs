// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decides whether each record of perf's log is worth waking for.
//!
//! A short-lived process's files can be reached only while it runs, so as a rule it is. But a script
//! that runs the same programs over and over, or a JIT that changes its protections, would pay for
//! thousands of wake-ups that bring nothing new. Through such a storm the log is read in batches.

use crate::clock::SECOND;

/// How many looks in a row must bring no new file, and follow each other within a nap.
const STORM: u32 = 64;
const NAP: u64 = SECOND / 100;

#[derive(Default)]
pub(crate) struct Attention {
    dull_looks: u32,
    /// When the log last had records.
    last: u64,
}

impl Attention {
    /// Notes that the log had records at `time`, and whether they led to a file that was new.
    pub(crate) fn looked(&mut self, time: u64, found_news: bool) {
        let is_soon = time - std::mem::replace(&mut self.last, time) < 2 * NAP;
        self.dull_looks = match is_soon && !found_news {
            true => self.dull_looks.saturating_add(1),
            false => 0,
        };
    }

    /// The nanoseconds for which the log can be left alone at `time`, if any.
    pub(crate) fn nap(&self, time: u64) -> Option<u64> {
        let left = (self.last + NAP).checked_sub(time);
        left.filter(|&left| left > 0 && self.dull_looks >= STORM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_looks(count: u64, gap: u64) -> (Attention, u64) {
        let mut attention = Attention::default();
        (1..=count).for_each(|n| attention.looked(SECOND + n * gap, false));
        (attention, SECOND + count * gap)
    }

    #[test]
    fn only_a_long_and_dense_run_of_dull_looks_is_napped_through() {
        let nap = |(attention, time): (Attention, u64)| attention.nap(time);
        assert_eq!(nap(after_looks(100, 1000)), Some(NAP));
        assert_eq!(nap(after_looks(100, NAP + 1000)), Some(NAP));
        assert_eq!(nap(after_looks(50, 1000)), None);
        assert_eq!(nap(after_looks(100, 3 * NAP)), None);
    }

    #[test]
    fn news_or_a_quiet_nap_ends_the_storm() {
        let (mut attention, time) = after_looks(100, 1000);
        assert_eq!(attention.nap(time + NAP), None);
        attention.looked(time + 1000, true);
        assert_eq!(attention.nap(time + 1000), None);
    }
}
