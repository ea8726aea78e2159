// SPDX-License-Identifier: GPL-2.0

//! What one CPU's sampler and the stream's audit tell each other about the rate of an event.

use super::governor::rate_check::Reading;
use crate::{
    atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    stream::{buffer::Tally, config::MAX_EVENTS},
};

pub(super) type Gauges = [Gauge; MAX_EVENTS];

#[derive(Default)]
pub(super) struct Gauge {
    /// These two leave out the idle task, since the audit leaves out its time.
    overflows: Tally,
    events: Tally,
    /// The event's samples so far, as far as those two include them. Any more were plain.
    samples: AtomicU64,
    period: AtomicU32,
    /// A period from the audit, until the sampler takes it. Otherwise zero.
    correction: AtomicU32,
}

impl Gauge {
    pub(super) fn count(&self, samples: u64, overflows: u64, events: u64) {
        self.samples.store(samples, Relaxed);
        self.overflows.add(overflows);
        self.events.add(events);
    }

    pub(super) fn show_period(&self, period: u32) {
        self.period.store(period, Relaxed);
    }

    pub(super) fn take_correction(&self) -> Option<u32> {
        let is_waiting = self.correction.load(Relaxed) != 0;
        is_waiting.then(|| self.correction.swap(0, Relaxed))
    }

    /// `samples` is the event's account on this CPU.
    pub(super) fn add_to(&self, sum: Reading, samples: &Tally) -> Reading {
        let (overflows, events) = (self.overflows.get(), self.events.get());
        let plain = samples.get().saturating_sub(self.samples.load(Relaxed));
        let period = self.period.load(Relaxed);
        let events = events.wrapping_add(plain.wrapping_mul(period.into()));
        Reading {
            overflows: sum.overflows.wrapping_add(overflows).wrapping_add(plain),
            events: sum.events.wrapping_add(events),
            period: sum.period.max(period),
            ..sum
        }
    }

    pub(super) fn correct(&self, period: u32) {
        self.show_period(period);
        self.correction.store(period, Relaxed);
    }
}
