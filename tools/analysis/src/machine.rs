// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each process had mapped, and what each thread was called, at any time of a recording.

use std::path::PathBuf;
use std::rc::Rc;

use pmi_recording::{BuildId, FileStamp};
use rustc_hash::FxHashMap;

use crate::names::UNKNOWN;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct ProcessId(pub u32);

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct NameId(pub u32);

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct MappingId(u32);

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct ObjectId(u32);

/// A file that holds code. Two with one path differ in their build-ids.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) struct Object {
    pub path: PathBuf,
    pub build_id: Option<BuildId>,
    pub stamp: Option<FileStamp>,
    /// Whether `path` led elsewhere even at the time.
    pub foreign: bool,
    /// Which of the recording's copies it is.
    pub saved: Option<u32>,
}

impl Object {
    /// Whether it is more than memory with a label, such as `[vdso]` or `//anon`.
    pub fn is_file(&self) -> bool {
        let path = self.path.to_string_lossy();
        path.starts_with('/')
            && !["//anon", "/memfd:", "/dev/zero"]
                .iter()
                .any(|p| path.starts_with(p))
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Of `start`, in the file.
    pub offset: u64,
    pub object: ObjectId,
}

/// One program in one process: a fork or an exec begins another.
pub(crate) struct Process {
    pub pid: Option<u32>,
    pub arguments: Vec<String>,
    born: u64,
    /// After a fork: whose mappings it shares, and how many there were.
    parent: Option<(ProcessId, usize)>,
    mappings: Vec<(u64, MappingId)>,
}

/// Gives equal values one number.
struct Interner<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interner<T> {
    fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

/// Changes must be told in order of time. Questions may come in any order.
#[derive(Default)]
pub(crate) struct Machine {
    processes: Vec<Process>,
    by_pid: FxHashMap<Option<u32>, Vec<ProcessId>>,
    thread_names: FxHashMap<u32, Vec<(u64, NameId)>>,
    names: Interner<Rc<str>>,
    mappings: Interner<Mapping>,
    objects: Interner<Object>,
    /// By the low half of the id, which is all that a sample has.
    cgroups: FxHashMap<u32, Rc<str>>,
}

/// The last of `items` that had begun at `time`. Something that was running before it was first
/// noticed is taken to have been the same all along.
fn current<T: Copy>(items: &[T], time: u64, began: impl Fn(&T) -> u64) -> Option<T> {
    let after = items.partition_point(|item| began(item) <= time);
    items.get(after.saturating_sub(1)).copied()
}

impl Machine {
    /// A new thread, which is also a new process if `pid` is not `parent_pid`.
    pub fn fork(
        &mut self,
        time: u64,
        (pid, tid): (u32, u32),
        (parent_pid, parent_tid): (u32, u32),
    ) {
        let name = self.comm_at(Some(parent_pid), parent_tid, time);
        self.thread_names.entry(tid).or_default().push((time, name));
        if pid != parent_pid {
            let parent = self.process_at(Some(parent_pid), time);
            let shared = self.mappings_at(parent, time);
            let arguments = self.process(parent).arguments.clone();
            let child = self.begin(Some(pid), time, Some((parent, shared)));
            self.processes[child.0 as usize].arguments = arguments;
        }
    }

    pub fn exec(&mut self, time: u64, pid: u32) {
        self.begin(Some(pid), time, None);
    }

    pub fn rename(&mut self, time: u64, tid: u32, name: &str) {
        let name = NameId(self.names.number(name.into()));
        self.thread_names.entry(tid).or_default().push((time, name));
    }

    pub fn set_arguments(&mut self, time: u64, pid: u32, arguments: Vec<String>) {
        let process = self.process_at(Some(pid), time);
        self.processes[process.0 as usize].arguments = arguments;
    }

    pub fn map(
        &mut self,
        time: u64,
        pid: u32,
        range: std::ops::Range<u64>,
        offset: u64,
        file: Object,
    ) {
        let mapping = Mapping {
            start: range.start,
            end: range.end,
            offset,
            object: ObjectId(self.objects.number(file)),
        };
        let mapping = MappingId(self.mappings.number(mapping));
        let process = self.process_at(Some(pid), time);
        self.processes[process.0 as usize]
            .mappings
            .push((time, mapping));
    }

    pub fn set_cgroup(&mut self, id: u64, path: &str) {
        self.cgroups.insert(id as u32, path.into());
    }

