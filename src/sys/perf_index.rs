// SPDX-License-Identifier: GPL-2.0

//! perf's index of a counter, which is not always the counter's number.
//!
//! Before Linux 6.12, the cycle counter (31) has index 0, and counter n has index n + 1. Only
//! `sys` sees indexes.

use super::c;

const IS_COUNTER: bool = c::PMI_INDEX_IS_COUNTER != 0;

/// The value of `hw.idx`, and a position in arm-pmu's tables.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct PerfIndex(pub(super) u32);

impl PerfIndex {
    #[inline(always)]
    pub(super) fn of(counter: u32) -> Self {
        Self(match counter {
            0..32 if !IS_COUNTER => counter.wrapping_add(1) % 32,
            _ => counter,
        })
    }

    /// An event that has no counter has an index out of range, and that stays so.
    #[inline(always)]
    pub(super) fn counter(self) -> u32 {
        match self.0 {
            0..32 if !IS_COUNTER => self.0.wrapping_sub(1) % 32,
            _ => self.0,
        }
    }
}

/// Turns a bit for each index into a bit for each counter.
#[inline(always)]
pub(super) fn counters(indexes: u64) -> u64 {
    match IS_COUNTER {
        true => indexes,
        false => (indexes as u32).rotate_right(1).into(),
    }
}
