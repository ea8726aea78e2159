// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Watches for a PMU line that drops too late for the early hook.
//!
//! The hook clears the overflow and returns, with nothing acknowledged at the GIC. If the line is
//! still high then, the interrupt is taken again before the program has moved. That echo goes the
//! whole way through the kernel, so with many of them the hook saves nothing.

use crate::atomic::{AtomicU64, Ordering::Relaxed};

/// An echo comes within 2 µs.
const WINDOWS_PER_SECOND: u64 = 500_000;
/// So many echoes decide, since another interrupt can look like one.
const EVIDENCE: u64 = 64;
/// The hook is given up if there are fewer overflows than this for each echo.
const TOLERATED: u64 = 20;

/// One CPU's. Only its interrupts write to it, and they do not nest.
#[repr(C)]
pub(crate) struct Echoes {
    served: AtomicU64,
    /// Of the last overflow. The PC is inverted once that has had its echo.
    pc: AtomicU64,
    ticks: AtomicU64,
    heard: AtomicU64,
    /// What `served` was at the last verdict, and at the last claim.
    judged: AtomicU64,
    claimed: AtomicU64,
}

impl Echoes {
    pub(crate) const fn new() -> Self {
        Self {
            served: AtomicU64::new(0),
            pc: AtomicU64::new(0),
            ticks: AtomicU64::new(0),
            heard: AtomicU64::new(0),
            judged: AtomicU64::new(0),
            claimed: AtomicU64::new(0),
        }
    }

    /// The overflows that the hook has served.
    #[inline(always)]
    pub(crate) fn served(&self) -> u64 {
        self.served.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn note_overflow(&self, pc: u64, ticks: u64) {
        self.served.store(self.served().wrapping_add(1), Relaxed);
        self.pc.store(pc, Relaxed);
        self.ticks.store(ticks, Relaxed);
    }

    /// Notes an interrupt without an overflow. Returns whether the hook is still worth having.
    #[inline(always)]
    pub(crate) fn note_other(&self, pc: u64, ticks: u64, ticks_per_second: u64) -> bool {
        let since = ticks.wrapping_sub(self.ticks.load(Relaxed));
        if pc != self.pc.load(Relaxed) || since > ticks_per_second / WINDOWS_PER_SECOND {
            return true;
        }
        self.pc.store(!pc, Relaxed);
        let heard = self.heard.load(Relaxed).wrapping_add(1);
        self.heard.store(heard, Relaxed);
        heard % EVIDENCE != 0 || self.since(&self.judged) >= EVIDENCE * TOLERATED
    }

    /// Whether to own up to a PMU interrupt that had no overflow. Each served one excuses one. The
    /// kernel would otherwise see only unhandled interrupts on an SPI, and disable it.
    pub(crate) fn claim(&self) -> bool {
        self.since(&self.claimed) != 0
    }

    /// The overflows since `mark`, which moves to now.
    #[inline(always)]
    fn since(&self, mark: &AtomicU64) -> u64 {
        let since = self.served().wrapping_sub(mark.load(Relaxed));
        mark.store(self.served(), Relaxed);
        since
    }
}
