// SPDX-License-Identifier: GPL-2.0

//! The pace of one event on one CPU: what the governor is told, and what follows from its answer.

use super::{
    exclusive::{self, Code, Stepper},
    place::Place,
};
use crate::{
    abi::*,
    config::{self, MAX_EVENTS},
    governor::{Governor, Interval, Rate},
    lane::Lane,
    plan::Plan,
    record::{Header, SAMPLE_WORDS},
    sys::interrupted::{Interrupted, Tenure},
};

/// What a plain sample in one mode needs.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    /// Ticks after the clock's anchor in which it may be taken. Zero shuts it.
    pub(super) span: u64,
    pub(super) header: Header,
}

/// Where things stood at the last review.
#[derive(Clone, Copy)]
struct Mark {
    time: u64,
    overflows: u64,
    tenure: Tenure,
}

// So aligned, its size is a power of two, and the plain path finds it with a shift. What that path
// reads comes first.
#[repr(C, align(64))]
pub(super) struct Slot {
    pub(super) user: Shortcut,
    pub(super) kernel: Shortcut,
    pub(super) plain_skid: u32,
    pub(super) governor: Governor,
    pub(super) event: pmi_event,
    index: usize,
    /// Whether the stream's samples need nothing but the interrupted registers and task.
    simple: bool,
    /// Overflows that gave no sample.
    skipped: u64,
    /// Time since the last review that the cost of a plain sample does not cover.
    extra_ns: u64,
    reviewed: Option<Mark>,
    stepper: Stepper,
}

impl Slot {
    pub(super) fn new(plan: &Plan, lane: &Lane, index: usize) -> Self {
        let config = &plan.config;
        let event = config.events[index % MAX_EVENTS];
        let rate = plan.rate(index).unwrap_or(Rate::Period(PMI_MAX_PERIOD));
        let first = config::first_period(&event, rate);
        let seed = (lane.cpu << 8 | index as u32)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9);
        let jitter = config.has(PMI_CONFIG_JITTER).then_some(seed);
        let header = Header::new(PMI_RECORD_SAMPLE, lane.cpu, SAMPLE_WORDS).with_event(index);
        let shortcut = |mode| Shortcut {
            span: 0,
            header: header.with_mode(mode),
        };
        Self {
            user: shortcut(PMI_MODE_USER),
            kernel: shortcut(PMI_MODE_KERNEL),
            plain_skid: 0,
            governor: Governor::new(rate, first, config.max_overhead, jitter),
            event,
            index,
            simple: !super::detail::is_wanted(config)
                && plan.cgroup.is_none()
                && plan.opener.namespace.is_none(),
            skipped: 0,
            extra_ns: 0,
            reviewed: None,
            stepper: Stepper::new(config::follows_instructions(&event)),
        }
    }

    fn counts(&self, exclusion: u32) -> bool {
        self.event.flags & (exclusion | PMI_EVENT_EXCLUDE_HOST) == 0
    }

    fn overflows(&self, lane: &Lane) -> u64 {
        let samples = lane.accounts.samples[self.index % MAX_EVENTS].get();
        samples.wrapping_add(self.skipped)
    }

    pub(super) fn skip(&mut self) {
        self.skipped = self.skipped.wrapping_add(1);
    }

    /// Accounts for an overflow that was not plain.
    pub(super) fn spent(&mut self, extra_ns: u64, skid: u32, lane: &Lane) {
        self.extra_ns = self.extra_ns.saturating_add(extra_ns);
        if self.counts(PMI_EVENT_EXCLUDE_KERNEL) && skid > self.governor.tolerable_skid() {
            self.governor.crowded(self.overflows(lane), skid);
        }
    }

    pub(super) fn review(
        &mut self,
        time: u64,
        cost_ns: u64,
        plan: &Plan,
        lane: &Lane,
        at: &Interrupted,
    ) {
        let now = Mark {
            time,
            overflows: self.overflows(lane),
            tenure: at.tenure(),
        };
        if let Some(last) = self.reviewed {
            let overflows = now.overflows.wrapping_sub(last.overflows);
            if overflows == 0 {
                // Another event brought us here. This one's interval goes on.
                return;
            }
            self.governor.review(&Interval {
                ns: time.wrapping_sub(last.time),
                overflows,
                busy_ns: overflows
                    .saturating_mul(cost_ns)
                    .saturating_add(self.extra_ns),
                unbroken: plan.config.nr_pids == 0 || now.tenure == last.tenure,
            });
        }
        if let Some(rate) = plan.rate(self.index) {
            self.governor.set_rate(rate);
        }
        self.extra_ns = 0;
        self.reviewed = Some(now);
    }

    /// The next period, and the flags of the sample that will end it.
    pub(super) fn next_period(
        &mut self,
        place: &Place,
        carrying: bool,
        at: &Interrupted,
    ) -> (u32, u32) {
        let period = self.governor.next_period();
        let flags = if self.governor.is_throttling() {
            PMI_SAMPLE_THROTTLED
        } else {
            0
        };
        if period > exclusive::SHORT_PERIOD {
            return (period, flags);
        }
        let stretched = if place.mode == PMI_MODE_USER && place.flags & PMI_SAMPLE_AARCH32 == 0 {
            self.stepper.stretch(period, place.pc, at)
        } else {
            self.stepper.stretch_blindly(period)
        };
        let gap = if stretched > period || carrying {
            PMI_SAMPLE_GAP
        } else {
            0
        };
        (stretched, flags | gap)
    }

    /// Opens the shortcuts for `span` ticks of each anchor, if the next samples can be plain.
    pub(super) fn update_shortcuts(&mut self, span: u64) {
        let governor = &self.governor;
        let plain =
            self.simple && governor.is_steady() && governor.period() > exclusive::SHORT_PERIOD;
        let user = self.counts(PMI_EVENT_EXCLUDE_USER);
        let kernel = self.counts(PMI_EVENT_EXCLUDE_KERNEL);
        self.user.span = if plain && user { span } else { 0 };
        self.kernel.span = if plain && kernel { span } else { 0 };
        let tolerable = if kernel {
            governor.tolerable_skid()
        } else {
            u32::MAX
        };
        self.plain_skid = tolerable.min(u16::MAX.into());
    }
}

impl Code for Interrupted {
    fn instruction(&self, address: u64) -> Option<u32> {
        // Aligned, the 16 bytes lie in the instruction's own page.
        let words = self.peek_user(address & !15)?;
        Some((words[(address >> 3 & 1) as usize] >> ((address & 4) << 3)) as u32)
    }

    fn register(&self, number: u32) -> u64 {
        self.registers.x(number)
    }
}
