// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the VMs, and corrects the split between each and its host.
//!
//! Interrupts are masked while the host enters and leaves a guest. An overflow there is taken
//! late, with the guest's PC, so samples alone flatter a guest that exits often. The module
//! mends that by default. With `record --guest` it does not, and each sample carries the guest's
//! part of its period. That count is then what a VM's guest PCs share. What they lose is host work
//! with no PC, and gets a row that says so.

use std::collections::BTreeMap;
use std::rc::Rc;

use pmi_client::process::vm_name;
use pmi_processes::ProcessId;
use pmi_recording::Sample;

use super::entry::SpaceId;
use super::{Context, Entry, Location, Mode, Place, Profile, Vm};
use crate::symbols::GuestFile;

/// The entries that hold some of one VM's guest work.
#[derive(Default)]
struct Shares {
    guest: Vec<usize>,
    host: Vec<usize>,
}

impl Profile {
    /// The file that names `address` in a guest, and the address that it has there.
    pub(super) fn guest_file(&self, space: SpaceId, address: u64) -> Option<(&GuestFile, u64)> {
        let vm = self.vm(self.guest_spaces.vm(space))?;
        let is_given = |file: &GuestFile| file.vm.as_deref().is_none_or(|name| vm.is_called(name));
        let files = self.names.guests.files();
        self.guest_spaces.file(space, address, files, is_given)
    }

    /// Call this once between the last sample and the first report.
    pub fn settle(&mut self) {
        for index in 0..self.entries.len() {
            let Entry {
                context, in_guests, ..
            } = self.entries[index];
            // A counter that follows one task counts no guest but that task's.
            let follows_tasks = !self.about.metadata.pids.is_empty();
            if context.mode.is_guest() || (in_guests > 0 && follows_tasks) {
                self.notice_vm(context);
            }
        }
        if self.about.guest_count_index.is_some() {
            for (process, shares) in self.shares() {
                self.correct(process, &shares);
            }
        }
    }

    /// Whether any VM was seen.
    pub fn has_guests(&self) -> bool {
        !self.vms.is_empty()
    }

    pub(crate) fn vm(&self, process: ProcessId) -> Option<&Rc<Vm>> {
        self.vms.get(&process)
    }

    /// For a sample that says what its guest was running: that process's number in its VM, and the
    /// thread's id there.
    pub(crate) fn guest_ids(&self, entry: &Entry) -> Option<(Option<u32>, Option<u32>)> {
        let task = entry.guest.as_ref()?;
        Some((self.guest_spaces.number(task), task.thread))
    }

    pub(crate) fn vms(&self) -> Vec<&Vm> {
        let mut vms: Vec<&Vm> = self.vms.values().map(Rc::as_ref).collect();
        vms.sort();
        vms
    }

    /// How much of a sample's period was in guests and, if any, whose the CPU's last sample was.
    pub(super) fn guest_part(
        &mut self,
        sample: &Sample,
        process: ProcessId,
    ) -> (u64, Option<ProcessId>) {
        let Some(index) = self.about.guest_count_index.filter(|_| sample.event == 0) else {
            return (0, None);
        };
        let cpu = sample.cpu as usize;
        if self.last_process.len() <= cpu {
            self.last_process.resize(cpu + 1, None);
        }
        let predecessor = self.last_process[cpu].replace(process);
        let count = sample
            .counts
            .clone()
            .nth(index)
            .unwrap_or(0)
            .min(sample.period.into());
        (
            count,
            predecessor.filter(|&other| count > 0 && other != process),
        )
    }

    fn notice_vm(&mut self, context: Context) {
        let process = self.machine.process(context.process);
        let vm = self.vms.entry(context.process).or_insert_with(|| {
            let comm = || self.machine.name(context.comm).clone();
            Rc::new(Vm {
                name: vm_name(process.arguments()).map_or_else(comm, Rc::from),
                pid: process.pid,
                vmids: Vec::new(),
                process: context.process,
            })
        });
        if let Some(vmid) = context.vmid.filter(|vmid| !vm.vmids.contains(vmid)) {
            Rc::make_mut(vm).vmids.push(vmid);
        }
    }

