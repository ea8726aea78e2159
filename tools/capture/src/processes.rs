// SPDX-License-Identifier: MIT OR Apache-2.0

//! The recorded processes, as far as samples that are yet to come can need them.

use pmi_processes::{History, Layout, Machine, Object};
use pmi_recording::{Mmap, Sideband};

/// So few records are not worth a rebuild.
const SMALL: usize = 1024;

#[derive(Default)]
pub(crate) struct Processes {
    history: History,
    /// Answers questions. It only grows, so it is rebuilt from `history` whenever it has doubled.
    machine: Machine,
    size: usize,
    rebuilt_size: usize,
}

impl Processes {
    pub(crate) fn apply(&mut self, record: &Sideband) {
        self.machine.apply(record);
        self.history.remember(record.clone());
        self.size += 1;
    }

    /// Says that no sample from before `time` is to come. Returns whether the keys of
    /// [`Self::layout`] have changed their meaning.
    pub(crate) fn settle(&mut self, time: u64) -> bool {
        self.history.settle(time);
        let is_due = self.size > 2 * self.rebuilt_size + SMALL;
        if is_due {
            self.size = 0;
            self.machine
                .start_over(self.history.records().inspect(|_| self.size += 1));
            self.rebuilt_size = self.size;
        }
        is_due
    }

    /// Whether [`Self::records`] stays as it is until the next change.
    pub(crate) fn is_settled(&self) -> bool {
        self.history.is_settled()
    }

    /// The address space of `pid`, and a key that no other has.
    pub(crate) fn layout(&mut self, pid: Option<u32>, time: u64) -> (u64, Layout) {
        let process = self.machine.process_at(pid, time);
        let layout = self.machine.layout_at(process, time);
        (
            (u64::from(process.0) << 32) | layout.changes() as u64,
            layout,
        )
    }

    /// What `pid` had at `address`, and the offset of `address` in it.
    pub(crate) fn find(&mut self, pid: u32, time: u64, address: u64) -> Option<(&Object, u64)> {
        let (_, layout) = self.layout(Some(pid), time);
        self.find_in(layout, address)
    }

    /// As [`Self::find`], in an address space.
    pub(crate) fn find_in(&self, layout: Layout, address: u64) -> Option<(&Object, u64)> {
        let (mapping, object) = self.machine.mapping(self.machine.find(layout, address)?);
        Some((object, mapping.offset_of(address)))
    }

    /// The processes that lived a moment ago, and the changes since.
    pub(crate) fn records(&self) -> impl Iterator<Item = Sideband> + '_ {
        self.history.records()
    }

    /// The mappings of the processes that live after the last record, by pid.
    pub(crate) fn latest_mappings(&self) -> Vec<Mmap> {
        let mut outcome = History::default();
        self.records().for_each(|record| outcome.remember(record));
        outcome.settle(u64::MAX);
        outcome.records().filter_map(mapping).collect()
    }
}

pub(crate) fn mapping(record: Sideband) -> Option<Mmap> {
    match record {
        Sideband::Mmap(mapping) => Some(mapping),
        _ => None,
    }
}
