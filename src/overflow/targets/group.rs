// SPDX-License-Identifier: GPL-2.0

//! Counters that share a running time: those of one CPU, or all those of a task target.

use crate::{
    abi::*,
    arch::pmu::CPU_CYCLES,
    overflow::{
        counters::{Counters, Member},
        governor::rate_check::{RateCheck, Reading, Running},
        sampler::{period, Sampler},
    },
    stream::{config::MAX_EVENTS, rate::Rate, source::Audit},
    sys::perf::{Attached, Where},
};
use kernel::prelude::*;

pub(super) struct Group {
    pub(super) attached: KVVec<(Where, Attached<Sampler>)>,
    checks: [RateCheck; MAX_EVENTS],
}

/// What the samplers of `members` have seen of event `index`.
fn read_gauges(members: &[Member], index: usize, running: Running) -> Reading {
    let empty = Reading {
        running,
        ..Default::default()
    };
    members.iter().fold(empty, |sum, member| {
        member.gauges[index].add_to(sum, &member.buffer.accounts.samples[index])
    })
}

fn counts_every_cycle(event: &pmi_event) -> bool {
    event.code == CPU_CYCLES && event.flags == 0
}

impl Group {
    /// `running` is where the clock that is later given to [`Self::check_rates`] stands now.
    pub(super) fn new(members: &[Member], running: Running) -> Self {
        let check = |index| RateCheck::new(read_gauges(members, index, running));
        Self {
            attached: KVVec::new(),
            checks: core::array::from_fn(check),
        }
    }

    /// The counters of event `index`.
    pub(super) fn of(&self, index: usize) -> impl Iterator<Item = &Attached<Sampler>> {
        let all = self.attached.iter().map(|(_, counter)| counter);
        all.filter(move |counter| counter.tag == index)
    }

    /// Warns of counters that found no room. Returns how many, with their copies, are attached.
    pub(super) fn inspect(&self, counters: &Counters) -> usize {
        let mut alive = 0;
        for (place, counter) in self.attached.iter() {
            let family = counter.family();
            alive += family.members as usize;
            if family.failed {
                let hit = counters.members.iter().filter(|one| one.is_in(*place));
                hit.for_each(|member| member.buffer.warn(PMI_WARN_NO_COUNTER));
            }
        }
        alive
    }

    /// Corrects the periods of `members` that miss their rate over the time that the group has run.
    pub(super) fn check_rates(
        &mut self,
        counters: &Counters,
        members: &[Member],
        running: Running,
    ) -> Audit {
        let mut found = Audit::Settled;
        for index in 0..counters.plan.config.sampled() {
            let Some(rate @ Rate::Hertz(hertz)) = counters.plan.rate(index) else {
                continue;
            };
            let event = &counters.plan.config.events[index];
            // Any other event can become rare at any moment.
            if !counts_every_cycle(event) {
                found = Audit::Watchful;
            }
            // The sampler follows the clock rate by itself, and better than a doubtful time can.
            if running.doubt_ns != 0 && counts_every_cycle(event) {
                continue;
            }
            let guesses = members
                .iter()
                .map(|member| member.first_period(event, rate));
            let guess = guesses.min().unwrap_or(1);
            let now = read_gauges(members, index, running);
            let Some(correction) = self.checks[index].review(hertz, guess, now) else {
                continue;
            };
            found = Audit::Watchful;
            for member in members {
                member.gauges[index].correct(correction.period);
            }
            if correction.is_urgent {
                for counter in self.of(index) {
                    counter.change_each(|event| period::rescale(event, correction.period));
                }
            }
        }
        found
    }

    pub(super) fn hasten(&self, index: usize, period: u32) {
        for counter in self.of(index) {
            counter.change_each(|event| period::hasten(event, period));
        }
    }
}
