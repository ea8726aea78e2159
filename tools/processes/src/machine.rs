// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each process had mapped, and what each thread was called, at any time of a recording.

use std::collections::BTreeSet;
use std::rc::Rc;

use pmi_recording::{Comm, CommandLine, Fork, Mmap, Sideband, Text};
use rustc_hash::FxHashMap;

use crate::interner::Interner;
use crate::mapping::{Mapping, MappingId, Object, ObjectId};
use crate::overlay::Overlay;

/// The name of anything whose name was not recorded.
pub const UNKNOWN: &str = "[unknown]";

/// Unlike a pid, it is never used again.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ProcessId(pub u32);

/// Equal thread names share one id.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct NameId(pub u32);

/// One program in one process: a fork or an exec begins another.
#[derive(Default)]
pub struct Process {
    /// `None` outside the recorder's namespace.
    pub pid: Option<u32>,
    arguments: Option<Rc<Vec<Text>>>,
    born: u64,
    /// After a fork: whose mappings lie under its own, and how many of them.
    parent: Option<(ProcessId, usize)>,
    mappings: Overlay<MappingId>,
    /// The threads that have not exited.
    threads: BTreeSet<u32>,
    has_ended: bool,
}

impl Process {
    /// Its command line, which is empty if it was not recorded.
    pub fn arguments(&self) -> &[Text] {
        self.arguments.as_deref().map_or(&[], Vec::as_slice)
    }
}

/// The recorded system. Records must come in order of time; questions may come in any order.
#[derive(Default)]
pub struct Machine {
    processes: Vec<Process>,
    by_pid: FxHashMap<Option<u32>, Vec<ProcessId>>,
    thread_names: FxHashMap<u32, Vec<(u64, NameId)>>,
    names: Interner<Text>,
    /// The same names, as UTF-8.
    shown_names: Vec<Rc<str>>,
    command_lines: Interner<Vec<Text>>,
    mappings: Interner<Mapping>,
    objects: Interner<Object>,
    /// By the low half of the id, which is all that a sample has.
    cgroups: FxHashMap<u32, Rc<str>>,
}

/// The last of `items` that had begun at `time`, or else the first: what ran before it was first
/// noticed is taken to have been the same all along.
fn current<T: Copy>(items: &[T], time: u64, began: impl Fn(&T) -> u64) -> Option<T> {
    let after = items.partition_point(|item| began(item) <= time);
    items.get(after.saturating_sub(1)).copied()
}

impl Machine {
    /// Takes in one change.
    pub fn apply(&mut self, record: &Sideband) {
        match record {
            Sideband::Mmap(map) => self.map(map),
            Sideband::Fork(fork) => self.fork(fork),
            Sideband::Comm(comm) => self.rename(comm),
            // Samples can follow an exit, so the process is kept.
            Sideband::Exit(exit) => {
                let process = self.process_mut(exit.pid, exit.time);
                process.threads.remove(&exit.tid);
                process.has_ended = process.threads.is_empty();
            }
            Sideband::CommandLine(line) => {
                let number = self.command_lines.number(line.arguments.clone());
                let arguments = self.command_lines[number].clone();
                self.process_mut(line.pid, line.time).arguments = Some(arguments);
            }
            Sideband::Cgroup(cgroup) => {
                let path = cgroup.path.to_string_lossy().into();
                self.cgroups.insert(cgroup.id as u32, path);
            }
            Sideband::Functions(_) | Sideband::Unknown => {}
        }
    }

    /// Forgets every process, and takes in `records`. All earlier ids become invalid.
    pub fn start_over(&mut self, records: impl IntoIterator<Item = Sideband>) {
        *self = Self {
            cgroups: std::mem::take(&mut self.cgroups),
            ..Self::default()
        };
        records.into_iter().for_each(|record| self.apply(&record));
    }

    fn map(&mut self, map: &Mmap) {
        let (start, end) = (map.start, map.start.saturating_add(map.length));
        let object = ObjectId(self.objects.number(Object::of(map)));
        let id = MappingId(self.mappings.number(Mapping {
            start,
            end,
            offset: map.offset,
            object,
        }));
        let process = self.process_mut(map.pid, map.time);
        process.mappings.push(map.time, start..end, id);
    }

    fn fork(&mut self, fork: &Fork) {
        let name = self.comm_at(Some(fork.parent_pid), fork.parent_tid, fork.time);
        if fork.pid != fork.parent_pid {
            let id = self.process_at(Some(fork.parent_pid), fork.time);
            let parent = self.process(id);
            self.begin(Process {
                pid: Some(fork.pid),
                born: fork.time,
                arguments: parent.arguments.clone(),
                // A parent that has mapped nothing is skipped, which keeps chains of forks short.
                parent: match parent.mappings.count_at(fork.time) {
                    0 => parent.parent,
                    count => Some((id, count)),
                },
                ..Process::default()
            });
        }
        self.name_thread(fork.time, fork.pid, fork.tid, name);
    }

    fn rename(&mut self, comm: &Comm) {
        if comm.exec {
            self.begin(Process {
                pid: Some(comm.pid),
                born: comm.time,
                ..Process::default()
            });
        }
        let name = self.name_id(comm.name.clone());
        self.name_thread(comm.time, comm.pid, comm.tid, name);
    }

    fn name_thread(&mut self, time: u64, pid: u32, tid: u32, name: NameId) {
        self.thread_names.entry(tid).or_default().push((time, name));
        let process = self.process_mut(pid, time);
        process.threads.insert(tid);
        process.has_ended = false;
    }

