// SPDX-License-Identifier: GPL-2.0

//! The members of a `perf_event` that we use, and an event's progress through its period.

use crate::sys::{c, field::Field, perf_index::PerfIndex};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::prelude::*;

/// The arguments of perf's overflow callback.
pub(crate) type RawEvent = *mut c::perf_event;
pub(crate) type RawSample = *mut c::perf_sample_data;
pub(crate) type RawRegisters = *mut c::pt_regs;

pub(super) type Member<T> = Field<c::perf_event, T>;

pub(super) const ID: Member<u64> = Field::new(c::PMI_EVENT_ID);
pub(super) const STATE: Member<u32> = Field::new(c::PMI_EVENT_STATE);
pub(super) const PMU: Member<*mut u8> = Field::new(c::PMI_EVENT_PMU);
pub(super) const CALLBACK: Member<usize> = Field::new(c::PMI_EVENT_CALLBACK);
pub(super) const CONTEXT: Member<*mut c_void> = Field::new(c::PMI_EVENT_CONTEXT);
pub(super) const IDX: Member<PerfIndex> = Field::new(c::PMI_HW_IDX);
pub(super) const FLAGS: Member<u32> = Field::new(c::PMI_HW_FLAGS);
pub(super) const PREV_COUNT: Member<u64> = Field::new(c::PMI_HW_PREV_COUNT);
pub(super) const INTERRUPTS: Member<u64> = Field::new(c::PMI_HW_INTERRUPTS);
const COUNT: Member<u64> = Field::new(c::PMI_EVENT_COUNT);
const ENABLED: Member<u64> = Field::new(c::PMI_EVENT_ENABLED);
const RUNNING: Member<u64> = Field::new(c::PMI_EVENT_RUNNING);
const PERIOD_LEFT: Member<u64> = Field::new(c::PMI_HW_PERIOD_LEFT);
// perf uses these two only with `attr.freq`, which we never set. They are our one place for state
// that belongs to each task's copy of an event, and they start at zero.
const NOTE: Member<u64> = Field::new(c::PMI_HW_FREQ_COUNT);
const SPARE: Member<u64> = Field::new(c::PMI_HW_FREQ_TIME);
const HEAD_START: Member<u32> = SPARE.half(false);
const DUE: Member<u32> = SPARE.half(true);

pub(super) type Function = unsafe extern "C" fn(RawEvent, RawSample, RawRegisters);

/// An overflow callback, whose address marks an event as one that leads to a `PerCpu<T>`.
pub(crate) struct Callback<T>(pub(super) Function, PhantomData<fn(T)>);

impl<T> Callback<T> {
    /// # Safety
    ///
    /// `function` must ask no more of its caller than `Called::<T>::new` does, and must not be
    /// given to perf in any other way.
    pub(crate) const unsafe fn new(function: Function) -> Self {
        Self(function, PhantomData)
    }
}

/// How far one of our events is through its period.
///
/// # Invariants
///
/// For `'a` the event is live, and neither perf nor another `Progress` writes these members.
pub(crate) struct Progress<'a>(NonNull<c::perf_event>, PhantomData<&'a mut ()>);

impl Progress<'_> {
    /// # Safety
    ///
    /// `event` must be one of ours, and meet the invariants.
    #[inline(always)]
    pub(super) unsafe fn new(event: NonNull<c::perf_event>) -> Self {
        Self(event, PhantomData)
    }

    #[inline(always)]
    pub(super) fn get<T: Copy>(&self, member: &Member<T>) -> T {
        // SAFETY: The event is live, and nobody else writes to it.
        unsafe { member.get(self.0.as_ptr()) }
    }

    #[inline(always)]
    pub(super) fn set<T: Copy>(&mut self, member: &Member<T>, value: T) {
        // SAFETY: The event is live, and ours to write.
        unsafe { member.set(self.0.as_ptr(), value) }
    }

    pub(super) fn as_ptr(&self) -> RawEvent {
        self.0.as_ptr()
    }

    /// The events that perf has added up, at task switches and in its own handler.
    #[inline(always)]
    pub(crate) fn count(&self) -> u64 {
        self.get(&COUNT)
    }

    #[inline(always)]
    pub(crate) fn set_count(&mut self, count: u64) {
        self.set(&COUNT, count);
    }

    /// The low half of the count at which the counter overflows. Zero until we have loaded it.
    #[inline(always)]
    pub(crate) fn due(&self) -> u32 {
        self.get(&DUE)
    }

    /// What was left of the period when perf last looked. It wraps below zero after an overflow.
    #[inline(always)]
    pub(crate) fn left(&self) -> u64 {
        self.get(&PERIOD_LEFT)
    }

    /// Puts the overflow `left` events after the count. perf keeps it there across task switches.
    ///
    /// perf's own period stays at 1. It loads that when it finds nothing left, so an overflow that
    /// it has cleared by stopping the event comes again as soon as the event runs.
    #[inline(always)]
    pub(crate) fn set_left(&mut self, left: u32) {
        self.set(&DUE, (self.count() as u32).wrapping_add(left));
        self.set(&PERIOD_LEFT, left.into());
    }

    /// A word that is the owner's to use.
    #[inline(always)]
    pub(crate) fn note(&self) -> u64 {
        self.get(&NOTE)
    }

    pub(crate) fn set_note(&mut self, note: u64) {
        self.set(&NOTE, note);
    }

    /// The part of this period that was skipped, and that its sample stands for all the same.
    pub(crate) fn head_start(&self) -> u32 {
        self.get(&HEAD_START)
    }

    pub(crate) fn set_head_start(&mut self, events: u32) {
        self.set(&HEAD_START, events);
    }

    /// The nanoseconds for which the event should have counted, and had no counter.
    pub(crate) fn missed_ns(&self) -> u64 {
        self.get(&ENABLED).wrapping_sub(self.get(&RUNNING))
    }
}