    fn begin(
        &mut self,
        pid: Option<u32>,
        born: u64,
        parent: Option<(ProcessId, usize)>,
    ) -> ProcessId {
        let id = ProcessId(self.processes.len() as u32);
        self.processes.push(Process {
            pid: pid.filter(|&pid| pid != u32::MAX),
            arguments: Vec::new(),
            born,
            parent,
            mappings: Vec::new(),
        });
        self.by_pid.entry(pid).or_default().push(id);
        id
    }

    /// Stands for a process that cannot be told, and that no sample belongs to.
    pub fn nobody(&mut self) -> (ProcessId, NameId) {
        (
            self.process_at(Some(u32::MAX), 0),
            NameId(self.names.number(UNKNOWN.into())),
        )
    }

    /// Who had `pid` at `time`. A process that nothing was told of is known by its pid alone.
    pub fn process_at(&mut self, pid: Option<u32>, time: u64) -> ProcessId {
        let lives = self.by_pid.get(&pid).map_or(&[][..], Vec::as_slice);
        current(lives, time, |&id| self.process(id).born)
            .unwrap_or_else(|| self.begin(pid, 0, None))
    }

    pub fn comm_at(&mut self, pid: Option<u32>, tid: u32, time: u64) -> NameId {
        let named = |tid| current(self.thread_names.get(&tid)?, time, |name| name.0);
        match named(tid).or_else(|| named(pid?)) {
            Some((_, name)) => name,
            None if pid == Some(0) => NameId(self.names.number("swapper".into())),
            None => NameId(self.names.number(UNKNOWN.into())),
        }
    }

    /// How many mappings `process` had made by `time`. While that stays, so do its addresses.
    pub fn mappings_at(&self, process: ProcessId, time: u64) -> usize {
        let mappings = &self.process(process).mappings;
        mappings.partition_point(|mapping| mapping.0 <= time)
    }

    /// The newest of the first `count` mappings of `process` that holds `address`.
    pub fn find(&self, process: ProcessId, count: usize, address: u64) -> Option<MappingId> {
        let mut next = Some((process, count));
        while let Some((process, count)) = next {
            let process = self.process(process);
            let mut newest_first = process.mappings[..count].iter().rev().map(|made| made.1);
            let found = newest_first.find(|id| {
                let mapping = &self.mappings.values[id.0 as usize];
                (mapping.start..mapping.end).contains(&address)
            });
            if found.is_some() {
                return found;
            }
            next = process.parent;
        }
        None
    }

    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id.0 as usize]
    }

    pub fn name(&self, id: NameId) -> &Rc<str> {
        &self.names.values[id.0 as usize]
    }

    pub fn mapping(&self, id: MappingId) -> (&Mapping, &Object) {
        let mapping = &self.mappings.values[id.0 as usize];
        (mapping, &self.objects.values[mapping.object.0 as usize])
    }

    pub fn cgroup(&self, id: Option<u32>) -> Option<&Rc<str>> {
        self.cgroups.get(&id?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(machine: &mut Machine, time: u64, pid: u32, path: &str) {
        let file = Object {
            path: path.into(),
            ..Object::default()
        };
        machine.map(time, pid, 0x1000..0x2000, 0, file);
    }

    fn file_at(machine: &mut Machine, pid: u32, time: u64) -> Option<String> {
        let process = machine.process_at(Some(pid), time);
        let found = machine.find(process, machine.mappings_at(process, time), 0x1800)?;
        Some(machine.mapping(found).1.path.display().to_string())
    }

    #[test]
    fn an_address_means_what_was_mapped_at_the_time() {
        let mut machine = Machine::default();
        map(&mut machine, 0, 1, "shell");
        machine.fork(10, (2, 2), (1, 1));
        map(&mut machine, 20, 1, "plugin");
        machine.exec(30, 2);
        map(&mut machine, 40, 2, "app");
        machine.fork(50, (2, 2), (1, 1));

        let asked = [(1, 5), (1, 25), (2, 25), (2, 35), (2, 45), (2, 55), (3, 55)];
        let files = asked.map(|(pid, time)| file_at(&mut machine, pid, time).unwrap_or_default());
        assert_eq!(files, ["shell", "plugin", "shell", "", "app", "plugin", ""]);
    }

    #[test]
    fn a_thread_takes_its_creators_name_until_it_has_its_own() {
        let mut machine = Machine::default();
        machine.rename(0, 1, "main");
        machine.fork(10, (1, 2), (1, 1));
        machine.rename(20, 2, "worker");
        let names = [15, 25].map(|time| machine.comm_at(Some(1), 2, time));
        assert_eq!(names.map(|id| &**machine.name(id)), ["main", "worker"]);
    }
}
