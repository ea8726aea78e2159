// SPDX-License-Identifier: MIT OR Apache-2.0

//! Who uses a cache line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::keys::{Key, Value, LINE_SIZE};
use crate::profile::{Entry, Frame, Operations, Profile};

/// One thread's use of one place in a cache line, from one function.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sharer<'a> {
    /// In the line.
    pub offset: u64,
    /// The thread.
    pub tid: &'a Value,
    /// The function.
    pub function: &'a Value,
    /// What it did there.
    pub operations: &'a Operations,
}

/// The users of a row's cache line.
#[derive(Debug, Default)]
pub struct Sharing {
    cpus: BTreeSet<u32>,
    users: BTreeMap<(u64, Value, Value), Operations>,
}

impl Sharing {
    pub(super) fn add(&mut self, profile: &Profile, entry: &Entry, frame: &Frame) {
        let (Some(address), Some(operations)) = (entry.data, &entry.operations) else {
            return;
        };
        self.cpus.extend(profile.about.cpu(entry.context.cpu));
        let [tid, function] = [Key::Tid, Key::Symbol].map(|key| key.value(profile, entry, frame));
        let user = self.users.entry((address % LINE_SIZE, tid, function));
        user.or_default().add(operations);
    }

    /// How many threads use it.
    pub fn threads(&self) -> usize {
        let tids: BTreeSet<_> = self.users.keys().map(|user| &user.1).collect();
        tids.len()
    }

    /// From how many CPUs, if that is known.
    pub fn cpus(&self) -> Option<usize> {
        Some(self.cpus.len()).filter(|&count| count > 0)
    }

    /// The busiest first.
    pub fn users(&self) -> Vec<Sharer> {
        let mut users = Vec::new();
        for ((offset, tid, function), operations) in &self.users {
            users.push(Sharer {
                offset: *offset,
                tid,
                function,
                operations,
            });
        }
        users.sort_by_key(|user| Reverse(user.operations.loads + user.operations.stores));
        users
    }
}
