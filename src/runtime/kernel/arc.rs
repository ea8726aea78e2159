// SPDX-License-Identifier: GPL-2.0

//! A value with several owners.

use crate::{
    alloc::{self, AllocError, Flags, Kmalloc},
    boxed::KBox,
    error::Error,
};
use core::{
    marker::{PhantomData, Unsize},
    ops::{CoerceUnsized, Deref},
    ptr::NonNull,
    sync::atomic::{fence, AtomicUsize, Ordering},
};
use pin_init::PinInit;

#[repr(C)]
struct Shared<T: ?Sized> {
    /// With 64 bits, it cannot be made to overflow.
    owners: AtomicUsize,
    value: T,
}

/// # Invariants
///
/// It points at a leaked box, and is one of that box's `owners`. The value never moves.
pub struct Arc<T: ?Sized>(NonNull<Shared<T>>, PhantomData<Shared<T>>);

// SAFETY: Any owner's thread may use the value, or drop it.
unsafe impl<T: ?Sized + Send + Sync> Send for Arc<T> {}
// SAFETY: A thread that shares an `Arc` can make itself an owner, so the bounds are as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for Arc<T> {}

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}

impl<T> Arc<T> {
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let owners = AtomicUsize::new(1);
        KBox::new(Shared { owners, value }, flags).map(Self::adopt)
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, flags: Flags) -> Result<Self, Error>
    where
        Error: From<E>,
    {
        let init = pin_init::pin_init!(Shared { owners: AtomicUsize::new(1), value <- init }? E);
        let memory = alloc::allocate::<Shared<T>, Kmalloc>(1, flags)?;
        // SAFETY: The memory is new, and an `Arc` never lets its value move.
        Ok(Self::adopt(unsafe { KBox::fill(memory, init) }?))
    }

    fn adopt(shared: KBox<Shared<T>>) -> Self {
        Self(KBox::leak(shared).into(), PhantomData)
    }
}

impl<T: ?Sized> Arc<T> {
    #[inline(always)]
    fn shared(&self) -> &Shared<T> {
        // SAFETY: The box lives while it has an owner.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.shared().value
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        self.shared().owners.fetch_add(1, Ordering::Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        if self.shared().owners.fetch_sub(1, Ordering::Release) == 1 {
            // Every other owner's use of the value comes before its end.
            fence(Ordering::Acquire);
            // SAFETY: The box was leaked, and this was its last owner.
            drop(unsafe { KBox::from_raw(self.0.as_ptr()) });
        }
    }
}
