// SPDX-License-Identifier: GPL-2.0

//! What one CPU's sampler and the stream's audit tell each other about the rate of an event.

use super::governor::rate_check::Reading;
use crate::{
    atomic::{AtomicU32, Ordering::Relaxed},
    stream::{buffer::Tally, config::MAX_EVENTS},
};

pub(super) type Gauges = [Gauge; MAX_EVENTS];

#[derive(Default)]
pub(super) struct Gauge {
    /// These two leave out the idle task, since the audit leaves out its time.
    overflows: Tally,
    events: Tally,
    period: AtomicU32,
    /// A period from the audit, until the sampler takes it. Otherwise zero.
    correction: AtomicU32,
}

impl Gauge {
    pub(super) fn count(&self, overflows: u64, events: u64) {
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

    pub(super) fn add_to(&self, sum: Reading) -> Reading {
        Reading {
            overflows: sum.overflows.wrapping_add(self.overflows.get()),
            events: sum.events.wrapping_add(self.events.get()),
            period: sum.period.max(self.period.load(Relaxed)),
            ..sum
        }
    }

    pub(super) fn correct(&self, period: u32) {
        self.show_period(period);
        self.correction.store(period, Relaxed);
    }
}
