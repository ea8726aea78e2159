// SPDX-License-Identifier: GPL-2.0

//! Samples processes, with their threads and future children.
//!
//! Each thread gets one counter for each event and PMU, which follows it across that PMU's CPUs
//! and survives hotplug. New threads inherit copies. A thread whose creator had no counter yet
//! inherits none, so the threads are listed again until none is found without.

use super::{group::Group, target::Target};
use crate::{
    abi::*,
    overflow::{counters::Counters, delivery::Routes, governor::rate_check::Running},
    stream::source::Audit,
    sys::{
        perf::{Scope, Where},
        task,
    },
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

/// The most listings at the start. Audits find what these leave.
const MAX_LISTINGS: u32 = 16;
/// A thread inherits before it is listed, so some audits look again for one that was in between.
const LATE_LISTINGS: u32 = 25;
/// An audit visits every counter. It is skipped once for each so many, which bounds its share.
const COUNTERS_AN_AUDIT: usize = 2000;

struct Process {
    /// Any of its threads, alive or not.
    thread: ARef<Task>,
    exec_id: u64,
}

pub(crate) struct Tasks {
    group: Group,
    counters: Counters,
    /// The counters that each thread gets, in the order in which it gets them.
    wanted: KVec<(Where, usize)>,
    processes: KVec<Process>,
    /// The threads that we attached to.
    threads: KVVec<ARef<Task>>,
    late_listings: u32,
    audits_to_skip: usize,
}

impl Tasks {
    pub(crate) fn start(counters: Counters, pids: &[u32], routes: &Routes) -> Result<Self> {
        let (mut wanted, mut processes) = (KVec::new(), KVec::new());
        for place in counters.places_for_tasks(routes)? {
            for tag in counters.tags() {
                wanted.push((place, tag), GFP_KERNEL)?;
            }
        }
        for &pid in pids {
            let thread = task::find(pid)?;
            let exec_id = task::exec_id(&thread);
            processes.push(Process { thread, exec_id }, GFP_KERNEL)?;
        }
        let mut tasks = Self {
            group: Group::new(&counters.members, Running::default()),
            counters,
            wanted,
            processes,
            threads: KVVec::new(),
            late_listings: LATE_LISTINGS,
            audits_to_skip: 0,
        };
        for listing in 0..MAX_LISTINGS {
            if !tasks.attach_to_new_threads(listing == 0)? {
                break;
            }
        }
        if tasks.threads.is_empty() {
            return Err(ESRCH);
        }
        Ok(tasks)
    }

    /// Returns whether it found any.
    fn attach_to_new_threads(&mut self, is_first: bool) -> Result<bool> {
        let limit = (PMI_MAX_TASK_COUNTERS as usize).checked_div(self.wanted.len());
        let (limit, mut listed) = (limit.ok_or(EINVAL)?, KVVec::new());
        for process in &self.processes {
            let threads = task::threads(&process.thread, limit.saturating_sub(listed.len()))?;
            // A lone thread was not missed, and after an `exec` all descend from one that was not.
            // If those have no counters, perf has taken them off a setuid program.
            let may_be_new = |thread: &Task| task::exec_id(thread) == process.exec_id;
            if is_first || threads.len() > 1 {
                for thread in threads.into_iter().filter(|t| is_first || may_be_new(t)) {
                    listed.push(thread, GFP_KERNEL)?;
                }
            }
        }

        let before = self.threads.len();
        for thread in listed {
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
            match self.attach(&thread) {
                Ok(true) => self.threads.push(thread, GFP_KERNEL)?,
                // `ESRCH` means that it has exited meanwhile.
                Err(error) if error != ESRCH => return Err(error),
                _ => {}
            }
        }
        Ok(self.threads.len() > before)
    }

    /// Gives `task` the counters that it lacks, and returns whether it lacked any.
    fn attach(&mut self, task: &Task) -> Result<bool> {
        let has = |&(place, tag): &(Where, usize)| self.counters.is_on(task, place, tag);
        // What a thread inherits is the start of the list, and usually all of it.
        if self.wanted.last().is_some_and(has) {
            return Ok(false);
        }
        let inherited = self.wanted.iter().take_while(|one| has(one)).count();
        let on_exec = self.counters.plan.config.has(PMI_CONFIG_ON_EXEC);
        for &(place, tag) in self.wanted.iter().skip(inherited) {
            let scope = Scope::Task { task, on_exec };
            let counter = self.counters.attach(tag, place, scope)?;
            self.group.attached.push((place, counter), GFP_KERNEL)?;
        }
        Ok(true)
    }

    fn warn(&self, warning: u32) {
        let members = self.counters.members.iter();
        members.for_each(|member| member.buffer.warn(warning));
    }
}

impl Target for Tasks {
    fn inspect(&mut self) -> bool {
        let alive = self.group.inspect(&self.counters);
        self.audits_to_skip = alive.max(self.group.attached.len()) / COUNTERS_AN_AUDIT;
        // If the counters did not leave by an exit, perf took them off a setuid program.
        let was_detached =
            |thread: &ARef<Task>| !task::is_exiting(thread) || task::is_setid(thread);
        if alive == 0 && self.threads.iter().any(was_detached) {
            self.warn(PMI_WARN_DETACHED);
        }
        alive > 0
    }

    fn audit(&mut self) -> Audit {
        if self.audits_to_skip > 0 {
            self.audits_to_skip -= 1;
            return Audit::Watchful;
        }
        if self.late_listings > 0 {
            self.late_listings -= 1;
            // Past the limit, it was inheritance that made the threads so many.
            if self.attach_to_new_threads(false).is_err_and(|e| e != E2BIG) {
                self.warn(PMI_WARN_NO_COUNTER);
            }
        }
        // Whoever has yet to `exec` a target is as a rule its parent, and needs no audit to tell of
        // its end.
        let config = &self.counters.plan.config;
        let mut found = match config.has(PMI_CONFIG_ON_EXEC) {
            true => Audit::Settled,
            false => Audit::Watchful,
        };
        if config.has(PMI_CONFIG_FREQUENCY) {
            let times = self.group.of(0).map(|counter| counter.read().1);
            let running = Running {
                ns: times.fold(0, u64::wrapping_add),
                doubt_ns: 0,
            };
            let counters = &self.counters;
            found = found.max(self.group.check_rates(counters, &counters.members, running));
        }
        if self.inspect() {
            found
        } else {
            Audit::Over
        }
    }

    fn hasten(&self, index: usize, period: u32) {
        self.group.hasten(index, period);
    }
}
