// SPDX-License-Identifier: GPL-2.0

//! Turns one overflow into a record and the next period.
//!
//! This may run as an NMI: it takes no lock, and does not allocate, print or panic. The build
//! checks that in the machine code.

mod detail;
mod exclusive;
mod extension;
mod pace;
pub(super) mod period;
mod place;
mod plain;
mod stack;
pub(super) mod twin;
mod way;
mod window;

use super::{
    gauge::Gauges,
    governor::{cost::Speed, phase::Phases},
};
use crate::{
    abi::*,
    arch::sysreg::{self, Timer},
    parameters::Method,
    ring::{
        clock::Clock,
        record::{Header, Sample, SAMPLE_WORDS},
    },
    stream::{config::MAX_EVENTS, emit::Emitter},
    sys::{
        cgroup,
        interrupted::Interrupted,
        kvm,
        memory::Scratch,
        perf::{Loaded, Overflowed},
        time,
    },
};
use extension::Written;
use kernel::{prelude::*, sync::Arc};
use pace::Pace;
use period::{Overflow, Reload};
use place::Place;
pub(super) use plain::Plain;
use plain::{Parts, Translated};
pub(super) use way::Way;
use window::Window;

/// Serves any overflow, and reloads the counter. `count` is its total, which ends with the `skid`.
#[inline(never)]
pub(super) fn serve(ours: &mut Overflowed<'_, Sampler>, count: u64) {
    let Overflowed {
        event,
        tag,
        state,
        at,
    } = ours;
    match state {
        Some(sampler) => sampler.general(*tag, event, count, at).apply(event),
        // The task is on a CPU that its PMU has gained since the start.
        None => period::park(event),
    }
}

/// One stream's sampling on one CPU.
// What the plain path reads comes first, and in pairs.
#[repr(C)]
pub(crate) struct Sampler {
    paces: KBox<[Pace; MAX_EVENTS]>,
    clock: Clock,
    emitter: Emitter,
    /// What serves this CPU's line.
    pub(super) method: Method,
    speed: Speed,
    phases: Arc<[Phases; MAX_EVENTS]>,
    window: Window,
    translated: Translated,
    /// Where a record with details is put together.
    scratch: Scratch,
}

impl Sampler {
    pub(super) fn new(
        emitter: Emitter,
        method: Method,
        speed: Speed,
        gauges: &Arc<Gauges>,
        phases: &Arc<[Phases; MAX_EVENTS]>,
    ) -> Result<Self> {
        let pace = |index| Pace::new(&emitter, index, method, &speed, gauges);
        Ok(Self {
            clock: Clock::new(sysreg::ticks_per_second()),
            paces: KBox::init(pin_init::init_array_from_fn(pace), GFP_KERNEL)?,
            method,
            speed,
            phases: phases.clone(),
            window: Window::default(),
            translated: Translated::default(),
            scratch: Scratch::new(emitter.plan.config.sample_words())?,
            emitter,
        })
    }

    pub(super) fn overflows(&self) -> u64 {
        self.emitter.accounts().overflows.get()
    }

    /// Notes that what was served since [`Self::overflows`] was `before` came through arm-pmu.
    pub(super) fn count_as_relayed(&self, before: u64) {
        let served = self.overflows().wrapping_sub(before);
        self.emitter.accounts().relayed.add(served);
    }

