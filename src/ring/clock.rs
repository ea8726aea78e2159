// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the generic timer's ticks into `CLOCK_MONOTONIC`, in three instructions.
//!
//! Asking the kernel costs ten times that, so we ask once a millisecond and extrapolate between.

const SHIFT: u32 = 24;
const SPANS_PER_SECOND: u64 = 1000;

pub(crate) struct Clock {
    anchor_ticks: u64,
    anchor_ns: u64,
    /// Nanoseconds a tick, shifted. It is a thousandth too small, which is more than NTP can slew,
    /// so that we never run ahead.
    scale: u64,
    span: u64,
    anchored: bool,
}

impl Clock {
    /// With a rate of zero, from broken firmware, every reading needs a new anchor.
    pub(crate) fn new(ticks_per_second: u64) -> Self {
        Self {
            anchor_ticks: 0,
            anchor_ns: 0,
            scale: (999_000_000u64 << SHIFT)
                .checked_div(ticks_per_second)
                .unwrap_or(0),
            span: ticks_per_second / SPANS_PER_SECOND,
            anchored: false,
        }
    }

    /// How many ticks an anchor is good for.
    pub(crate) fn span(&self) -> u64 {
        self.span
    }

    /// A short time's length in nanoseconds.
    #[inline(always)]
    pub(crate) fn duration(&self, ticks: u64) -> u64 {
        ticks.wrapping_mul(self.scale) >> SHIFT
    }

    /// The time at `ticks`, if that is less than `span` after the anchor.
    #[inline(always)]
    pub(crate) fn within(&self, ticks: u64, span: u64) -> Option<u64> {
        let since = ticks.wrapping_sub(self.anchor_ticks);
        (since < span).then(|| self.anchor_ns.wrapping_add(self.duration(since)))
    }

    /// The time at `ticks`, unless the anchor has run out.
    pub(crate) fn at(&self, ticks: u64) -> Option<u64> {
        self.within(ticks, self.span).filter(|_| self.anchored)
    }

    /// Renews an anchor that has run out, and returns its time. `ns` must be read before `ticks`.
    pub(crate) fn anchor(&mut self, ns: u64, ticks: u64) -> u64 {
        // A hypervisor can stop us between the two readings, so `ns` may be older than a time
        // that we have already given.
        self.anchor_ns = ns.max(self.anchor_ns.wrapping_add(self.duration(self.span)));
        self.anchor_ticks = ticks;
        self.anchored = true;
        self.anchor_ns
    }
}
