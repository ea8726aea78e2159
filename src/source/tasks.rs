// SPDX-License-Identifier: GPL-2.0

//! Samples processes, with their threads and future children.
//!
//! A task's events survive hotplug, so they are made once, for offline CPUs too.

use super::Post;
use crate::{
    abi::*,
    config::Config,
    sys::{perf::Scope, task},
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

pub(super) struct Tasks {
    pub(super) posts: KVec<Post>,
    threads: KVVec<ARef<Task>>,
}

impl Tasks {
    pub(super) fn new(posts: KVec<Post>) -> Self {
        Self {
            posts,
            threads: KVVec::new(),
        }
    }

    pub(super) fn start(&mut self, config: &Config) -> Result {
        // List them all first. A thread that began later might have inherited our counters.
        let threads = self.list_threads(config)?;
        for post in &mut self.posts {
            if let Some((pmu, cost)) = post.fit {
                post.port.begin(pmu, cost);
            }
        }

        let on_exec = config.has(PMI_CONFIG_ON_EXEC);
        for thread in threads {
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
            let scope = Scope::Task {
                task: &thread,
                on_exec,
            };
            let mut posts = self.posts.iter_mut().filter(|post| post.fit.is_some());
            match posts.try_for_each(|post| post.port.attach(scope)) {
                Ok(()) => self.threads.push(thread, GFP_KERNEL)?,
                // It has exited meanwhile.
                Err(error) if error == ESRCH => {}
                Err(error) => return Err(error),
            }
        }
        if self.threads.is_empty() {
            return Err(ESRCH);
        }
        Ok(())
    }

    fn list_threads(&self, config: &Config) -> Result<KVVec<ARef<Task>>> {
        let each = self.posts.len() * config.events().len();
        let limit = (PMI_MAX_TASK_COUNTERS as usize)
            .checked_div(each)
            .ok_or(EINVAL)?;
        let mut all = KVVec::<ARef<Task>>::new();
        for &pid in config.pids() {
            let threads = task::threads(pid, limit.saturating_sub(all.len()))?;
            // Two ids may name one process.
            let process = threads.first().map(|thread| task::process_id(thread));
            if all
                .iter()
                .all(|known| Some(task::process_id(known)) != process)
            {
                for thread in threads {
                    all.push(thread, GFP_KERNEL)?;
                }
            }
        }
        Ok(all)
    }

    pub(super) fn stop(&mut self) {
        self.posts.iter_mut().for_each(|post| post.port.end());
        self.threads = KVVec::new();
    }

    /// Every counter has left its task. If that was not by an exit, perf took it off a setuid
    /// program.
    pub(super) fn explain_end(&self) {
        if self
            .threads
            .iter()
            .any(|thread| !task::is_exiting(thread) || task::is_setid(thread))
        {
            self.posts
                .iter()
                .for_each(|post| post.port.lane.warn(PMI_WARN_DETACHED));
        }
    }
}
