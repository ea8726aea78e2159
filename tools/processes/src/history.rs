// SPDX-License-Identifier: MIT OR Apache-2.0

//! Remembers the living processes of a session with no end, and forgets the others.
//!
//! Each file of a rotation and each interval of `pmi top` begins from it. Reading /proc again
//! would not do: samples that are still in the rings may be of a process that has exited or
//! exec'd since.

use std::collections::VecDeque;

use pmi_recording::Sideband;

use crate::machine::Machine;

/// How long after its exit record a thread may still be sampled, in nanoseconds.
const AFTERLIFE: u64 = 1_000_000_000;
/// So few records are not worth a rebuild.
const SMALL: usize = 1024;

/// Sideband records, in memory that follows the living processes and the last second's changes.
#[derive(Default)]
pub struct History {
    settled: Machine,
    /// How many records `settled` has taken in, and how many of them it was rebuilt from.
    size: usize,
    rebuilt_size: usize,
    /// Records that are newer than some samples yet to come.
    recent: VecDeque<Sideband>,
}

impl History {
    /// Takes in one change.
    pub fn remember(&mut self, record: Sideband) {
        self.recent.push_back(record);
    }

    /// Says that no sample from before `time` is to come. Of what happened well before then, only
    /// the outcome is kept.
    pub fn settle(&mut self, time: u64) {
        let limit = time.saturating_sub(AFTERLIFE);
        let old = self.recent.iter().take_while(|r| r.time() <= limit).count();
        for record in self.recent.drain(..old) {
            self.settled.apply(&record);
        }
        self.size += old;
        // Rebuilding at each doubling costs a constant time for each record.
        if self.size > 2 * self.rebuilt_size + SMALL {
            let old = std::mem::take(&mut self.settled);
            self.size = 0;
            self.settled
                .start_over(old.living().inspect(|_| self.size += 1));
            self.rebuilt_size = self.size;
        }
    }

    /// Whether there are no recent changes.
    pub fn is_settled(&self) -> bool {
        self.recent.is_empty()
    }

    /// The living processes, at time 0, and then the recent changes.
    pub fn records(&self) -> impl Iterator<Item = Sideband> + '_ {
        self.settled.living().chain(self.recent.iter().cloned())
    }

    /// Returns [`History::records`], and forgets everything.
    pub fn take_records(&mut self) -> Vec<Sideband> {
        std::mem::take(self).records().collect()
    }
}
