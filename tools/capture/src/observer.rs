// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers all that names samples, from perf, /proc and the file system, and hands it to a sink.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;

use pmi_client::cgroup::Hierarchy;
use pmi_client::process;
use pmi_processes::UNKNOWN;
use pmi_recording::{Cgroup, Mmap, Sideband, Sink};
use rustc_hash::FxHashMap;

use crate::attention::Attention;
use crate::clock::{now, SECOND};
use crate::files::Files;
use crate::jit::Jits;
use crate::kallsyms::Kallsyms;
use crate::pages::Pages;
use crate::processes::{self, Processes};
use crate::sideband::entry::Entry;
use crate::sideband::perf_log::PerfLog;
use crate::sideband::procfs;
use crate::source::Batch;
use crate::unwinder::Unwinder;
use crate::{Error, Options, Result, Target};

pub(crate) struct Observer {
    log: PerfLog,
    attention: Attention,
    processes: Processes,
    pages: Pages,
    files: Files,
    jits: Jits,
    /// Only if samples have copies of the user's stack.
    pub(crate) unwinder: Option<Unwinder>,
    /// Only if a sample can be in the kernel.
    kallsyms: Option<Kallsyms>,
    /// The cgroups that the last listing found.
    cgroups: HashSet<u64>,
    /// The pid and time of each exec whose arguments were not yet in place when we looked.
    unread_arguments: Vec<(u32, u64)>,
    /// After a loss in the log: the processes that have been read from /proc since.
    read_again: Option<HashSet<u32>>,
    /// When to look for files that are no longer mapped, and whether there can be any.
    next_sweep: u64,
    has_changed: bool,
    /// What the sink has yet to get. `processes` has had so many of them.
    records: Vec<Sideband>,
    applied: usize,
}

