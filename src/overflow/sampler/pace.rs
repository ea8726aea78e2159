// SPDX-License-Identifier: GPL-2.0

//! The pace of one event on one CPU: what the governor is told, and what follows from its answer.

use super::{
    detail::Details,
    exclusive::{self, Code, Stepper},
    period::{self, Overflow},
    place::Place,
    way::Way,
};
use crate::{
    abi::*,
    arch::pmu::follows_instructions,
    overflow::{
        gauge::{Gauge, Gauges},
        governor::{
            self,
            cost::{Speed, Work},
            Governor, Interval,
        },
    },
    parameters::Method,
    ring::record::{Header, SAMPLE_WORDS},
    stream::{config::MAX_EVENTS, emit::Emitter, mode::Mode, plan::Plan, rate::Rate},
    sys::{
        cpu,
        interrupted::{Interrupted, Tenure},
        perf::Loaded,
    },
};
use kernel::sync::Arc;

/// The early hook gives way to other interrupts only when it finds no overflow. An event that counts
/// the hook's own exit and entry must therefore have a period that is longer than both.
const LEAST_EARLY_PERIOD: u32 = 4096;

/// What a plain sample in one mode needs.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Shortcut {
    /// For each way: the ticks after the clock's anchor in which it may be taken. Zero shuts it.
    pub(super) early_span: u64,
    pub(super) header: Header,
    pub(super) lean_span: u64,
    pub(super) rich_span: u64,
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
    pub(super) plain_skid: u64,
    pub(super) governor: Governor,
    header: Header,
    gauges: Arc<Gauges>,
    /// The event's overflows, and the samples in its account, as of [`Self::catch_up`].
    overflows: u64,
    samples: u64,
    /// Since the last review.
    work: Work,
    reviewed: Option<Mark>,
    /// So many overflows after that call for the next review.
    burst: u64,
    stepper: Stepper,
    index: u8,
    counts_user: bool,
    counts_kernel: bool,
    has_window: bool,
    /// The cheapest way that can serve this stream's samples, while they have no jitter.
    cheapest: Option<Way>,
}

