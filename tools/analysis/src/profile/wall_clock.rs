// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns a recording by `record --off-cpu` into nanoseconds for each stack.
//!
//! Its context switches give each thread's exact time in each state, and the stacks where it
//! blocked. Its other samples only say how the running time is to be shared out.

use std::collections::BTreeMap;

use pmi_client::Words;
use pmi_processes::ProcessId;
use pmi_recording::{Sample, State};

use super::entry::{Link, Mode, Place};
use super::frame::Detail;
use super::guests::apportion;
use super::observed::Observed;
use super::Profile;

/// How the names begin of the kernel's functions that switch tasks, and of those that call them
/// on the way back from an exception. They top every such stack, and say nothing of its cause.
const SCHEDULER: [&str; 19] = [
    "__schedule",
    "schedule",
    "io_schedule",
    "preempt_schedule",
    "dynamic_preempt_schedule",
    "arm64_preempt_schedule",
    "raw_irqentry_exit",
    "dynamic_irqentry_exit",
    "irqentry_exit",
    "exit_to_user_mode",
    "arm64_exit_to_",
    "do_notify_resume",
    "work_pending",
    "__cond_resched",
    "el0_",
    "el0t_",
    "__el0_",
    "el1_interrupt",
    "el1h_64_irq",
];

/// When the time that a switch's sample accounts for began.
pub(super) fn start_of(switch: &Sample) -> u64 {
    switch.counts.clone().fold(switch.time, u64::saturating_sub)
}

impl Profile {
    /// Counts the time in each state that the sample of a context switch has.
    pub(super) fn add_switch(&mut self, switch: &Sample) {
        let process = self.machine.process_at(switch.pid, switch.time);
        let mut from = start_of(switch);
        for (state, length) in State::ALL.into_iter().zip(switch.counts.clone()) {
            let to = from.saturating_add(length);
            for (start, end) in self.within_spans(from, to) {
                let mut part = Observed {
                    event: 0,
                    state,
                    time: end,
                    period: end - start,
                    ..switch.into()
                };
                self.about.first_time = self.about.first_time.min(start);
                self.about.last_time = self.about.last_time.max(end);
                match state {
                    State::Running => {
                        let context = self.context(&part, process);
                        let ran = self.running.entry((process, context.tid));
                        let (latest, sum) = ran.or_insert((context, 0));
                        (*latest, *sum) = (context, sum.saturating_add(part.period));
                        continue;
                    }
                    State::Unknown => {
                        (part.pc, part.cut, part.user_link) = (0, None, None);
                        (part.kernel_stack, part.user_stack) = <(Words, Words)>::default();
                    }
                    State::Asleep | State::Waiting => {}
                }
                self.count(&part, process, (0, None));
            }
            from = to;
        }
    }

    /// The parts of a stretch of time that were asked for.
    fn within_spans(&self, mut from: u64, to: u64) -> Vec<(u64, u64)> {
        let all = [0..=u64::MAX];
        let spans = self.spans.as_deref().unwrap_or(&all).iter();
        let parts = spans.filter_map(|span| {
            let (start, end) = (from.max(*span.start()), to.min(*span.end()));
            from = from.max(end);
            (start < end).then_some((start, end))
        });
        parts.collect()
    }

    /// Gives the samples of running threads their time, and ends the other stacks at their cause.
    pub(super) fn settle_wall_clock(&mut self) {
        let mut sampled: BTreeMap<(ProcessId, u32), Vec<usize>> = BTreeMap::new();
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
            if entry.context.state == State::Running {
                entry.weight = 0;
                let thread = (entry.context.process, entry.context.tid);
                sampled.entry(thread).or_default().push(index);
            } else {
                self.drop_scheduler_frames(index);
            }
        }
        // A clock that does not see the kernel must not lend the kernel's time to user code.
        let sees_all = !self.about.metadata.events[0].exclude_kernel;
        for (thread, (context, ran)) in std::mem::take(&mut self.running) {
            let indices = sampled.remove(&thread).unwrap_or_default();
            let periods: Vec<u64> = indices.iter().map(|&i| self.entries[i].sampled).collect();
            let seen = match periods.iter().sum() {
                1.. if sees_all => ran,
                sum => ran.min(sum),
            };
            for (index, weight) in indices.into_iter().zip(apportion(seen, &periods)) {
                self.entries[index].weight = weight;
            }
            self.add_unsampled(context, Place::NotSampled, ran - seen);
        }
    }

    fn drop_scheduler_frames(&mut self, index: usize) {
        let stack = &self.entries[index].stack;
        let inner = stack[..stack.len() - 1].iter().take_while(|location| {
            matches!(location.place, Place::Kernel(_)) && {
                let function = &self.frames(**location, Detail::Functions)[0].function;
                SCHEDULER.iter().any(|start| function.starts_with(start))
            }
        });
        let count = inner.count();
        let entry = &mut self.entries[index];
        entry.stack = entry.stack[count..].into();
        let links = entry.links.iter().filter_map(|link| {
            let callee = link.callee.checked_sub(count)?;
            Some(Link { callee, ..*link })
        });
        entry.links = links.collect();
        if matches!(entry.stack[0].place, Place::Mapped(_) | Place::Unmapped) {
            entry.context.mode = Mode::User;
        }
    }
}
