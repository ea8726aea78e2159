// SPDX-License-Identifier: GPL-2.0

//! The running period of one counter, or of one task's copy of it.
//!
//! perf keeps the count and what is left. The rest is in the event's note, which starts at zero.
//! A new counter overflows at its first event. That is not a sample, but our one chance to choose
//! the first period of a copy that a child has inherited.
//!
//! A period begins at the last overflow, and not at its interrupt. Otherwise each sample that waited
//! for masked code would start the next from the same place, and a loop would see only a few.

use crate::{
    overflow::governor::phase,
    sys::perf::{Loaded, Progress},
};

/// The note's low byte: the flags of the sample that will end the period.
const FLAGS: u64 = 0xff;
const BEGUN: u64 = 1 << 8;
/// The period has a head start, or was shortened from outside.
const IRREGULAR: u64 = 1 << 9;
/// What was counted before that has been dropped.
const RESCALED: u64 = 1 << 10;
/// Above these: the events that the period began with.
const CARRY_SHIFT: u32 = 11;

/// For a counter that has no sampler: seldom enough to cost nothing, and soon enough to be of use
/// again on another CPU.
const PARKED: u32 = 1 << 20;

/// The note of a period that the plain path can end, with a sample that has `flags`.
pub(super) fn plain_note(flags: u32) -> u64 {
    BEGUN | u64::from(flags)
}

pub(super) fn has_begun(event: &Progress<'_>) -> bool {
    event.note() & BEGUN != 0
}

/// Whether the period was not chosen at the last overflow on this CPU.
pub(super) fn is_irregular(event: &Progress<'_>) -> bool {
    event.note() & (BEGUN | IRREGULAR) != BEGUN
}

/// The part of the count that came from earlier periods.
fn carried(event: &Progress<'_>) -> u64 {
    event.note() >> CARRY_SHIFT
}

/// A period that has ended.
pub(super) struct Overflow {
    /// The events that a sample would stand for.
    pub(super) weight: u64,
    /// Those of them that no earlier overflow has seen.
    pub(super) fresh: u64,
    /// Those of them that were counted, as the companions' were. `None` means that the two differ.
    pub(super) counted: Option<u64>,
    /// The events that came after the overflow.
    pub(super) skid: u32,
    /// Those of them that the next period makes up for, by ending sooner.
    owed: u32,
    /// Whether the sums above have those too. If not, the next period's will.
    is_owed_weighed: bool,
    /// The flags of the [`Reload`] that began the period.
    pub(super) flags: u32,
}

impl Overflow {
    /// `count` is the counter's total. A skid above `deferrable` is not made up for. Companions
    /// have counted through the skid, so their sample's weight must have it too.
    pub(super) fn of(
        event: &Progress<'_>,
        count: u64,
        deferrable: u32,
        has_companions: bool,
    ) -> Self {
        let skid = (count as u32).wrapping_sub(event.due().max(1));
        let owed = if skid <= deferrable { skid } else { 0 };
        let count = count.saturating_sub(if has_companions { 0 } else { owed.into() });
        let weight = count.wrapping_add(event.head_start().into());
        Self {
            weight,
            fresh: weight.saturating_sub(carried(event)),
            counted: (event.note() & RESCALED == 0).then_some(count),
            skid,
            owed,
            is_owed_weighed: has_companions,
            flags: (event.note() & FLAGS) as u32,
        }
    }
}

/// What the counter is to do next.
pub(super) struct Reload {
    period: u32,
    /// The part of it that has passed.
    elapsed: u32,
    /// Sample flags that describe this period.
    flags: u32,
    /// Events that no sample has accounted for yet.
    carry: u64,
    head_start: u32,
}

impl Reload {
    /// The `period` that follows `overflow`.
    pub(super) fn after(overflow: &Overflow, period: u32, flags: u32, carry: u64) -> Self {
        // The period may have become much shorter since that was owed.
        let sooner = overflow.owed.min(period / 2);
        let (period, elapsed, unweighed) = match overflow.is_owed_weighed {
            true => (period.wrapping_sub(sooner), 0, 0),
            false => (period, sooner, overflow.owed.wrapping_sub(sooner)),
        };
        Self {
            period,
            elapsed,
            flags,
            carry: carry.wrapping_add(unweighed.into()),
            head_start: 0,
        }
    }

    /// This comes last in the handler, so that little of our own work is counted.
    pub(super) fn apply(self, event: &mut Loaded<'_>) {
        let irregular = if self.head_start == 0 { 0 } else { IRREGULAR };
        event.set_note(plain_note(self.flags) | irregular | self.carry << CARRY_SHIFT);
        event.set_head_start(self.head_start);
        event.load(self.period, self.elapsed, self.carry);
    }
}

/// Begins a counter's first `period`, `count` events after it was made. `None` means that the
/// period is already over.
pub(super) fn begin(
    event: &mut Progress<'_>,
    period: u32,
    flags: u32,
    head_start: u32,
    count: u64,
) -> Option<Reload> {
    event.set_head_start(head_start);
    let done = count.saturating_add(head_start.into());
    let left = u64::from(period)
        .checked_sub(done)
        .filter(|&left| left > 0)?;
    Some(Reload {
        period: left as u32,
        elapsed: 0,
        flags,
        carry: count,
        head_start,
    })
}

/// Reloads a counter that has no sampler on this CPU. It begins anew where it finds one.
pub(super) fn park(event: &mut Loaded<'_>) {
    event.set_note(0);
    event.load(PARKED, 0, 0);
}

/// Moves a stopped event to the same fraction of the shorter `period`, and returns what is left.
fn shorten(event: &mut Progress<'_>, period: u32) -> Option<u32> {
    let done = event.count().wrapping_add(event.head_start().into());
    let left = u32::try_from(event.left()).unwrap_or(0);
    let left = phase::left_of(period, done, left).filter(|_| has_begun(event))?;
    event.set_left(left);
    event.set_note(event.note() | IRREGULAR);
    Some(left)
}

/// Shortens a period because the user has asked for `period`. Its sample gets all that was counted.
pub(crate) fn hasten(event: &mut Progress<'_>, period: u32) {
    if shorten(event, period).is_some() {
        event.set_head_start(0);
    }
}

/// Shortens a period because the event has become rare. Its sample weighs the new `period`.
///
/// What it had counted happened while the event was frequent, and in other code. In the next
/// sample, that would outweigh all the rare events round it.
pub(crate) fn rescale(event: &mut Progress<'_>, period: u32) {
    if let Some(left) = shorten(event, period) {
        event.set_count(0);
        event.set_left(left);
        event.set_head_start(period.saturating_sub(left));
        event.set_note(event.note() & FLAGS | BEGUN | IRREGULAR | RESCALED);
    }
}
