// SPDX-License-Identifier: MIT OR Apache-2.0

//! Remembers the living processes, so that each file of a rotation can begin with them.
//!
//! Reading /proc again would not do: samples that are still in the rings may be of a process
//! that has exited or exec'd since.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::{Binary, Comm, CommandLine, KernelSymbols, Mmap, Sideband, Text};

/// How long after its exit record a thread may still be sampled, in nanoseconds.
const AFTERLIFE: u64 = 1_000_000_000;

#[derive(Clone, Default)]
struct Process {
    /// A thread whose name was never logged has `None`.
    threads: BTreeMap<u32, Option<Text>>,
    mappings: Vec<Mmap>,
    arguments: Vec<Text>,
}

#[derive(Default)]
pub(super) struct History {
    processes: BTreeMap<u32, Process>,
    /// Records that samples to come may precede. They are not yet part of `processes`.
    recent: VecDeque<Sideband>,
    pub(super) kernel_symbols: Vec<KernelSymbols>,
    pub(super) binaries: Vec<Binary>,
}

impl History {
    pub(super) fn remember(&mut self, record: Sideband) {
        self.recent.push_back(record);
    }

    /// Forgets the order of what happened well before `time`, and keeps only its outcome.
    pub(super) fn settle(&mut self, time: u64) {
        let limit = time.saturating_sub(AFTERLIFE);
        let old = self
            .recent
            .iter()
            .take_while(|record| record.time() <= limit)
            .count();
        for record in self.recent.drain(..old) {
            apply(&mut self.processes, record);
        }
    }

    /// Gives up all that is known, as the records with which a new file begins.
    pub(super) fn take_records(&mut self) -> Vec<Sideband> {
        let mut records = Vec::new();
        for (pid, process) in std::mem::take(&mut self.processes) {
            let named = process
                .threads
                .into_iter()
                .filter_map(|(tid, name)| Some((tid, name?)));
            let comm = |(tid, name)| Comm {
                time: 0,
                pid,
                tid,
                name,
                exec: false,
            };
            records.extend(named.map(comm).map(Sideband::Comm));
            if !process.arguments.is_empty() {
                let arguments = process.arguments;
                records.push(Sideband::CommandLine(CommandLine {
                    time: 0,
                    pid,
                    arguments,
                }));
            }
            let mappings = process.mappings.into_iter();
            records.extend(mappings.map(|mapping| {
                Sideband::Mmap(Mmap {
                    time: 0,
                    pid,
                    ..mapping
                })
            }));
        }
        records.extend(self.recent.drain(..));
        records
    }
}

/// The saved files that `records` refer to.
pub(super) fn binaries_of(records: &[Sideband]) -> HashSet<u32> {
    let binary = |record: &Sideband| match record {
        Sideband::Mmap(mapping) => mapping.binary,
        _ => None,
    };
    records.iter().filter_map(binary).collect()
}

fn apply(processes: &mut BTreeMap<u32, Process>, record: Sideband) {
    match record {
        Sideband::Mmap(new) => {
            let mappings = &mut processes.entry(new.pid).or_default().mappings;
            let end = |mapping: &Mmap| mapping.start.saturating_add(mapping.length);
            mappings.retain(|old| old.start < new.start || end(old) > end(&new));
            mappings.push(new);
        }
        Sideband::Fork(fork) => {
            let parent = processes.get(&fork.parent_pid);
            let name = parent.and_then(|parent| parent.threads.get(&fork.parent_tid)?.clone());
            if fork.pid != fork.parent_pid {
                let copy = parent.cloned().unwrap_or_default();
                processes.insert(
                    fork.pid,
                    Process {
                        threads: BTreeMap::new(),
                        ..copy
                    },
                );
            }
            processes
                .entry(fork.pid)
                .or_default()
                .threads
                .insert(fork.tid, name);
        }
        Sideband::Exit(exit) => {
            let Some(process) = processes.get_mut(&exit.pid) else {
                return;
            };
            process.threads.remove(&exit.tid);
            if process.threads.is_empty() {
                processes.remove(&exit.pid);
            }
        }
        Sideband::Comm(comm) => {
            let process = processes.entry(comm.pid).or_default();
            if comm.exec {
                *process = Process::default();
            }
            process.threads.insert(comm.tid, Some(comm.name));
        }
        Sideband::CommandLine(line) => {
            if let Some(process) = processes.get_mut(&line.pid) {
                process.arguments = line.arguments;
            }
        }
        Sideband::Cgroup(_) | Sideband::Unknown => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Exit, Fork};

    fn mmap(time: u64, pid: u32, path: &str) -> Sideband {
        Sideband::Mmap(Mmap {
            time,
            pid,
            start: 4096,
            length: 4096,
            path: path.into(),
            ..Mmap::default()
        })
    }

    fn comm(time: u64, pid: u32, name: &str, exec: bool) -> Sideband {
        Sideband::Comm(Comm {
            time,
            pid,
            tid: pid,
            name: name.into(),
            exec,
        })
    }

    fn fork(time: u64, pid: u32) -> Sideband {
        Sideband::Fork(Fork {
            time,
            pid,
            tid: pid,
            parent_pid: 1,
            parent_tid: 1,
        })
    }

    #[test]
    fn a_new_file_gets_the_living_processes_and_then_the_recent_changes() {
        let late = Sideband::Exit(Exit {
            time: 5 * AFTERLIFE,
            pid: 2,
            tid: 2,
        });
        let mut history = History::default();
        for record in [
            comm(0, 1, "sh", false),
            mmap(0, 1, "/replaced"),
            mmap(1, 1, "/sh"),
            fork(2, 2),
            fork(3, 3),
            comm(4, 3, "ls", true),
            fork(5, 4),
            Sideband::Exit(Exit {
                time: 6,
                pid: 4,
                tid: 4,
            }),
            late.clone(),
        ] {
            history.remember(record);
        }
        history.settle(5 * AFTERLIFE);
        let expected = [
            comm(0, 1, "sh", false),
            mmap(0, 1, "/sh"),
            comm(0, 2, "sh", false),
            mmap(0, 2, "/sh"),
            comm(0, 3, "ls", false),
            late,
        ];
        assert_eq!(history.take_records(), expected);
    }
}