    /// The short ways, for an overflow of event `index`.
    #[inline(always)]
    pub(super) fn plain(&mut self, index: usize) -> Parts<'_> {
        Parts {
            index,
            pace: &mut self.paces[index % MAX_EVENTS],
            clock: &self.clock,
            emitter: &mut self.emitter,
            scratch: &mut self.scratch,
            translated: &self.translated,
        }
    }

    /// Serves any overflow of event `index`.
    fn general(
        &mut self,
        index: usize,
        event: &mut Loaded<'_>,
        count: u64,
        at: &Interrupted<'_>,
    ) -> Reload {
        let index = index % MAX_EVENTS;
        let is_irregular = period::is_irregular(event);
        self.paces[index].enter(&self.emitter, is_irregular);
        if !is_irregular {
            // Its task has outlived a whole period, so it matters little which counter ends with it.
            event.allow_swaps();
        }
        if !period::has_begun(event) {
            let (first, flags) = self.paces[index].first_period();
            let head_start = self.phases[index].head_start(first);
            if let Some(reload) = period::begin(event, first, flags, head_start, count) {
                return reload;
            }
        }

        let has_companions = self.emitter.plan.config.companions() != 0;
        let deferrable = self.paces[index].deferrable_skid();
        let overflow = Overflow::of(event, count, deferrable, has_companions);
        let (time, has_new_anchor) = self.time(kvm::host_timer(at));
        let place = Place::of(at, &self.emitter.plan, index, event, &overflow);
        let sequence = self.emitter.count_overflow();
        let config = &self.emitter.plan.config;
        let (window, cgroup) = (config.window, self.emitter.plan.cgroup.as_ref());

        let (mut opens_window, mut record_words) = (false, SAMPLE_WORDS);
        let carry = if cgroup.is_some_and(|only| !only.holds(at)) {
            detail::take_counts(event, config, &mut []);
            self.emitter.filter();
            0
        } else if !place.mode.is_counted_by(&config.events[index]) {
            // Skid took us out of the code that was asked for. Its events join the next sample.
            self.emitter.filter();
            overflow.weight
        } else if window != 0 && overflow.flags & PMI_SAMPLE_WINDOW == 0 {
            opens_window = true;
            self.emitter.filter();
            overflow.weight
        } else {
            let Written { words, flags } = self.add_details(index, event, &overflow, &place, at);
            let header = Header::new(PMI_RECORD_SAMPLE, self.emitter.buffer.cpu, SAMPLE_WORDS);
            let header = header.grown(words).with_event(index).with_flags(flags);
            record_words = record_words.wrapping_add(words);
            self.record(index, header, time, sequence, &overflow, &place, at)
        };

        self.paces[index].count(&self.emitter, &overflow, &place, at);
        self.review(time, has_new_anchor, record_words, event, at);
        let (period, flags) = if opens_window {
            self.window = Window::open(&place, overflow.weight, at);
            detail::zero_counts(event, &self.emitter.plan.config);
            let throttled = overflow.flags & PMI_SAMPLE_THROTTLED;
            (window, PMI_SAMPLE_WINDOW | throttled)
        } else {
            self.paces[index].next_period(&place, carry != 0, at)
        };
        self.paces[index].update_shortcuts(self.clock.span());
        Reload::after(&overflow, period, flags, carry)
    }

    /// The time, and whether it took a new anchor.
    fn time(&mut self, timer: Timer) -> (u64, bool) {
        match self.clock.at(timer.ticks()) {
            Some(time) => (time, false),
            None => {
                let (ns, ticks) = (time::monotonic_ns(), timer.ticks_in_order());
                // Another task may have one of those ids by now.
                self.translated = Translated::default();
                let config = &self.emitter.plan.config;
                let paces = self.paces.get(..config.sampled()).unwrap_or(&[]);
                let is_calm = config.has(PMI_CONFIG_PATIENT) && paces.iter().all(Pace::is_calm);
                (self.clock.anchor(ns, ticks, is_calm), true)
            }
        }
    }

    /// Lets each governor review, with a new anchor or after a burst of overflows. The last record
    /// had `words`.
    fn review(
        &mut self,
        time: u64,
        is_due: bool,
        words: usize,
        event: &Loaded<'_>,
        at: &Interrupted<'_>,
    ) {
        let (sampled, is_relaxed) = (self.emitter.plan.config.sampled(), self.clock.is_relaxed());
        let mut samples = u64::MAX;
        for pace in self.paces.iter_mut().take(sampled) {
            pace.catch_up(&self.emitter);
            if is_due || pace.has_had_burst() {
                pace.review(time, &self.emitter.plan, &self.speed, event, at);
                pace.update_shortcuts(self.clock.span());
            }
            samples = samples.min(pace.begin_burst(is_relaxed));
        }
        // The plain path counts nothing that could end a burst, but it does check for room.
        self.emitter
            .limit_room(samples.saturating_mul(words as u64));
    }

    /// Puts any details behind the sample.
    #[inline]
    fn add_details(
        &mut self,
        index: usize,
        event: &mut Loaded<'_>,
        overflow: &Overflow,
        place: &Place,
        at: &Interrupted<'_>,
    ) -> Written {
        let config = &self.emitter.plan.config;
        if !detail::are_wanted(config, place) {
            return Written::default();
        }
        let timer = kvm::host_timer(at);
        let began = timer.ticks();
        let window = self.window.close(overflow, place, at);
        let room = self.scratch.words().get_mut(SAMPLE_WORDS..);
        let written = detail::write(
            room.unwrap_or(&mut []),
            config,
            event,
            overflow,
            window,
            place,
            at,
        );
        let ticks = timer.ticks_in_order().wrapping_sub(began);
        self.paces[index % MAX_EVENTS].spent_on_details(written.words, self.clock.duration(ticks));
        written
    }

    /// Writes a sample. Returns the part of the weight that it could not hold.
    #[expect(clippy::too_many_arguments, reason = "each is a part of the sample")]
    #[inline]
    fn record(
        &mut self,
        index: usize,
        header: Header,
        time: u64,
        sequence: u32,
        overflow: &Overflow,
        place: &Place,
        at: &Interrupted<'_>,
    ) -> u64 {
        let period = u32::try_from(overflow.weight).unwrap_or(u32::MAX);
        let mut ids = at.ids();
        if let Some(namespace) = &self.emitter.plan.opener.namespace {
            ids = namespace.ids(at);
            self.translated.remember(at.ids(), ids);
        }
        let sample = Sample {
            header: header
                .with_mode(place.mode as u32)
                .with_flags(place.flags | overflow.flags & !PMI_SAMPLE_WINDOW),
            time,
            pc: place.pc,
            ids,
            period,
            sequence,
            cgroup: cgroup::id_of(at),
            vmid: place.vmid,
            skid: u16::try_from(overflow.skid).unwrap_or(u16::MAX),
        };
        if let Some(front) = self.scratch.words().first_chunk_mut() {
            *front = sample.words();
        }
        let record = self.scratch.words().get(..header.size() as usize / 8);
        self.emitter.emit(index, record.unwrap_or(&[]), time);
        overflow.weight.wrapping_sub(period.into())
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        for pace in self.paces.iter_mut() {
            pace.catch_up(&self.emitter);
        }
    }
}
