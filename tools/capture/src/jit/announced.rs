// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decides since when each function of one process has been where it is.
//!
//! A perf map has no times, and a JIT may write it long after the code has run, even at its exit.
//! So the first function at an address has been there all along. One that replaces another dates
//! from the last look at the file that did not show it.

use std::collections::BTreeMap;

use pmi_recording::{Code, Text};

/// The most that is read of a name.
pub(super) const LONGEST_NAME: usize = 1024;
/// The most that one process can add to a recording.
const MOST_FUNCTIONS: usize = 4_000_000;

/// What a map or a dump says.
pub(super) struct Function {
    pub start: u64,
    pub length: u64,
    pub name: Text,
    pub time: Option<u64>,
}

pub(super) struct Announced {
    pid: u32,
    /// When the process first had generated code.
    since: u64,
    last_look: u64,
    /// The addresses that have had a function, as ranges that do not overlap.
    taken: BTreeMap<u64, u64>,
    count: usize,
}

impl Announced {
    pub fn new(pid: u32, since: u64) -> Self {
        Self {
            pid,
            since,
            last_look: since,
            taken: BTreeMap::new(),
            count: 0,
        }
    }

    /// Says that all that was announced before `time` has been added.
    pub fn complete_until(&mut self, time: u64) {
        self.last_look = time;
    }

    pub fn add(
        &mut self,
        Function {
            start,
            length,
            name,
            time,
        }: Function,
        now: u64,
    ) -> Option<Code> {
        let end = start
            .checked_add(length)
            .filter(|_| length > 0 && self.count < MOST_FUNCTIONS)?;
        self.count += 1;
        let (mut low, mut high, mut replaces) = (start, end, false);
        while let Some((&from, &to)) = self
            .taken
            .range(..end)
            .next_back()
            .filter(|old| *old.1 > start)
        {
            self.taken.remove(&from);
            (low, high, replaces) = (low.min(from), high.max(to), true);
        }
        self.taken.insert(low, high);
        // A time outside the recording is older than it, or from another clock.
        let own = time.filter(|time| (self.since..=now).contains(time));
        let time = if replaces {
            own.unwrap_or(self.last_look)
        } else {
            self.since
        };
        Some(Code {
            time,
            pid: self.pid,
            start,
            length,
            name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_function_that_replaces_another_has_a_later_time() {
        let mut announced = Announced::new(1, 10);
        announced.complete_until(50);
        let functions = [
            (0x100, None),
            (0x110, Some(55)),
            (0x108, None),
            (0x118, Some(55)),
            (0x100, Some(999)),
        ];
        let times = functions.map(|(start, time)| {
            let function = Function {
                start,
                length: 0x10,
                name: "f".into(),
                time,
            };
            announced.add(function, 60).unwrap().time
        });
        assert_eq!(times, [10, 10, 50, 55, 50]);
    }
}