impl Observer {
    pub(crate) fn new(
        target: &Target,
        samples_kernel: bool,
        ring_size: usize,
        options: Options,
    ) -> Result<Self> {
        // The log is opened before /proc is read, so that no change falls between the two.
        let log = PerfLog::open(target, ring_size).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Error::Paranoid,
            _ => Error::Sideband(error),
        })?;
        let mut observer = Self {
            log,
            attention: Attention::default(),
            processes: Processes::default(),
            pages: Pages::default(),
            files: Files::new(options),
            jits: Jits::default(),
            unwinder: None,
            kallsyms: samples_kernel.then(|| Kallsyms::read(options.trim_kernel_symbols)),
            cgroups: HashSet::new(),
            unread_arguments: Vec::new(),
            read_again: None,
            next_sweep: now() + SECOND,
            has_changed: true,
            records: Vec::new(),
            applied: 0,
        };
        observer.list_cgroups();
        let pids = match target {
            Target::Everything => process::all().map_err(Error::Sideband)?,
            Target::Processes(pids) => pids.clone(),
            Target::Command(pid) => {
                procfs::names(*pid, 0).for_each(|name| observer.tell(Sideband::Comm(name)));
                Vec::new()
            }
        };
        pids.into_iter().for_each(|pid| observer.take_stock(pid, 0));
        Ok(observer)
    }

    /// Takes in a change, and queues it for the sink.
    fn tell(&mut self, record: Sideband) {
        match &record {
            Sideband::Mmap(mapping) => self.jits.mapped(mapping),
            Sideband::Comm(comm) if comm.exec => self.jits.replaced(comm.pid),
            Sideband::Fork(fork) if fork.pid != fork.parent_pid => self.jits.replaced(fork.pid),
            _ => {}
        }
        self.records.push(record);
    }

    /// Brings `processes` and `pages` up to date, which only samples need.
    fn apply(&mut self) {
        for record in &self.records[self.applied..] {
            if let Sideband::Mmap(_) | Sideband::Fork(_) | Sideband::Comm(_) = record {
                self.pages.changed(record.time());
            }
            self.processes.apply(record);
        }
        self.applied = self.records.len();
    }

    fn take_stock(&mut self, pid: u32, time: u64) {
        procfs::names(pid, time).for_each(|name| self.tell(Sideband::Comm(name)));
        if let Some(line) = procfs::command_line(pid, time) {
            self.tell(Sideband::CommandLine(line));
        }
        for (mut mapping, identity) in procfs::mappings(pid, time) {
            self.files.describe(&mut mapping, identity);
            self.tell(Sideband::Mmap(mapping));
        }
        self.apply();
    }

    pub(crate) fn list_cgroups(&mut self) {
        let listed = Hierarchy::find()
            .map(|hierarchy| hierarchy.list())
            .unwrap_or_default();
        let known = std::mem::replace(&mut self.cgroups, listed.iter().map(|c| c.0).collect());
        for (id, path) in listed.into_iter().filter(|(id, _)| !known.contains(id)) {
            let path = path.as_os_str().into();
            self.records.push(Sideband::Cgroup(Cgroup { id, path }));
        }
    }

    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.log.descriptors()
    }

    /// The nanoseconds for which the descriptors need not be watched, if any.
    pub(crate) fn nap(&self) -> Option<u64> {
        self.attention.nap(now()).filter(|_| self.log.is_roomy())
    }

    pub(crate) fn lost(&self) -> u64 {
        self.log.lost()
    }

    pub(crate) fn mean_skid(&self) -> Option<f64> {
        self.pages.mean_skid()
    }

    pub(crate) fn unsaved_binaries(&self) -> usize {
        self.files.unsaved()
    }

    /// Takes in what perf has logged.
    pub(crate) fn follow(&mut self) {
        self.glance();
        self.apply();
    }

    /// The part of [`Self::follow`] that cannot wait: it gets hold of what ends with its process.
    pub(crate) fn glance(&mut self) {
        let (mut has_lost, novelties) = (false, self.files.novelties);
        let entries = self.log.take();
        // /proc has nothing more to say of these.
        let ended = entries.iter().filter_map(|entry| match entry {
            Entry::Other(Sideband::Exit(exit)) if exit.tid == exit.pid => {
                Some((exit.pid, exit.time))
            }
            _ => None,
        });
        let ended: FxHashMap<u32, u64> = ended.collect();
        let has_entries = !entries.is_empty();
        for entry in entries {
            match entry {
                Entry::Mapping(mut mapping, identity) => {
                    self.files.describe(&mut mapping, identity);
                    self.tell(Sideband::Mmap(mapping));
                }
                Entry::KernelCode {
                    time,
                    code,
                    module,
                    name,
                } => {
                    if let Some(kallsyms) = &mut self.kallsyms {
                        kallsyms.generated(time, code, module, name.as_deref());
                        self.pages.changed(time);
                    }
                }
                Entry::Loss(time) => {
                    self.doubt_mappings(time);
                    has_lost = true;
                }
                Entry::Other(record) => self.changed(record, &ended),
            }
        }
        for (pid, time) in std::mem::take(&mut self.unread_arguments) {
            match procfs::command_line(pid, time) {
                Some(line) => self.tell(Sideband::CommandLine(line)),
                None if procfs::is_running(pid) => self.unread_arguments.push((pid, time)),
                None => {}
            }
        }
        if has_entries {
            (self.attention).looked(now(), self.files.novelties != novelties);
        }
        if has_lost {
            self.read_all_again();
        }
    }

    fn changed(&mut self, record: Sideband, ended: &FxHashMap<u32, u64>) {
        match &record {
            Sideband::Fork(fork) => self.files.witness(fork.parent_pid),
            Sideband::Comm(comm) if comm.exec => {
                self.unread_arguments.retain(|&(pid, _)| pid != comm.pid);
                // An earlier end is that of the first thread, when another one execs.
                if ended.get(&comm.pid).is_none_or(|&time| time < comm.time) {
                    self.files.hold_root(comm.pid);
                    self.unread_arguments.push((comm.pid, comm.time));
                }
            }
            _ => {}
        }
        self.tell(record);
    }

    /// The log has a gap from `time` on. A mapping that its process no longer has may have been
    /// replaced at any moment since, so it names nothing from then on.
    fn doubt_mappings(&mut self, time: u64) {
        self.apply();
        let mappings = self.processes.latest_mappings();
        for own in mappings.chunk_by(|a, b| a.pid == b.pid) {
            let pid = own[0].pid;
            let current = procfs::mappings(pid, time);
            for old in own {
                let is_same = |(new, _): &(Mmap, _)| {
                    let base = |mapping: &Mmap| mapping.start.wrapping_sub(mapping.offset);
                    procfs::without_deleted(&new.path.0) == old.path.0 && base(new) == base(old)
                };
                if !current.iter().any(is_same) {
                    let (start, length, path) = (old.start, old.length, UNKNOWN.into());
                    self.tell(Sideband::Mmap(Mmap {
                        time,
                        pid,
                        start,
                        length,
                        path,
                        ..Mmap::default()
                    }));
                }
            }
        }
    }

    /// Reads the known processes from /proc. Others are read when they are sampled.
    fn read_all_again(&mut self) {
        self.apply();
        let mappings = self.processes.latest_mappings().into_iter();
        let pids: BTreeSet<u32> = mappings.map(|mapping| mapping.pid).collect();
        pids.iter().for_each(|&pid| self.take_stock(pid, now()));
        self.read_again = Some(pids.into_iter().collect());
    }

    /// Looks for changes that perf does not log: new modules, and CPUs that have come online.
    pub(crate) fn look_around(&mut self) {
        if let Some(time) = self.kallsyms.as_mut().and_then(Kallsyms::look_for_modules) {
            self.pages.changed(time);
        }
        if self.log.revive() {
            self.follow();
            self.read_all_again();
        }
    }

    pub(crate) fn has_untimed_jits(&self) -> bool {
        self.jits.need_frequent_looks()
    }

    /// Takes in the functions that JITs have announced.
    pub(crate) fn follow_jits(&mut self) {
        self.follow();
        for code in self.jits.take() {
            self.tell(Sideband::Code(code));
        }
    }

    /// `batch` without its copies of stacks. If it can have any, it is rewritten into `room`.
    pub(crate) fn unwind<'a>(&mut self, batch: Batch<'a>, room: &'a mut Vec<u8>) -> Batch<'a> {
        let Some(unwinder) = &mut self.unwinder else {
            return batch;
        };
        room.clear();
        unwinder.rewrite(batch, &mut self.processes, &mut self.files, room);
        [room, &[]]
    }

    /// Gathers the symbols and files that the samples of `batch` need.
    pub(crate) fn study(&mut self, batch: Batch) {
        for hit in self.pages.scan(batch) {
            if hit.is_in_kernel() {
                if let Some(kallsyms) = &mut self.kallsyms {
                    kallsyms.sampled(hit.address, hit.time);
                }
            } else if let Some(pid) = hit.pid {
                if let Some((object, offset)) = self.processes.find(pid, hit.time, hit.address) {
                    self.files.sampled(pid, object, offset);
                } else if self
                    .read_again
                    .as_mut()
                    .is_some_and(|read| read.insert(pid))
                {
                    self.log.adopt(pid);
                    self.take_stock(pid, now());
                }
            }
        }
    }

    /// Hands over all that was gathered since the last call.
    pub(crate) fn deliver(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.apply();
        self.applied = 0;
        let mut deliver = || -> io::Result<()> {
            for symbols in self.kallsyms.iter_mut().flat_map(|k| k.outbox.drain(..)) {
                sink.kernel_symbols(&symbols)?;
            }
            for binary in self.files.binaries.drain(..) {
                sink.binary(&binary)?;
            }
            let functions = self.files.functions.drain(..).map(Sideband::Functions);
            let mut records = self.records.drain(..).chain(functions);
            records.try_for_each(|record| sink.sideband(&record))
        };
        deliver().map_err(Error::Sink)
    }

    /// Says that no sample from before `time` is left in the rings.
    pub(crate) fn samples_delivered_until(&mut self, time: u64) {
        self.has_changed |= !self.processes.is_settled();
        if self.processes.settle(time) {
            self.unwinder.iter_mut().for_each(Unwinder::forget);
        }
        self.pages.settle(time);
        if let Some(kallsyms) = &mut self.kallsyms {
            kallsyms.settle(time);
        }
        if time >= self.next_sweep {
            let began = now();
            self.files.sweep_roots();
            if std::mem::take(&mut self.has_changed) {
                self.files
                    .retain(self.processes.records().filter_map(processes::mapping));
            }
            // On a crowded machine, sweep so seldom that it takes a hundredth of a CPU.
            self.next_sweep = began + (SECOND / 2).max(100 * (now() - began));
        }
    }

    /// Hands over what is put off until the end of a file.
    pub(crate) fn conclude(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.files.name_pages(|_| true);
        self.deliver(sink)
    }

    /// Gathers all that is still of use once more, for the next file of a rotation.
    pub(crate) fn start_over(&mut self) {
        self.records = self.processes.records().collect();
        self.applied = self.records.len();
        self.pages.forget();
        self.files.start_over();
        if let Some(kallsyms) = &mut self.kallsyms {
            kallsyms.start_over();
        }
        self.cgroups.clear();
        self.list_cgroups();
    }
}
