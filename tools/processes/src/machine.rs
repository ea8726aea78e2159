// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each process had mapped, and what each thread was called, at any time of a recording.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use pmi_recording::{Code, Comm, CommandLine, Fork, Mmap, Sideband, Text};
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

/// A process's address space at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    process: ProcessId,
    mappings: usize,
    code: usize,
}

impl Layout {
    /// How many changes led to it. Two layouts of a process with the same number are the same.
    pub fn changes(&self) -> usize {
        self.mappings + self.code
    }
}

/// One program in one process: a fork or an exec begins another.
#[derive(Default)]
pub struct Process {
    /// `None` outside the recorder's namespace.
    pub pid: Option<u32>,
    arguments: Option<Rc<Vec<Text>>>,
    born: u64,
    /// After a fork: what lies under its own mappings.
    parent: Option<Layout>,
    mappings: Overlay<MappingId>,
    /// The functions that a JIT made. They outlast changes to the protection of their memory,
    /// which are logged as new mappings.
    code: Overlay<MappingId>,
    /// The first file that it mapped, which is the program itself.
    program: Option<MappingId>,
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
            Sideband::Code(code) => self.add_code(code),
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
        let object = Object::of(map);
        let is_file = object.is_file();
        let extent = map.start..map.start.saturating_add(map.length);
        let id = self.mapping_id(extent.clone(), map.offset, object);
        let process = self.process_mut(map.pid, map.time);
        process.mappings.push(map.time, extent, id);
        process.program = process.program.or(is_file.then_some(id));
    }

    fn add_code(&mut self, code: &Code) {
        let extent = code.start..code.start.saturating_add(code.length);
        let id = self.mapping_id(extent.clone(), 0, Object::of_code(code));
        self.process_mut(code.pid, code.time)
            .code
            .push(code.time, extent, id);
    }

    fn mapping_id(
        &mut self,
        Range { start, end }: Range<u64>,
        offset: u64,
        object: Object,
    ) -> MappingId {
        let object = ObjectId(self.objects.number(object));
        MappingId(self.mappings.number(Mapping {
            start,
            end,
            offset,
            object,
        }))
    }

    fn fork(&mut self, fork: &Fork) {
        let name = self.comm_at(Some(fork.parent_pid), fork.parent_tid, fork.time);
        if fork.pid != fork.parent_pid {
            let id = self.process_at(Some(fork.parent_pid), fork.time);
            let (parent, layout) = (self.process(id), self.layout_at(id, fork.time));
            self.begin(Process {
                pid: Some(fork.pid),
                born: fork.time,
                arguments: parent.arguments.clone(),
                // A parent that has mapped nothing is skipped, which keeps chains of forks short.
                parent: Some(layout)
                    .filter(|layout| layout.changes() > 0)
                    .or(parent.parent),
                program: parent.program,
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

    /// The address space of `process` at `time`.
    pub fn layout_at(&self, process: ProcessId, time: u64) -> Layout {
        let Process { mappings, code, .. } = self.process(process);
        Layout {
            process,
            mappings: mappings.count_at(time),
            code: code.count_at(time),
        }
    }

    /// What was at `address`.
    pub fn find(&self, layout: Layout, address: u64) -> Option<MappingId> {
        let mapped = (self.layers(layout))
            .find_map(|(process, at)| process.mappings.find(at.mappings, address).copied());
        if mapped.is_some_and(|id| self.mapping(id).1.is_file()) {
            return mapped;
        }
        (self.layers(layout))
            .find_map(|(process, at)| process.code.find(at.code, address).copied())
            .or_else(|| self.moved_program(layout.process, mapped?, address))
            .or(mapped)
    }

    /// To get huge pages, some programs put anonymous memory with the same bytes in the place of
    /// their own code. Nothing else maps there: unlike a library, a program is never unloaded.
    fn moved_program(
        &self,
        process: ProcessId,
        mapped: MappingId,
        address: u64,
    ) -> Option<MappingId> {
        let id = self.process(process).program?;
        let ((memory, object), (program, _)) = (self.mapping(mapped), self.mapping(id));
        // If the move came before the recording, only the code beside it still shows as the file's.
        let touches = memory.start <= program.end && program.start <= memory.end;
        let is_in_file = address >= program.start.saturating_sub(program.offset);
        (object.is_anonymous() && touches && is_in_file).then_some(id)
    }

    /// A process, and then each ancestor as it was at the fork.
    fn layers(&self, layout: Layout) -> impl Iterator<Item = (&Process, Layout)> {
        std::iter::successors(Some(layout), |at| self.process(at.process).parent)
            .map(|at| (self.process(at.process), at))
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
        let layers: Vec<_> = self.layers(self.layout_at(id, u64::MAX)).collect();
        let mappings = layers.into_iter().rev().flat_map(|(process, at)| {
            process
                .mappings
                .visible(at.mappings)
                .chain(process.code.visible(at.code))
        });
        let mut mappings: Vec<MappingId> = mappings.copied().collect();
        // A program that moved its code stays known as the program, though none of its mapping shows.
        let is_moved = |&program: &MappingId| {
            let start = self.mapping(program).0.start;
            !mappings.contains(&program)
                && self.find(self.layout_at(id, u64::MAX), start) == Some(program)
        };
        if let Some(program) = process.program.filter(is_moved) {
            mappings.insert(0, program);
        }
        for id in mappings {
            let (mapping, object) = self.mapping(id);
            records.push(mapping.record(pid, object));
        }
        records
    }
}
