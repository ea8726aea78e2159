// SPDX-License-Identifier: GPL-2.0

//! Samples whatever a set of CPUs runs.
//!
//! A CPU that goes offline loses its CPU-bound events for good, so counters are made and released
//! in hotplug callbacks.

use super::{group::Group, target::Target};
use crate::{
    abi::PMI_WARN_NO_COUNTER,
    overflow::{
        counters::{Counters, Member},
        governor::rate_check::Running,
    },
    stream::source::Audit,
    sys::{
        hotplug::{Hotplug, Listener, Listening},
        perf::{Scope, Where},
        time,
    },
};
use core::slice;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// The kernel's account of idle time rests partly on ticks. We trust it to within one part in this
/// many of the time that passes.
const IDLE_PRECISION: u64 = 16;

fn running(cpu: u32) -> Running {
    let now = time::monotonic_ns();
    Running {
        ns: now.saturating_sub(time::idle_ns(cpu)),
        doubt_ns: now / IDLE_PRECISION,
    }
}

struct State {
    /// For each of the stream's members: its counters, while it is online.
    groups: KVVec<Option<Group>>,
    /// The last failure to make a counter.
    outcome: Result,
}

/// A stream's counters, where hotplug can reach them.
#[pin_data]
pub(crate) struct OnlineCpus {
    /// Taken inside the hotplug lock, so nothing under it may take that.
    #[pin]
    state: Mutex<State>,
    counters: Counters,
}

impl OnlineCpus {
    fn position(&self, cpu: u32) -> Option<usize> {
        let mut members = self.counters.members.iter();
        members.position(|member| member.buffer.cpu == cpu)
    }

    fn attach(&self, member: &Member) -> Result<Group> {
        let cpu = member.buffer.cpu;
        let mut group = Group::new(slice::from_ref(member), running(cpu));
        for tag in self.counters.tags() {
            let place = Where::Cpu(cpu);
            let counter = self.counters.attach(tag, place, Scope::Everybody)?;
            group.attached.push((place, counter), GFP_KERNEL)?;
        }
        Ok(group)
    }

    fn each_group(&self, mut visit: impl FnMut(&Member, &mut Group)) {
        let groups = &mut self.state.lock().groups;
        for (member, group) in self.counters.members.iter().zip(groups.iter_mut()) {
            if let Some(group) = group {
                visit(member, group);
            }
        }
    }
}

impl Listener for OnlineCpus {
    fn online(&self, cpu: u32) {
        let state = &mut *self.state.lock();
        let Some(position) = self.position(cpu).filter(|&at| state.groups[at].is_none()) else {
            return;
        };
        let member = &self.counters.members[position];
        match self.attach(member) {
            Ok(group) => state.groups[position] = Some(group),
            Err(error) => {
                member.buffer.warn(PMI_WARN_NO_COUNTER);
                state.outcome = Err(error);
            }
        }
    }

    fn offline(&self, cpu: u32) {
        let groups = &mut self.state.lock().groups;
        if let Some(group) = self.position(cpu).and_then(|at| groups[at].take()) {
            // Only now is a counter's failure still there to see.
            group.inspect(&self.counters);
        }
    }
}

pub(crate) struct Cpus {
    _listening: Listening<OnlineCpus>,
    online: Arc<OnlineCpus>,
}

impl Cpus {
    pub(crate) fn start(counters: Counters, hotplug: &Arc<Hotplug<OnlineCpus>>) -> Result<Self> {
        let mut groups = KVVec::new();
        for _ in &counters.members {
            groups.push(None, GFP_KERNEL)?;
        }
        let state = State {
            groups,
            outcome: Ok(()),
        };
        let online = pin_init!(OnlineCpus { state <- new_mutex!(state), counters });
        let online = Arc::pin_init(online, GFP_KERNEL)?;
        let _listening = hotplug.listen(online.clone())?;
        let outcome = online.state.lock().outcome;
        outcome.map(|()| Self { _listening, online })
    }
}

impl Target for Cpus {
    fn inspect(&mut self) -> bool {
        let counters = &self.online.counters;
        self.online.each_group(|_, group| {
            group.inspect(counters);
        });
        true
    }

    fn audit(&mut self) -> Audit {
        let (counters, mut found) = (&self.online.counters, Audit::Settled);
        self.online.each_group(|member, group| {
            let running = running(member.buffer.cpu);
            found = found.max(group.check_rates(counters, slice::from_ref(member), running));
        });
        self.inspect();
        found
    }

    fn hasten(&self, index: usize, period: u32) {
        self.online
            .each_group(|_, group| group.hasten(index, period));
    }
}
