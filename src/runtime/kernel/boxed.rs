// SPDX-License-Identifier: GPL-2.0

//! One value on the heap.

use crate::alloc::{self, AllocError, Allocator, Flags, Kmalloc};
use crate::error::Error;
use core::{
    marker::{PhantomData, Unsize},
    mem::ManuallyDrop,
    ops::{CoerceUnsized, Deref, DerefMut},
    pin::Pin,
    ptr::NonNull,
};
use pin_init::{Init, PinInit};

/// # Invariants
///
/// It owns a valid `T` in memory from [`alloc::allocate`].
#[repr(transparent)]
pub struct Box<T: ?Sized, A>(NonNull<T>, PhantomData<A>);

pub type KBox<T> = Box<T, Kmalloc>;

// SAFETY: The box owns its value, and any thread may free the memory.
unsafe impl<T: ?Sized + Send, A> Send for Box<T, A> {}
// SAFETY: A shared box gives only a shared value.
unsafe impl<T: ?Sized + Sync, A> Sync for Box<T, A> {}

impl<T: ?Sized + Unsize<U>, U: ?Sized, A> CoerceUnsized<Box<U, A>> for Box<T, A> {}

impl<T, A: Allocator> Box<T, A> {
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let memory = alloc::allocate::<T, A>(1, flags)?;
        // SAFETY: The memory has room for a `T`, and is ours.
        unsafe { memory.write(value) };
        Ok(Self(memory, PhantomData))
    }

    pub fn init<E>(init: impl Init<T, E>, flags: Flags) -> Result<Self, Error>
    where
        Error: From<E>,
    {
        let memory = alloc::allocate::<T, A>(1, flags)?;
        // SAFETY: The memory is new, and the value may move.
        Ok(unsafe { Self::fill(memory, init) }?)
    }

    pub fn try_pin_init<E: From<AllocError>>(
        init: impl PinInit<T, E>,
        flags: Flags,
    ) -> Result<Pin<Self>, E> {
        let memory = alloc::allocate::<T, A>(1, flags)?;
        // SAFETY: The memory is new, and a pinned box never lets its value move.
        unsafe { Ok(Pin::new_unchecked(Self::fill(memory, init)?)) }
    }

    /// # Safety
    ///
    /// `memory` must be newly allocated for one `T`, which may move only if `init` allows it.
    pub(crate) unsafe fn fill<E>(memory: NonNull<T>, init: impl PinInit<T, E>) -> Result<Self, E> {
        // SAFETY: The memory can be written, and holds nothing after a failure.
        unsafe { init.initialize(memory.as_ptr()) }
            .inspect_err(|_| unsafe { alloc::free(memory, size_of::<T>()) })?;
        Ok(Self(memory, PhantomData))
    }
}

impl<T: ?Sized, A> Box<T, A> {
    pub fn into_raw(this: Self) -> *mut T {
        ManuallyDrop::new(this).0.as_ptr()
    }

    /// # Safety
    ///
    /// `raw` must come from [`Self::into_raw`] or [`Self::leak`], and not be used again.
    pub unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: A box's pointer is not null.
        Self(unsafe { NonNull::new_unchecked(raw) }, PhantomData)
    }

    pub fn leak<'a>(this: Self) -> &'a mut T {
        // SAFETY: The value is valid, and has no other owner now.
        unsafe { &mut *Self::into_raw(this) }
    }
}

impl<T: ?Sized, A> Deref for Box<T, A> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: The box owns a valid value.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized, A> DerefMut for Box<T, A> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The box owns a valid value, and is borrowed exclusively.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized, A> Drop for Box<T, A> {
    fn drop(&mut self) {
        let size = size_of_val::<T>(self);
        // SAFETY: The box owns the value and its memory, and neither is used again.
        unsafe {
            self.0.drop_in_place();
            alloc::free(self.0, size);
        }
    }
}
