// SPDX-License-Identifier: GPL-2.0

//! The tokens that prove that we are this CPU's overflow handler, and what they give access to.
//!
//! That handler does not nest, and perf cannot move or free this CPU's events under it. An entry
//! point makes one token, and everything below borrows from it.

use super::{
    event::{Callback, RawEvent, RawRegisters, CALLBACK, CONTEXT, IDX},
    loaded::Loaded,
    per_cpu::{Context, SAMPLED_TAGS},
};
use crate::{
    arch::sysreg::ThisPmu,
    sys::{
        c, cpu,
        interrupted::Interrupted,
        pmu::{Pmu, Table},
    },
};
use core::{marker::PhantomData, ptr::NonNull};

/// One overflow of a counter of ours.
pub(crate) struct Overflowed<'a, T> {
    pub(crate) event: Loaded<'a>,
    /// The tag with which the counter was made.
    pub(crate) tag: usize,
    /// This CPU's part of the counter's `PerCpu`, if it has one.
    pub(crate) state: Option<&'a mut T>,
    pub(crate) at: Interrupted<'a>,
}

impl<'a, T> Overflowed<'a, T> {
    /// The event on counter `index`, if it has `callback`.
    ///
    /// # Safety
    ///
    /// `table` must be this CPU's, and `registers` give those of the interrupt that we serve. A
    /// token must be borrowed mutably for `'a`.
    #[inline(always)]
    pub(in crate::sys) unsafe fn find(
        table: Table,
        index: u32,
        callback: &Callback<T>,
        registers: impl FnOnce() -> RawRegisters,
    ) -> Option<Self> {
        let event = table.event(index)?;
        // SAFETY: An event in this CPU's table is live, and one with this callback leads to a
        // `PerCpu<T>`. The rest is the caller's.
        unsafe {
            (CALLBACK.get(event.as_ptr()) == callback.0 as usize).then_some(())?;
            Some(Self::new(event, index, Interrupted::new(registers())))
        }
    }

    /// # Safety
    ///
    /// `event` must lead to a `PerCpu<T>`, and be on counter `index` of this CPU. The handler's
    /// token must be borrowed mutably for `'a`.
    #[inline(always)]
    unsafe fn new(event: NonNull<c::perf_event>, index: u32, at: Interrupted<'a>) -> Self {
        // SAFETY: The counter keeps the `PerCpu` alive while it or a copy is loaded, and the
        // borrowed token makes this CPU's part ours alone.
        unsafe {
            let (tag, state) = state_of(event.as_ptr());
            Self {
                event: Loaded::new(event, index),
                tag,
                state: state.map(|mut state| state.as_mut()),
                at,
            }
        }
    }
}

/// The tag of `event`, and this CPU's part of its `PerCpu`.
///
/// # Safety
///
/// `event` must be live, have a callback, and lead to a `PerCpu<T>`.
#[inline(always)]
pub(super) unsafe fn state_of<T>(event: RawEvent) -> (usize, Option<NonNull<T>>) {
    // SAFETY: The event keeps the `PerCpu` alive, which has an entry for this CPU. `Attached::new`
    // checked the tag.
    unsafe {
        let context = &*CONTEXT.get(event).cast::<Context<T>>();
        core::hint::assert_unchecked(context.tag < SAMPLED_TAGS);
        let state = (*context.states.add(cpu::this() as usize)).as_ref();
        (
            context.tag,
            state.map(|state| NonNull::from(&**state).cast()),
        )
    }
}

/// The token of an interrupt handler of our own.
pub(crate) struct InHandler<'a>(Pmu, PhantomData<&'a mut *mut ()>);

impl InHandler<'_> {
    /// # Safety
    ///
    /// While the result lives, the caller must be serving the overflow interrupt of this CPU, whose
    /// PMU is `pmu`, and there must be no other token.
    #[inline(always)]
    pub(in crate::sys) unsafe fn new(pmu: Pmu) -> Self {
        Self(pmu, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> InHandler<'_> {
        InHandler(self.0, PhantomData)
    }

    /// A bit for each counter that has overflowed, whoever owns it.
    #[inline(always)]
    pub(crate) fn overflows(&self) -> u64 {
        // SAFETY: This CPU has a PMUv3, and we only read.
        unsafe { ThisPmu::new() }.overflows()
    }

    /// Whether anybody records branches on this CPU just now.
    #[inline(always)]
    pub(crate) fn has_branch_users(&self) -> bool {
        self.0.table().has_branch_users()
    }

    /// The event on counter `index`, if it has `callback`.
    #[inline(always)]
    pub(crate) fn event<T>(
        &mut self,
        index: u32,
        callback: &Callback<T>,
    ) -> Option<Overflowed<'_, T>> {
        let registers = Interrupted::current_registers;
        // SAFETY: We are this CPU's overflow handler, and the result borrows our token.
        unsafe { Overflowed::find(self.0.table(), index, callback, registers) }
    }
}

/// The token of perf's overflow callback.
pub(crate) struct Called<'a, T> {
    event: RawEvent,
    registers: RawRegisters,
    state: PhantomData<&'a mut T>,
}

impl<T> Called<'_, T> {
    /// # Safety
    ///
    /// perf must have called the caller with these arguments, as a `Callback<T>`. The result must
    /// be the only one, and be gone when that call returns.
    #[inline(always)]
    pub(crate) unsafe fn new(event: RawEvent, registers: RawRegisters) -> Self {
        Self {
            event,
            registers,
            state: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Called<'_, T> {
        Called {
            event: self.event,
            registers: self.registers,
            state: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn event(&mut self) -> Overflowed<'_, T> {
        // SAFETY: The event has just overflowed in arm-pmu's handler on this CPU, so it is loaded,
        // and the registers are the interrupt's. Its callback proves its type. The result borrows
        // our token.
        unsafe {
            let at = Interrupted::new(self.registers);
            Overflowed::new(
                NonNull::new_unchecked(self.event),
                IDX.get(self.event).counter(),
                at,
            )
        }
    }
}
