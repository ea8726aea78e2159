// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says why much of a profile lacks names or callers, and how to get them.

use std::collections::BTreeMap;

use anyhow::{bail, Result};
use pmi_client::Obstacle;

use super::entry::{Location, Place};
use super::frame::Detail;
use super::naming::ANONYMOUS;
use super::Profile;
use crate::symbols::Problem;

/// A fault that touches less than this share of the first event is not worth a message.
const NOTABLE_PERCENT: f64 = 5.0;

impl Profile {
    /// What was wrong with the recording, and with the files that have been needed so far.
    pub fn problems(&self) -> Vec<Problem> {
        let advice = self.unnamed_code().chain(self.missing_callers());
        let advice: Vec<String> = advice.chain(self.unread_guests()).collect();
        let mut problems = self.names.problems();
        problems.extend(advice.into_iter().map(Problem::warning));
        problems
    }

    fn missing_callers(&self) -> impl Iterator<Item = String> + '_ {
        let is_by_records = self.about.has_stacks && !self.about.metadata.unwound;
        let files = is_by_records.then(|| self.without_frame_pointers());
        let whole = self.totals(0).1;
        files.into_iter().flatten().filter_map(move |(dso, weight)| {
            let percent = notable_percent(weight, whole)?;
            Some(format!(
                "{percent:.0}% of the stacks miss callers, because {dso} lacks frame pointers; record \
                 with --call-graph dwarf, or build it with -fno-omit-frame-pointer, or for Rust -C force-frame-pointers=yes"
            ))
        })
    }

    fn unread_guests(&self) -> impl Iterator<Item = String> + '_ {
        let unread = self.about.unread_guests.iter();
        unread
            .filter(|_| self.about.has_stacks)
            .filter_map(|(obstacle, &samples)| {
                let percent = notable_percent(samples, self.about.samples)?;
                let why = match obstacle {
                    None => "it takes this release's module to read a guest's",
                    Some(Obstacle::Busy) => "KVM was changing the guest's memory just then",
                    Some(Obstacle::Shut) => {
                        "the host has protected KVM or PREEMPT_RT, or is older than Linux 5.18"
                    }
                    Some(_) => "the code is 32-bit or big-endian, or the guest is a hypervisor",
                };
                Some(format!(
                    "{percent:.0}% of the samples are in guests and have no stack: {why}"
                ))
            })
    }

    /// It looks only at addresses that were named already, and so opens no file.
    fn unnamed_code(&self) -> impl Iterator<Item = String> + '_ {
        let frames = self.frames.borrow();
        let mut files = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.context.event == 0) {
            let location = entry.stack[0];
            let details = [Detail::Functions, Detail::Lines, Detail::Inlined];
            let named = details
                .iter()
                .find_map(|&detail| frames.get(&(location, detail))?.last());
            if let (Some(frame), Place::Mapped(_)) =
                (named.filter(|f| f.is_unknown()), location.place)
            {
                files.entry(frame.dso.clone()).or_insert((location, 0)).1 += entry.weight;
            }
        }
        let whole = self.totals(0).1;
        files.into_iter().filter_map(move |(dso, (location, weight))| {
            let percent = notable_percent(weight, whole)?;
            if &*dso == ANONYMOUS {
                return Some(format!(
                    "{percent:.0}% is in generated code without names; have the JIT write a perf map \
                     or a jitdump, as `node --perf-basic-prof` and `python3 -X perf` do"
                ));
            }
            let (binary, _) = self.binary_at(location).filter(|found| found.0.is_stripped)?;
            let remedy = match &binary.elf.build_id {
                Some(id) => format!(
                    "install its debug symbols, give them with --debug-dir, or set DEBUGINFOD_URLS \
                     (build-id {id})"
                ),
                None => "record a build that is not".into(),
            };
            Some(format!("{percent:.0}% is in unnamed code of {dso}, which is stripped; {remedy}"))
        })
    }

    /// Fails if guest symbols are for a VM that is not there, and warns if they name no sample.
    pub(super) fn check_guest_symbols(&self) -> Result<()> {
        let vms = self.vms();
        for file in self.names.guests.files() {
            let label = file.vm.as_deref();
            if let Some(name) = label.filter(|name| !vms.iter().any(|vm| vm.is_called(name))) {
                let names: Vec<&str> = vms.iter().map(|vm| &*vm.name).collect();
                let known = match names.is_empty() {
                    true => "none".into(),
                    false => names.join(", "),
                };
                bail!("--guest-symbols is for the VM \"{name}\", but the recording's VMs are: {known}");
            }
            let is_given = |space| {
                let vm = self.vm(self.guest_spaces.vm(space));
                vm.is_some_and(|vm| label.is_none_or(|name| vm.is_called(name)))
            };
            let is_named = |location: &Location| match location.place {
                Place::Guest(space) => (self.guest_file(space, location.address))
                    .is_some_and(|(found, _)| found.is_same_as(file)),
                _ => false,
            };
            if self.entries.iter().flat_map(|e| &e.stack).any(is_named) {
                continue;
            }
            let sampled = (self.entries.iter())
                .filter(|e| matches!(e.stack[0].place, Place::Guest(space) if is_given(space)));
            let first = file.symbols().all().first().map_or(0, |first| first.start);
            let why = match sampled.max_by_key(|entry| entry.weight) {
                None => "no sample is in a guest".into(),
                Some(hottest) if first >> 63 != 0 => format!(
                    "its functions begin at {first:#x}, and the guest ran at {:#x}; give the vmlinux or \
                     System.map of that very kernel, or else its /proc/kallsyms, which allows for KASLR",
                    hottest.stack[0].address
                ),
                Some(_) if file.binary().is_some() => {
                    "no process was seen to run its code; give the very build that the guest runs".into()
                }
                Some(_) => "a list of symbols cannot show which process runs it; give the program".into(),
            };
            let message = format!("{} names no sample: {why}", file.path.display());
            self.names.complain(Problem::warning(message));
        }
        Ok(())
    }
}

fn notable_percent(weight: u64, whole: u64) -> Option<f64> {
    Some(100.0 * weight as f64 / whole.max(1) as f64).filter(|&percent| percent >= NOTABLE_PERCENT)
}