impl Pace {
    pub(super) fn new(
        emitter: &Emitter,
        index: usize,
        method: Method,
        speed: &Speed,
        gauges: &Arc<Gauges>,
    ) -> Self {
        let (plan, cpu, index) = (&*emitter.plan, emitter.buffer.cpu, index % MAX_EVENTS);
        let (config, event) = (&plan.config, &plan.config.events[index]);
        let rate = plan.rate(index).unwrap_or(Rate::Period(PMI_MAX_PERIOD));
        let first = governor::first_period(event, rate, speed.cycles_per_second);
        let samples = emitter.accounts().samples[index].get();
        gauges[index].show_period(first);
        gauges[index].count(samples, 0, 0);
        let seed = config
            .has(PMI_CONFIG_JITTER)
            .then_some((cpu << 8 | index as u32) + 1);
        let is_simple = plan.cgroup.is_none() && plan.opener.namespace.is_none();
        let cheapest = match Details::of(config) {
            Details::Other => None,
            Details::None if is_simple && method == Method::Entry => Some(Way::Early),
            Details::None if is_simple => Some(Way::Lean),
            _ => Some(Way::Rich),
        };
        Self {
            user: Shortcut::default(),
            kernel: Shortcut::default(),
            plain_note: period::plain_note(0),
            plain_skid: 0,
            governor: Governor::new(rate, first, config.max_overhead, seed),
            header: Header::new(PMI_RECORD_SAMPLE, cpu, SAMPLE_WORDS).with_event(index),
            gauges: gauges.clone(),
            overflows: 0,
            samples,
            work: Work::default(),
            reviewed: None,
            burst: u64::MAX,
            stepper: Stepper::new(follows_instructions(event.code)),
            index: index as u8,
            counts_kernel: Mode::Kernel.is_counted_by(event),
            counts_user: Mode::User.is_counted_by(event),
            has_window: config.window != 0,
            cheapest,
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
        self.gauge().count(samples, plain, events);
        if self.is_marked_throttled() {
            emitter.accounts().throttled.add(plain);
        }
    }

    /// Accounts for a plain overflow outside the stream's cgroup, unless a review is due. It takes
    /// no room in the ring, so nothing else would end a burst of them.
    #[inline(always)]
    pub(super) fn filter(&mut self, emitter: &Emitter, weight: u32) -> Option<()> {
        (!self.has_had_burst()).then_some(())?;
        emitter.count_overflow();
        emitter.filter();
        emitter
            .accounts()
            .throttled
            .add(self.is_marked_throttled().into());
        self.overflows = self.overflows.wrapping_add(1);
        self.work.plain = self.work.plain.wrapping_add(1);
        self.gauge().count(self.samples, 1, weight.into());
        Some(())
    }

    /// Notes that a plain overflow has cost more than a lean one.
    #[inline(always)]
    pub(super) fn count_as_rich(&mut self) {
        self.work.rich = self.work.rich.wrapping_add(1);
    }

    fn is_marked_throttled(&self) -> bool {
        self.plain_note == period::plain_note(PMI_SAMPLE_THROTTLED)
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
        match at.is_idle() {
            true => self.gauge().count(samples, 0, 0),
            false => self.gauge().count(samples, 1, overflow.fresh),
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
        self.unreviewed() >= self.burst
    }

    /// How many plain samples may come before the next review.
    pub(super) fn begin_burst(&mut self, is_relaxed: bool) -> u64 {
        self.burst = self.governor.burst(is_relaxed).unwrap_or(u64::MAX);
        self.burst.saturating_sub(self.unreviewed())
    }

    /// An event that has yet to overflow here does not need frequent reviews.
    pub(super) fn is_calm(&self) -> bool {
        self.governor.is_calm() || self.overflows == 0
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
                busy_ns: speed.ns(&work, self.counts_user, cpu::speed()),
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
        (self.governor.begin(), self.flags())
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

    /// The most skid that the next period can begin with, and still leave the program its part. A
    /// window is measured from its interrupt, and a very short period is counted in instructions.
    pub(super) fn deferrable_skid(&self) -> u32 {
        match self.has_window || self.is_short() {
            true => 0,
            false => self.governor.period() / 4,
        }
    }

    fn is_short(&self) -> bool {
        self.governor.shortest_period() <= exclusive::SHORT_PERIOD
    }

    /// Opens the shortcuts for `span` ticks of each anchor, if the next samples can be plain.
    pub(super) fn update_shortcuts(&mut self, span: u64) {
        let (governor, flags) = (&self.governor, self.flags());
        // A throttled period would swing across the limit, since samples are cheaper above it.
        let is_long = governor.period() >= LEAST_EARLY_PERIOD && flags & PMI_SAMPLE_THROTTLED == 0;
        let can_be_early = !self.counts_kernel || is_long;
        let (early_span, lean_span, rich_span) = match self.cheapest.filter(|_| !self.is_short()) {
            None => (0, 0, 0),
            Some(Way::Lean) if !governor.has_jitter() => (0, span, 0),
            // Behind the early hook, a sample costs what a rich one does, and is counted as one.
            Some(Way::Early) if !governor.has_jitter() && can_be_early => (span, 0, span),
            Some(_) => (0, 0, span),
        };
        let shortcut = Shortcut {
            early_span,
            header: self.header.with_flags(flags),
            lean_span,
            rich_span,
        };
        let in_mode = |mode: Mode| Shortcut {
            header: shortcut.header.with_mode(mode as u32),
            ..shortcut
        };
        if self.counts_user {
            self.user = in_mode(Mode::User);
        }
        if self.counts_kernel {
            self.kernel = in_mode(Mode::Kernel);
        }
        self.plain_note = period::plain_note(flags);
        self.plain_skid = self.deferrable_skid().min(u16::MAX.into()).into();
    }
}

impl Code for Interrupted<'_> {
    fn instruction(&self, address: u64) -> Option<u32> {
        // Aligned, the 16 bytes lie in the instruction's own page.
        let words = self.with_user_memory(|memory| memory.peek(address & !15))?;
        Some((words[(address >> 3 & 1) as usize] >> ((address & 4) << 3)) as u32)
    }

    fn register(&self, number: u32) -> u64 {
        self.registers.x(number)
    }
}
