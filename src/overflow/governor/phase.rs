// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where in its period a counter starts.
//!
//! If every task began a whole period, one that lived for less would never be sampled, and longer
//! ones would be sampled at the same places. So each counter starts part of the way through, and its
//! first sample stands for the whole period. Then every event has the same chance of a sample,
//! wherever in a task's life it falls.

use crate::atomic::{AtomicU32, Ordering::Relaxed};

/// 2³² over the golden ratio. Its multiples cover a period more evenly than random numbers do, so
/// the error of a sum over like tasks stays near one sample.
const GOLDEN: u32 = 0x9e37_79b9;

/// Deals out the starts of one event's counters, on all CPUs. The first is at the very beginning.
#[derive(Default)]
pub(crate) struct Phases(AtomicU32);

impl Phases {
    /// How much of `period` the next counter skips. It is less than the period.
    pub(crate) fn head_start(&self, period: u32) -> u32 {
        let fraction = self.0.fetch_add(GOLDEN, Relaxed);
        (u64::from(period).wrapping_mul(fraction.into()) >> 32) as u32
    }
}

/// What is left of a new `period`, at the same fraction as `done` and `left` of the old one.
/// `None` means that the old one is no longer.
pub(crate) fn left_of(period: u32, done: u64, left: u32) -> Option<u32> {
    let whole = done.saturating_add(left.into());
    let scaled = u64::from(left)
        .wrapping_mul(period.into())
        .checked_div(whole)?;
    (whole > period.into()).then_some((scaled as u32).max(1))
}
