// SPDX-License-Identifier: GPL-2.0

//! A value that is set at most once, and read without a lock.

use core::{
    cell::UnsafeCell,
    sync::atomic::{AtomicU32, Ordering},
};

const EMPTY: u32 = 0;
const FILLING: u32 = 1;
const FULL: u32 = 2;

/// # Invariants
///
/// `value` belongs to whoever made the state `FILLING`, and is only read once it is `FULL`.
pub struct SetOnce<T> {
    state: AtomicU32,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: One thread gives the value, all may read it, and another may drop it.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> SetOnce<T> {
    pub const fn new() -> Self {
        Self {
            state: AtomicU32::new(EMPTY),
            value: UnsafeCell::new(None),
        }
    }

    pub fn as_ref(&self) -> Option<&T> {
        if self.state.load(Ordering::Acquire) != FULL {
            return None;
        }
        // SAFETY: Nobody writes a full cell.
        unsafe { &*self.value.get() }.as_ref()
    }

    /// Returns false, and drops `value`, if somebody else came first.
    pub fn populate(&self, value: T) -> bool {
        let relaxed = Ordering::Relaxed;
        let claim = self
            .state
            .compare_exchange(EMPTY, FILLING, relaxed, relaxed);
        if claim.is_ok() {
            // SAFETY: We made the state `FILLING`.
            unsafe { self.value.get().write(Some(value)) };
            self.state.store(FULL, Ordering::Release);
        }
        claim.is_ok()
    }
}
