// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the generic timer's ticks into `CLOCK_MONOTONIC`, in three instructions.
//!
//! Asking the kernel costs ten times that, so we ask now and then, and extrapolate from that anchor.
//! An anchor lasts a millisecond. It may last up to twice as long as the one before, if that one
//! foretold the time well, and then it goes by the rate that was measured between the two.

const SHIFT: u32 = 24;
const SPANS_PER_SECOND: u64 = 1000;
/// The longest span, in short ones.
const LONGEST: u64 = 32;
/// An anchor that missed by more has met a change of rate, or a hypervisor's pause.
const TOLERANCE_NS: u64 = 3000;
/// Taken off a measured time. It is more than the error of two readings, so we never run ahead.
const MARGIN_NS: u64 = 250;

#[repr(C)]
pub(crate) struct Clock {
    anchor_ticks: u64,
    anchor_ns: u64,
    /// Nanoseconds a tick, shifted.
    scale: u64,
    /// Zero until the first anchor.
    span: u64,
    /// A thousandth too small, which is more than NTP can slew.
    safe_scale: u64,
    short_span: u64,
}

impl Clock {
    /// With a rate of zero, from broken firmware, every reading needs a new anchor.
    pub(crate) fn new(ticks_per_second: u64) -> Self {
        let scale = (999_000_000u64 << SHIFT).checked_div(ticks_per_second);
        Self {
            anchor_ticks: 0,
            anchor_ns: 0,
            scale: scale.unwrap_or(0),
            span: 0,
            safe_scale: scale.unwrap_or(0),
            short_span: ticks_per_second / SPANS_PER_SECOND,
        }
    }

    /// How many ticks the anchor is good for.
    pub(crate) fn span(&self) -> u64 {
        self.span
    }

    /// Whether that is more than a millisecond.
    pub(crate) fn is_relaxed(&self) -> bool {
        self.span > self.short_span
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
        (since < span).then_some(self.anchor_ns.wrapping_add(self.duration(since)))
    }

    /// The time at `ticks`, unless the anchor has run out.
    pub(crate) fn at(&self, ticks: u64) -> Option<u64> {
        self.within(ticks, self.span)
    }

    /// Renews an anchor that has run out, and returns its time. `ns` must be read before `ticks`.
    pub(crate) fn anchor(&mut self, ns: u64, ticks: u64, may_relax: bool) -> u64 {
        let measured = may_relax.then(|| self.measure(ns, ticks)).flatten();
        // A hypervisor can stop us between the two readings, so `ns` may be older than a time
        // that we have already given.
        self.anchor_ns = ns.max(self.anchor_ns.wrapping_add(self.duration(self.span)));
        self.anchor_ticks = ticks;
        (self.scale, self.span) = measured.unwrap_or((self.safe_scale, self.short_span));
        self.anchor_ns
    }

    /// The scale since the anchor and the span that it is good for, if the anchor foretold `ns`.
    fn measure(&self, ns: u64, ticks: u64) -> Option<(u64, u64)> {
        let longest = self.short_span.wrapping_mul(LONGEST);
        let since = ticks.wrapping_sub(self.anchor_ticks);
        let foretold = self.within(ticks, longest << 2)?;
        (self.span != 0 && foretold.abs_diff(ns) <= TOLERANCE_NS).then_some(())?;
        let passed = ns.checked_sub(self.anchor_ns)?.checked_sub(MARGIN_NS)?;
        let scale = (passed << SHIFT).checked_div(since)?;
        Some((scale, longest.min(since << 1)))
    }
}