    /// A period can span a switch of tasks, so a bystander's sample can hold a guest's events.
    fn shares(&mut self) -> BTreeMap<ProcessId, Shares> {
        let mut all: BTreeMap<ProcessId, Shares> = BTreeMap::new();
        for (index, entry) in self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, e)| e.context.event == 0)
        {
            let own = entry.context.process;
            if entry.context.mode.is_guest() {
                all.entry(own).or_default().guest.push(index);
            } else if entry.in_guests > 0 {
                let mut suspects = [Some(own), entry.predecessor].into_iter().flatten();
                let vm = suspects.find(|process| self.vms.contains_key(process));
                let vm = vm.unwrap_or_else(|| self.machine.nobody().0);
                all.entry(vm).or_default().host.push(index);
            }
        }
        all
    }

    fn correct(&mut self, process: ProcessId, Shares { guest, host }: &Shares) {
        let column = |indices: &[usize], field: fn(&Entry) -> u64| -> Vec<u64> {
            indices
                .iter()
                .map(|&index| field(&self.entries[index]))
                .collect()
        };
        let seen = column(guest, |entry| entry.sampled);
        let misplaced = column(host, |entry| entry.in_guests);
        let sampled: u64 = seen.iter().sum();
        let counted: u64 = column(guest, |entry| entry.in_guests)
            .iter()
            .chain(&misplaced)
            .sum();

        for (&index, weight) in guest.iter().zip(apportion(counted, &seen)) {
            self.entries[index].weight = weight;
        }
        // Periods mix host and guest both ways, and mostly cancel. Only the balance moves.
        let owed = counted.saturating_sub(sampled);
        for (&index, part) in host.iter().zip(apportion(owed, &misplaced)) {
            self.entries[index].weight -= part;
        }

        let surplus = sampled.saturating_sub(counted);
        for (&index, part) in guest.iter().zip(apportion(surplus, &seen)) {
            let context = Context {
                mode: Mode::Kernel,
                vmid: None,
                ..self.entries[index].context
            };
            self.add_unsampled(context, Place::WorldSwitch, part);
        }
        if let Some(&index) = host.first().filter(|_| sampled == 0) {
            let mut context = Context {
                mode: Mode::Guest,
                ..self.entries[index].context
            };
            if context.process != process {
                let comm = self.machine.nobody().1;
                context = Context {
                    process,
                    comm,
                    tid: u32::MAX,
                    cgroup: None,
                    ..context
                };
            }
            self.notice_vm(context);
            self.add_unsampled(context, Place::UnsampledGuest, counted);
        }
    }

    pub(super) fn add_unsampled(&mut self, context: Context, place: Place, weight: u64) {
        if weight > 0 {
            let stack = Box::new([Location { place, address: 0 }]);
            self.entries.push(Entry {
                weight,
                ..Entry::new(context, stack)
            });
        }
    }
}

/// Divides `total` in proportion to `weights`, so that the parts add up to it exactly.
pub(super) fn apportion(total: u64, weights: &[u64]) -> impl Iterator<Item = u64> + '_ {
    let sum = u128::from(weights.iter().sum::<u64>().max(1));
    let (mut passed, mut given) = (0, 0);
    weights.iter().map(move |&weight| {
        passed += u128::from(weight);
        let due = (passed * u128::from(total) / sum) as u64;
        due - std::mem::replace(&mut given, due)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_and_none_is_more_than_its_weight() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let weights: Vec<u64> = (0..random.usize(1..9)).map(|_| random.u64(0..50)).collect();
            let total = random.u64(0..=weights.iter().sum());
            let parts: Vec<u64> = apportion(total, &weights).collect();
            assert_eq!(parts.iter().sum::<u64>(), total);
            assert!(parts
                .iter()
                .zip(&weights)
                .all(|(part, weight)| part <= weight));
        }
    }
}