    fn name_id(&mut self, name: Text) -> NameId {
        let number = self.names.number(name);
        if number as usize == self.shown_names.len() {
            (self.shown_names).push(self.names[number].to_string_lossy().into());
        }
        NameId(number)
    }

    fn begin(&mut self, mut process: Process) -> ProcessId {
        let id = ProcessId(self.processes.len() as u32);
        self.by_pid.entry(process.pid).or_default().push(id);
        process.pid = process.pid.filter(|&pid| pid != u32::MAX);
        self.processes.push(process);
        id
    }

    fn process_mut(&mut self, pid: u32, time: u64) -> &mut Process {
        let id = self.process_at(Some(pid), time);
        &mut self.processes[id.0 as usize]
    }

    /// A process and a name for work whose owner is unknown. No sample belongs to it.
    pub fn nobody(&mut self) -> (ProcessId, NameId) {
        let process = self.process_at(Some(u32::MAX), 0);
        (process, self.name_id(UNKNOWN.into()))
    }

    /// Who had `pid` at `time`. If no record mentions the pid, this makes an empty process for it.
    pub fn process_at(&mut self, pid: Option<u32>, time: u64) -> ProcessId {
        let lives = self.by_pid.get(&pid).map_or(&[][..], Vec::as_slice);
        current(lives, time, |&id| self.process(id).born).unwrap_or_else(|| {
            self.begin(Process {
                pid,
                ..Process::default()
            })
        })
    }

    /// The last process to have had `pid`.
    pub fn latest(&self, pid: Option<u32>) -> Option<ProcessId> {
        self.by_pid.get(&pid)?.last().copied()
    }

    /// What a thread was called at `time`, or else its main thread.
    pub fn comm_at(&mut self, pid: Option<u32>, tid: u32, time: u64) -> NameId {
        let named = |tid| current(self.thread_names.get(&tid)?, time, |name| name.0);
        match named(tid).or_else(|| named(pid?)) {
            Some((_, name)) => name,
            None if pid == Some(0) => self.name_id("swapper".into()),
            None => self.name_id(UNKNOWN.into()),
        }
    }

    /// How many mappings `process` had made by `time`. Between two, no address changes its meaning.
    pub fn mappings_at(&self, process: ProcessId, time: u64) -> usize {
        self.process(process).mappings.count_at(time)
    }

    /// What was at `address` when `process` had made `count` mappings.
    pub fn find(&self, process: ProcessId, count: usize, address: u64) -> Option<MappingId> {
        let mut layers = self.layers(process, count);
        layers.find_map(|(mappings, count)| mappings.find(count, address).copied())
    }

    /// The mappings of `process`, and then those that it inherited from each ancestor.
    fn layers(
        &self,
        process: ProcessId,
        count: usize,
    ) -> impl Iterator<Item = (&Overlay<MappingId>, usize)> {
        std::iter::successors(Some((process, count)), |&(id, _)| self.process(id).parent)
            .map(|(id, count)| (&self.process(id).mappings, count))
    }

    /// The process that `id` stands for.
    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id.0 as usize]
    }

    /// The name that `id` stands for.
    pub fn name(&self, id: NameId) -> &Rc<str> {
        &self.shown_names[id.0 as usize]
    }

    /// The mapping that `id` stands for, and what it maps.
    pub fn mapping(&self, id: MappingId) -> (&Mapping, &Rc<Object>) {
        let mapping = &self.mappings[id.0];
        (mapping, &self.objects[mapping.object.0])
    }

    /// Whether any process has mapped `object`.
    pub fn has_mapped(&self, object: &Object) -> bool {
        self.objects.contains(object)
    }

    /// The path of a sample's cgroup.
    pub fn cgroup(&self, id: Option<u32>) -> Option<&Rc<str>> {
        self.cgroups.get(&id?)
    }

    /// The processes that have not ended, by pid, as records that say they were always so.
    pub(crate) fn living(&self) -> impl Iterator<Item = Sideband> + '_ {
        let latest = self.by_pid.values().filter_map(|lives| lives.last());
        let living = latest.filter(|&&id| !self.process(id).has_ended);
        let mut pids: Vec<(u32, ProcessId)> = living
            .filter_map(|&id| Some((self.process(id).pid?, id)))
            .collect();
        pids.sort_unstable();
        pids.into_iter().flat_map(|(pid, id)| self.records(pid, id))
    }

    fn records(&self, pid: u32, id: ProcessId) -> Vec<Sideband> {
        let process = self.process(id);
        let mut records = Vec::new();
        for &tid in &process.threads {
            let names = self.thread_names.get(&tid).and_then(|names| names.last());
            records.extend(names.map(|(_, name)| {
                Sideband::Comm(Comm {
                    pid,
                    tid,
                    name: Text::clone(&self.names[name.0]),
                    ..Comm::default()
                })
            }));
        }
        records.extend(process.arguments.as_ref().map(|arguments| {
            Sideband::CommandLine(CommandLine {
                time: 0,
                pid,
                arguments: arguments.to_vec(),
            })
        }));
        let layers: Vec<_> = self.layers(id, self.mappings_at(id, u64::MAX)).collect();
        for (mappings, count) in layers.into_iter().rev() {
            for &id in mappings.visible(count) {
                let (mapping, object) = self.mapping(id);
                records.push(Sideband::Mmap(mapping.record(pid, object)));
            }
        }
        records
    }
}
