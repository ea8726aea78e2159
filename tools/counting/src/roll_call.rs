// SPDX-License-Identifier: MIT OR Apache-2.0

//! Attaches to a process that keeps starting threads, so that each is counted once.
//!
//! A new thread inherits counters only if its parent has them by then, and nothing tells whether it
//! did. But only a thread that runs can be a parent. So those that run get their counters first, and
//! all that start afterwards are safe, provided that the others have slept throughout.

use std::collections::{HashMap, HashSet};
use std::fs;

use anyhow::Result;
use pmi_client::process::Status;

use crate::subject::Tasks;

/// What the attempts so far have shown of one subject's threads.
#[derive(Default)]
pub(crate) struct RollCall {
    /// Each with the number of times that it has left a CPU.
    sleepers: HashMap<u32, u64>,
    /// Those that seemed asleep once, and then ran.
    woken: HashSet<u32>,
}

impl RollCall {
    /// Notes who is asleep. That is slow, and needed only after an attempt that left doubt.
    pub(crate) fn find_sleepers(&mut self, tasks: &Tasks) {
        for tid in tasks.threads() {
            if !self.woken.contains(&tid) && !self.sleepers.contains_key(&tid) {
                self.sleepers
                    .extend(switches_if_asleep(tid).map(|switches| (tid, switches)));
            }
        }
    }

    /// Gives each thread to `open` once, and returns how many new ones may have no counters.
    pub(crate) fn attach(
        &mut self,
        tasks: &Tasks,
        mut open: impl FnMut(&[u32]) -> Result<()>,
    ) -> Result<usize> {
        let listed = tasks.threads();
        let (asleep, awake): (Vec<u32>, Vec<u32>) = listed
            .iter()
            .partition(|tid| self.sleepers.contains_key(tid));
        open(&awake)?;
        let mark = newest_id();
        if !asleep.is_empty() {
            open(&asleep)?;
        }

        let mut late = tasks.threads();
        late.retain(|tid| listed.binary_search(tid).is_err());
        if late.is_empty() {
            return Ok(0);
        }
        // If the ids have wrapped round since the mark, none is between the two.
        if let (Some(mark), Some(now)) = (mark, newest_id()) {
            if self.have_all_slept() {
                late.retain(|&tid| tid <= mark || tid > now);
            }
        }
        Ok(late.len())
    }

    fn have_all_slept(&mut self) -> bool {
        let before = self.woken.len();
        self.sleepers.retain(|&tid, &mut switches| {
            let has_slept = switches_if_asleep(tid) == Some(switches);
            self.woken.extend((!has_slept).then_some(tid));
            has_slept
        });
        self.woken.len() == before
    }
}

/// The id that the kernel gave last.
fn newest_id() -> Option<u32> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_whitespace().nth(4)?.parse().ok()
}

fn switches_if_asleep(tid: u32) -> Option<u64> {
    let status = Status::of(tid)?;
    let count = |name| status.field(name)?.parse::<u64>().ok();
    (!status.field("State")?.starts_with('R')).then_some(())?;
    Some(count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?)
}
