// SPDX-License-Identifier: GPL-2.0

//! Remembers where the event on one CPU's cycle counter leads, which saves five dependent loads.

use super::{
    event::ID,
    handler::{state_of, Overflowed},
    loaded::Loaded,
};
use crate::{
    arch::pmu::CYCLE_COUNTER,
    sys::{interrupted::Interrupted, pmu::Table},
};
use core::{cell::Cell, ptr::NonNull};

/// # Invariants
///
/// If the event with `id` is alive, it has tag 0, and `state` is its `PerCpu`'s part for this CPU.
/// perf numbers events from 1, and never gives a number twice, so nothing has to undo a bookmark.
#[repr(C)]
pub(in crate::sys) struct Bookmark<T> {
    id: Cell<u64>,
    state: Cell<NonNull<T>>,
}

impl<T> Bookmark<T> {
    pub(in crate::sys) const fn new() -> Self {
        Self {
            id: Cell::new(0),
            state: Cell::new(NonNull::dangling()),
        }
    }

    /// # Safety
    ///
    /// The bookmark must be used on this CPU only.
    #[inline(always)]
    pub(in crate::sys) unsafe fn set(&self, ours: &Overflowed<'_, T>) {
        // SAFETY: The event is one of ours, and loaded here.
        if let (0, Some(state)) = unsafe { state_of(ours.event.as_ptr()) } {
            self.id.set(ours.event.get(&ID));
            self.state.set(state);
        }
    }

    /// The event on the cycle counter, if it is the marked one.
    ///
    /// # Safety
    ///
    /// As for [`Overflowed::find`].
    #[inline(always)]
    pub(in crate::sys) unsafe fn follow<'a>(
        &self,
        table: Table,
        at: Interrupted<'a>,
    ) -> Option<Overflowed<'a, T>> {
        let (event, mut state) = (table.event(CYCLE_COUNTER)?, self.state.get());
        // SAFETY: An event in this CPU's table is live. If it is the marked one, it keeps `state`
        // alive, and the caller's token makes both ours alone.
        unsafe {
            (ID.get(event.as_ptr()) == self.id.get()).then_some(())?;
            Some(Overflowed {
                event: Loaded::new(event, CYCLE_COUNTER),
                tag: 0,
                state: Some(state.as_mut()),
                at,
            })
        }
    }
}
