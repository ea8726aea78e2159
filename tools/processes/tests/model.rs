// SPDX-License-Identifier: MIT OR Apache-2.0

//! Forks, execs and exits, as a report and a rotation see them.

use pmi_processes::{History, Machine};
use pmi_recording::{Comm, Exit, Fork, Mmap, Sideband};

const SECOND: u64 = 1_000_000_000;

fn mmap(time: u64, pid: u32, path: &str) -> Sideband {
    Sideband::Mmap(Mmap {
        time,
        pid,
        start: 0x1000,
        length: 0x1000,
        path: path.into(),
        ..Mmap::default()
    })
}

fn comm(time: u64, (pid, tid): (u32, u32), name: &str, exec: bool) -> Sideband {
    Sideband::Comm(Comm {
        time,
        pid,
        tid,
        name: name.into(),
        exec,
    })
}

fn fork(time: u64, pid: u32, tid: u32) -> Sideband {
    Sideband::Fork(Fork {
        time,
        pid,
        tid,
        parent_pid: 1,
        parent_tid: 1,
    })
}

fn exit(time: u64, pid: u32, tid: u32) -> Sideband {
    Sideband::Exit(Exit { time, pid, tid })
}

fn machine(records: impl IntoIterator<Item = Sideband>) -> Machine {
    let mut machine = Machine::default();
    machine.start_over(records);
    machine
}

fn file_at(machine: &mut Machine, pid: u32, time: u64) -> Option<String> {
    let process = machine.process_at(Some(pid), time);
    let found = machine.find(machine.layout_at(process, time), 0x1800)?;
    Some(machine.mapping(found).1.path.to_string())
}

#[test]
fn an_address_means_what_was_mapped_at_the_time() {
    let mut machine = machine([
        mmap(0, 1, "shell"),
        fork(10, 2, 2),
        mmap(20, 1, "plugin"),
        comm(30, (2, 2), "app", true),
        mmap(40, 2, "app"),
        fork(50, 2, 2),
    ]);
    let asked = [(1, 5), (1, 25), (2, 25), (2, 35), (2, 45), (2, 55), (3, 55)];
    let files = asked.map(|(pid, time)| file_at(&mut machine, pid, time).unwrap_or_default());
    assert_eq!(files, ["shell", "plugin", "shell", "", "app", "plugin", ""]);
}

#[test]
fn a_thread_takes_its_creators_name_until_it_has_its_own() {
    let mut machine = machine([
        comm(0, (1, 1), "main", false),
        fork(10, 1, 2),
        comm(20, (1, 2), "worker", false),
    ]);
    let names = [15, 25].map(|time| machine.comm_at(Some(1), 2, time));
    assert_eq!(names.map(|id| &**machine.name(id)), ["main", "worker"]);
}

#[test]
fn a_new_file_gets_the_living_processes_and_then_the_recent_changes() {
    let late = exit(5 * SECOND, 2, 2);
    let mut history = History::default();
    for record in [
        comm(0, (1, 1), "sh", false),
        mmap(0, 1, "/replaced"),
        mmap(1, 1, "/sh"),
        fork(2, 2, 2),
        fork(3, 3, 3),
        comm(4, (3, 3), "ls", true),
        fork(5, 4, 4),
        exit(6, 4, 4),
        late.clone(),
    ] {
        history.remember(record);
    }
    history.settle(5 * SECOND);
    let expected = [
        comm(0, (1, 1), "sh", false),
        mmap(0, 1, "/sh"),
        comm(0, (2, 2), "sh", false),
        mmap(0, 2, "/sh"),
        comm(0, (3, 3), "ls", false),
        late,
    ];
    assert_eq!(history.take_records(), expected);
}

#[test]
fn a_process_outlives_its_main_thread_and_many_short_children() {
    let mut history = History::default();
    history.remember(comm(0, (1, 1), "server", false));
    history.remember(mmap(0, 1, "/server"));
    history.remember(fork(1, 1, 2));
    for child in 10..5000 {
        let time = u64::from(child) * SECOND;
        history.remember(fork(time, child, child));
        history.remember(exit(time, child, child));
        history.settle(time);
    }
    history.remember(exit(5000 * SECOND, 1, 1));
    history.settle(u64::MAX);
    let expected = [comm(0, (1, 2), "server", false), mmap(0, 1, "/server")];
    assert_eq!(history.take_records(), expected);
}
