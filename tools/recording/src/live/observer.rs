// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers all that names samples, from perf, /proc and the file system, and hands it to a sink.

use std::collections::HashSet;
use std::io;
use std::os::fd::BorrowedFd;

use pmi_client::cgroup::Hierarchy;
use pmi_client::{abi, process, Config};

use super::files::Files;
use super::history::{self, History};
use super::kallsyms::Kallsyms;
use super::perf_log::{Entry, PerfLog};
use super::{now, procfs, Options};
use crate::{Cgroup, KernelSymbols, Sideband, Sink};

pub(super) struct Observer {
    log: PerfLog,
    files: Files,
    /// Only if a sample can be in the kernel.
    kallsyms: Option<Kallsyms>,
    /// Only when rotating.
    history: Option<History>,
    everything: bool,
    /// The cgroups that the last listing found.
    cgroups: HashSet<u64>,
    /// The pid and time of each exec whose arguments were not yet in place when we looked.
    unread_arguments: Vec<(u32, u64)>,
    records: Vec<Sideband>,
    kernel_symbols: Vec<KernelSymbols>,
}

impl Observer {
    pub(super) fn new(config: &Config, options: Options) -> io::Result<Self> {
        let unwanted = abi::PMI_EVENT_EXCLUDE_KERNEL | abi::PMI_EVENT_COMPANION;
        let in_kernel = config
            .events
            .iter()
            .any(|event| event.flags & unwanted == 0);
        let (kallsyms, kernel_symbols) = in_kernel.then(Kallsyms::read).unzip();
        // The log is opened before /proc is read, so that no change falls between the two.
        let mut observer = Self {
            log: PerfLog::open(&config.pids)?,
            files: Files::new(options.save_binaries),
            kallsyms,
            history: options.rotating.then(History::default),
            everything: config.pids.is_empty(),
            cgroups: HashSet::new(),
            unread_arguments: Vec::new(),
            records: Vec::new(),
            kernel_symbols: kernel_symbols.unwrap_or_default(),
        };
        observer.list_cgroups();
        let pids = if observer.everything {
            process::all()?
        } else {
            config.pids.clone()
        };
        for pid in pids {
            if config.on_exec {
                observer
                    .records
                    .extend(procfs::names(pid, 0).map(Sideband::Comm));
            } else {
                observer.take_stock(pid, 0);
            }
        }
        Ok(observer)
    }

    fn take_stock(&mut self, pid: u32, time: u64) {
        self.records
            .extend(procfs::names(pid, time).map(Sideband::Comm));
        self.records
            .extend(procfs::command_line(pid, time).map(Sideband::CommandLine));
        for (mut mapping, identity) in procfs::mappings(pid, time) {
            self.files.describe(&mut mapping, &identity);
            self.records.push(Sideband::Mmap(mapping));
        }
    }

    pub(super) fn list_cgroups(&mut self) {
        let listed = Hierarchy::find()
            .map(|hierarchy| hierarchy.list())
            .unwrap_or_default();
        let known = std::mem::replace(&mut self.cgroups, listed.iter().map(|c| c.0).collect());
        for (id, path) in listed.into_iter().filter(|(id, _)| !known.contains(id)) {
            self.records.push(Sideband::Cgroup(Cgroup {
                id,
                path: path.as_os_str().into(),
            }));
        }
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.log.descriptors()
    }

    pub(super) fn lost(&self) -> u64 {
        self.log.lost()
    }

    pub(super) fn unsaved_binaries(&self) -> usize {
        self.files.unsaved()
    }

    /// Takes in what perf has logged.
    pub(super) fn follow(&mut self) {
        for Entry {
            mut record,
            identity,
        } in self.log.take()
        {
            match (&mut record, identity) {
                (Sideband::Mmap(mapping), Some(identity)) => {
                    self.files.describe(mapping, &identity)
                }
                (Sideband::Fork(fork), _) => self.files.witness(fork.parent_pid),
                (Sideband::Comm(comm), _) if comm.exec => {
                    self.unread_arguments.retain(|&(pid, _)| pid != comm.pid);
                    self.unread_arguments.push((comm.pid, comm.time));
                }
                _ => {}
            }
            self.records.push(record);
        }
        self.unread_arguments
            .retain(|&(pid, time)| match procfs::command_line(pid, time) {
                Some(line) => {
                    self.records.push(Sideband::CommandLine(line));
                    false
                }
                None => procfs::is_running(pid),
            });
    }

    /// Looks for changes that perf does not log: new modules, and CPUs that have come online.
    pub(super) fn look_around(&mut self) {
        if let Some(kallsyms) = &mut self.kallsyms {
            self.kernel_symbols.extend(kallsyms.new_modules());
        }
        if self.everything && self.log.revive() {
            self.follow();
            let time = now();
            for pid in process::all().unwrap_or_default() {
                self.take_stock(pid, time);
            }
        }
    }

    /// Hands over all that was gathered since the last call.
    pub(super) fn deliver(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let mut history = self.history.as_mut();
        for symbols in self.kernel_symbols.drain(..) {
            sink.kernel_symbols(&symbols)?;
            if let Some(history) = &mut history {
                history
                    .kernel_symbols
                    .retain(|old| old.end <= symbols.start || symbols.end <= old.start);
                history.kernel_symbols.push(symbols);
            }
        }
        for binary in self.files.outbox.drain(..) {
            sink.binary(&binary)?;
            if let Some(history) = &mut history {
                history.binaries.push(binary);
            }
        }
        for record in self.records.drain(..) {
            sink.sideband(&record)?;
            if let Some(history) = &mut history {
                history.remember(record);
            }
        }
        Ok(())
    }

    /// Says that no sample from before `time` is left in the rings.
    pub(super) fn samples_delivered_until(&mut self, time: u64) {
        if let Some(history) = &mut self.history {
            history.settle(time);
        }
    }

    /// Gathers all that is still of use once more, for the next file of a rotation.
    pub(super) fn start_over(&mut self) {
        let Some(history) = &mut self.history else {
            return;
        };
        self.records = history.take_records();
        self.kernel_symbols = std::mem::take(&mut history.kernel_symbols);
        let mapped = history::binaries_of(&self.records);
        let keep = |id| id == Files::VDSO || mapped.contains(&id);
        self.files.outbox = history
            .binaries
            .drain(..)
            .filter(|binary| keep(binary.id))
            .collect();
        self.files.retain(keep);
        self.cgroups.clear();
        self.list_cgroups();
    }
}
