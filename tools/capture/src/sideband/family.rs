// SPDX-License-Identifier: MIT OR Apache-2.0

//! Picks some processes and their descendants out of the log of all tasks.

use std::collections::HashSet;

use pmi_recording::{Comm, Exit, Mmap, Sideband};

use super::entry::Entry;

/// A member stays until its pid is used again, so the set is bounded by the number of pids.
pub(super) struct Family(pub(super) HashSet<u32>);

impl Family {
    /// Whether `entry` concerns the family. Entries must come in order of time.
    pub(super) fn admits(&mut self, entry: &Entry) -> bool {
        match entry {
            Entry::Other(Sideband::Fork(fork)) => {
                let is_ours = self.0.contains(&fork.parent_pid);
                match is_ours {
                    true => self.0.insert(fork.pid),
                    false => self.0.remove(&fork.pid),
                };
                is_ours
            }
            Entry::Mapping(Mmap { pid, .. }, _)
            | Entry::Other(Sideband::Comm(Comm { pid, .. }) | Sideband::Exit(Exit { pid, .. })) => {
                self.0.contains(pid)
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use pmi_recording::Fork;

    use super::*;

    #[test]
    fn descendants_join_and_a_pid_that_a_stranger_takes_leaves() {
        let fork = |pid, parent_pid| {
            Sideband::Fork(Fork {
                pid,
                parent_pid,
                ..Fork::default()
            })
        };
        let exit = |pid| {
            Sideband::Exit(Exit {
                pid,
                ..Exit::default()
            })
        };
        let mut family = Family([5].into());
        let log = [
            fork(6, 5),
            fork(7, 6),
            fork(8, 1),
            exit(8),
            exit(7),
            fork(7, 1),
            exit(7),
        ];
        let admitted = log.map(|record| family.admits(&Entry::Other(record)));
        assert_eq!(admitted, [true, true, false, false, true, false, false]);
    }
}
