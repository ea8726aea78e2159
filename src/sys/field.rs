// SPDX-License-Identifier: GPL-2.0

//! Typed access to members of C structures that are opaque to Rust.

use core::marker::PhantomData;
use kernel::prelude::*;

/// A member of type `T` in the C structure `S`.
pub(super) struct Field<S, T> {
    offset: usize,
    types: PhantomData<fn(S) -> T>,
}

impl<S> Field<S, u64> {
    /// The same bytes as two members, for a word that C never looks at.
    pub(super) const fn half(&self, is_second: bool) -> Field<S, u32> {
        Field {
            offset: self.offset + is_second as usize * size_of::<u32>(),
            types: PhantomData,
        }
    }
}

impl<S, T: Copy> Field<S, T> {
    /// Unpacks a `FIELD` of `constants.c`. In a constant, a `T` of the wrong size fails the build.
    pub(super) const fn new(packed: u32) -> Self {
        assert!(packed as usize & 0xff == size_of::<T>());
        Self {
            offset: packed as usize >> 8,
            types: PhantomData,
        }
    }

    /// For a member that not every kernel has.
    pub(super) const fn if_present(packed: u32) -> Option<Self> {
        match packed {
            0 => None,
            _ => Some(Self::new(packed)),
        }
    }

    #[inline(always)]
    pub(super) fn of(&self, base: *mut S) -> *mut T {
        base.wrapping_byte_add(self.offset).cast()
    }

    /// # Safety
    ///
    /// `base` must be a live `S`, and nobody may write this member meanwhile.
    #[inline(always)]
    pub(super) unsafe fn get(&self, base: *mut S) -> T {
        // SAFETY: The C compiler gave offset and size, and the caller the rest.
        unsafe { self.of(base).read() }
    }

    /// `READ_ONCE`, for a member that another CPU may write.
    ///
    /// # Safety
    ///
    /// `base` must be a live `S`.
    #[inline(always)]
    pub(super) unsafe fn get_once(&self, base: *mut S) -> T {
        // SAFETY: As in `get`. An aligned volatile load of a word or less does not tear.
        unsafe { self.of(base).read_volatile() }
    }

    /// # Safety
    ///
    /// `base` must be a live `S`, and the member the caller's to write.
    #[inline(always)]
    pub(super) unsafe fn set(&self, base: *mut S, value: T) {
        // SAFETY: The C compiler gave offset and size, and the caller the rest.
        unsafe { self.of(base).write(value) }
    }
}
