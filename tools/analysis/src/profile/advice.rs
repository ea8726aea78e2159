// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says why much of a profile lacks names or callers, and how to get them.

use std::collections::BTreeMap;

use anyhow::{bail, Result};

use super::entry::Place;
use super::frame::Detail;
use super::naming::ANONYMOUS;
use super::Profile;
use crate::symbols::Problem;

/// A fault that touches less than this share of the first event is not worth a message.
const NOTABLE_PERCENT: f64 = 5.0;

impl Profile {
    /// What was wrong with the recording, and with the files that have been needed so far.
    pub fn problems(&self) -> Vec<Problem> {
        let advice: Vec<String> = self.unnamed_code().chain(self.missing_callers()).collect();
        let mut problems = self.names.problems();
        problems.extend(advice.into_iter().map(Problem::warning));
        problems
    }

    fn missing_callers(&self) -> impl Iterator<Item = String> + '_ {
        let files = self.about.has_stacks.then(|| self.without_frame_pointers());
        let whole = self.totals(0).1;
        files.into_iter().flatten().filter_map(move |(dso, weight)| {
            let percent = notable_percent(weight, whole)?;
            Some(format!(
                "{percent:.0}% of the stacks miss callers, because {dso} lacks frame pointers; build \
                 it with -fno-omit-frame-pointer, or for Rust -C force-frame-pointers=yes"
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
            let sampled = self
                .entries
                .iter()
                .filter(|entry| match entry.stack[0].place {
                    Place::Guest(process) => (self.vm(process))
                        .is_some_and(|vm| label.is_none_or(|name| vm.is_called(name))),
                    _ => false,
                });
            let symbols = file.symbols();
            if sampled
                .clone()
                .any(|entry| symbols.find(entry.stack[0].address).is_some())
            {
                continue;
            }
            let why = match (sampled.max_by_key(|entry| entry.weight), symbols.all().first()) {
                (Some(hottest), Some(first)) => format!(
                    "its functions begin at {:#x}, and the guest ran at {:#x}; if the guest moved the \
                     code, as KASLR does, give its /proc/kallsyms",
                    first.start, hottest.stack[0].address
                ),
                _ => "no sample is in a guest".into(),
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
