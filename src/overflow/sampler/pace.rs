// SPDX-License-Identifier: GPL-2.0

//! The pace of one event on one CPU: what the governor is told, and what follows from its answer.

use super::{
    detail::Details,
    exclusive::{self, Code, Stepper},
    period::{self, Overflow},
    place::Place,
};
use crate::{
    abi::*,
    arch::pmu::follows_instructions,
    overflow::{
        gauge::{Gauge, Gauges},
        governor::{
            self,
            cost::{Speed, Work},
            Governor, Interval, BURST,
        },
    },
    ring::record::{Header, SAMPLE_WORDS},
    stream::{config::MAX_EVENTS, emit::Emitter, mode::Mode, plan::Plan, rate::Rate},
    sys::{
        cpu,
        interrupted::{Interrupted, Tenure},
        perf::Loaded,
    },
};
use kernel::sync::Arc;

/// What a plain sample in one mode needs.
#[derive(Clone, Copy, Default)]
pub(super) struct Shortcut {
    /// Ticks after the clock's anchor in which it may be taken. Zero shuts it.
    pub(super) span: u64,
    pub(super) header: Header,
    /// The same, for a stream whose samples have a chain. At most one of the two is open.
    pub(super) chain_span: u64,
}

/// Where things stood at the last review.
#[derive(Clone, Copy)]
struct Mark {
    time: u64,
    overflows: u64,
    /// `None` means that the interval is broken already.
    tenure: Option<Tenure>,
}

// So aligned, its size is a power of two, and the plain path finds it with a shift. What that path
// reads comes first.
#[repr(C, align(256))]
pub(super) struct Pace {
    pub(super) user: Shortcut,
    pub(super) kernel: Shortcut,
    pub(super) plain_note: u64,
    pub(super) plain_skid: u32,
    pub(super) governor: Governor,
    header: Header,
    gauges: Arc<Gauges>,
    /// The event's overflows, and the samples in its account, as of [`Self::catch_up`].
    overflows: u64,
    samples: u64,
    /// Since the last review.
    work: Work,
    reviewed: Option<Mark>,
    stepper: Stepper,
    index: u8,
    counts_kernel: bool,
    details: Details,
    /// Whether a sample in each mode needs nothing but the interrupted registers and task.
    is_user_simple: bool,
    is_kernel_simple: bool,
}

impl Pace {
    pub(super) fn new(
        emitter: &Emitter,
        index: usize,
        speed: &Speed,
        gauges: &Arc<Gauges>,
    ) -> Self {
        let (plan, cpu, index) = (&*emitter.plan, emitter.buffer.cpu, index % MAX_EVENTS);
        let (config, event) = (&plan.config, &plan.config.events[index]);
        let rate = plan.rate(index).unwrap_or(Rate::Period(PMI_MAX_PERIOD));
        let first = governor::first_period(event, rate, speed.cycles_per_second);
        gauges[index].show_period(first);
        let seed = config
            .has(PMI_CONFIG_JITTER)
            .then_some((cpu << 8 | index as u32) + 1);
        let is_simple = plan.cgroup.is_none() && plan.opener.namespace.is_none();
        Self {
            user: Shortcut::default(),
            kernel: Shortcut::default(),
            plain_note: period::plain_note(0),
            plain_skid: 0,
            governor: Governor::new(rate, first, config.max_overhead, seed),
            header: Header::new(PMI_RECORD_SAMPLE, cpu, SAMPLE_WORDS).with_event(index),
            gauges: gauges.clone(),
            overflows: 0,
            samples: emitter.accounts().samples[index].get(),
            work: Work::default(),
            reviewed: None,
            stepper: Stepper::new(follows_instructions(event.code)),
            index: index as u8,
            counts_kernel: Mode::Kernel.is_counted_by(event),
            details: Details::of(config),
            is_user_simple: is_simple && Mode::User.is_counted_by(event),
            is_kernel_simple: is_simple && Mode::Kernel.is_counted_by(event),
        }
    }

    fn index(&self) -> usize {
        usize::from(self.index) % MAX_EVENTS
    }

    fn gauge(&self) -> &Gauge {
        &self.gauges[self.index()]
    }

    /// The flags of a period that the governor chooses now.
    fn flags(&self) -> u32 {
        if self.governor.is_throttling() {
            PMI_SAMPLE_THROTTLED
        } else {
            0
        }
    }

    /// Accounts for the plain samples since the last call. That path keeps only their number.
    pub(super) fn catch_up(&mut self, emitter: &Emitter) {
        let samples = emitter.accounts().samples[self.index()].get();
        let plain = samples.wrapping_sub(core::mem::replace(&mut self.samples, samples));
        if plain == 0 {
            return;
        }
        self.overflows = self.overflows.wrapping_add(plain);
        self.work.plain = self.work.plain.wrapping_add(plain);
        self.work.records = self.work.records.wrapping_add(plain);
        let events = plain.wrapping_mul(self.governor.period().into());
        self.gauge().count(plain, events);
        if self.plain_note == period::plain_note(PMI_SAMPLE_THROTTLED) {
            emitter.accounts().throttled.add(plain);
        }
    }

    /// Begins the general path.
    pub(super) fn enter(&mut self, emitter: &Emitter, is_irregular: bool) {
        self.catch_up(emitter);
        self.work.general = self.work.general.wrapping_add(1);
        if is_irregular {
            self.take_orders(&emitter.plan);
            if let Some(mark) = &mut self.reviewed {
                mark.tenure = None;
            }
        }
    }

    /// Takes up a new rate from the user, and a correction from the audit.
    fn take_orders(&mut self, plan: &Plan) {
        if let Some(rate) = plan.rate(self.index()) {
            self.governor.set_rate(rate);
        }
        if let Some(period) = self.gauge().take_correction() {
            self.governor.correct(period);
        }
    }

    /// Accounts for an overflow that the general path has filtered or emitted.
    pub(super) fn count(
        &mut self,
        emitter: &Emitter,
        overflow: &Overflow,
        place: &Place,
        at: &Interrupted<'_>,
    ) {
        self.overflows = self.overflows.wrapping_add(1);
        let samples = emitter.accounts().samples[self.index()].get();
        let emitted = samples.wrapping_sub(core::mem::replace(&mut self.samples, samples));
        self.work.records = self.work.records.wrapping_add(emitted);
        self.work.exits = self.work.exits.wrapping_add(place.mode.is_guest().into());
        if overflow.flags & PMI_SAMPLE_THROTTLED != 0 {
            emitter.accounts().throttled.add(1);
        }
        if !at.is_idle() {
            self.gauge().count(1, overflow.fresh);
        }
        if self.counts_kernel && overflow.skid > self.governor.tolerable_skid() {
            self.governor.crowded(self.overflows, overflow.skid);
        }
    }

    pub(super) fn spent_on_details(&mut self, words: usize, ns: u64) {
        // Of a large copy of a stack, the reader looks only at the frames.
        let words = words.min(PMI_DEFAULT_CHAIN_DEPTH as usize) as u64;
        self.work.detail_words = self.work.detail_words.wrapping_add(words);
        self.work.detail_ns = self.work.detail_ns.saturating_add(ns);
    }

    fn unreviewed(&self) -> u64 {
        let reviewed = self.reviewed.map_or(0, |mark| mark.overflows);
        self.overflows.wrapping_sub(reviewed)
    }

    pub(super) fn has_had_burst(&self) -> bool {
        self.unreviewed() >= BURST && self.governor.is_watchful()
    }

    /// `event` is whichever of the stream's has just overflowed.
    #[inline(never)]
    pub(super) fn review(
        &mut self,
        time: u64,
        plan: &Plan,
        speed: &Speed,
        event: &Loaded<'_>,
        at: &Interrupted<'_>,
    ) {
        if self.unreviewed() == 0 {
            // Another event brought us here. This one's interval goes on.
            return;
        }
        let tenure = (!at.is_idle()).then(|| at.tenure());
        let work = core::mem::take(&mut self.work);
        if let Some(last) = self.reviewed {
            self.governor.review(&Interval {
                ns: time.wrapping_sub(last.time),
                overflows: self.unreviewed(),
                busy_ns: speed.ns(&work, cpu::speed()),
                unbroken: tenure.is_some() && tenure == last.tenure,
                sharers: event.count_alike(),
            });
        }
        self.take_orders(plan);
        self.gauge().show_period(self.governor.period());
        self.reviewed = Some(Mark {
            time,
            overflows: self.overflows,
            tenure,
        });
    }

    /// The first period of a new counter, and the flags of the sample that will end it.
    pub(super) fn first_period(&mut self) -> (u32, u32) {
        // The orders may have changed the period, which only the next overflow can open these for.
        (self.user, self.kernel) = Default::default();
        (self.governor.next_period(), self.flags())
    }

    /// The next period, and the flags of the sample that will end it.
    pub(super) fn next_period(
        &mut self,
        place: &Place,
        carrying: bool,
        at: &Interrupted<'_>,
    ) -> (u32, u32) {
        let period = self.governor.next_period();
        if period > exclusive::SHORT_PERIOD {
            return (period, self.flags());
        }
        let stretched = if place.mode == Mode::User && place.flags & PMI_SAMPLE_AARCH32 == 0 {
            self.stepper.stretch(period, place.pc, at)
        } else {
            self.stepper.stretch_blindly(period)
        };
        let gap = if stretched > period || carrying {
            PMI_SAMPLE_GAP
        } else {
            0
        };
        (stretched, self.flags() | gap)
    }

    /// Opens the shortcuts for `span` ticks of each anchor, if the next samples can be plain.
    pub(super) fn update_shortcuts(&mut self, span: u64) {
        let governor = &self.governor;
        let is_plain = governor.is_steady() && governor.period() > exclusive::SHORT_PERIOD;
        let header = self.header.with_flags(self.flags());
        let shortcut = |mode: Mode, is_simple: bool| {
            let is_open = |details| is_plain && is_simple && self.details == details;
            Shortcut {
                span: if is_open(Details::None) { span } else { 0 },
                header: header.with_mode(mode as u32),
                chain_span: if is_open(Details::Chain) { span } else { 0 },
            }
        };
        self.user = shortcut(Mode::User, self.is_user_simple);
        self.kernel = shortcut(Mode::Kernel, self.is_kernel_simple);
        self.plain_note = period::plain_note(self.flags());
        let tolerable = if self.counts_kernel {
            governor.tolerable_skid()
        } else {
            u32::MAX
        };
        self.plain_skid = tolerable.min(u16::MAX.into());
    }
}

impl Code for Interrupted<'_> {
    fn instruction(&self, address: u64) -> Option<u32> {
        // Aligned, the 16 bytes lie in the instruction's own page.
        let words = self.peek_user(address & !15)?;
        Some((words[(address >> 3 & 1) as usize] >> ((address & 4) << 3)) as u32)
    }

    fn register(&self, number: u32) -> u64 {
        self.registers.x(number)
    }
}
