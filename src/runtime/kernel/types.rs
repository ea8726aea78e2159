// SPDX-License-Identifier: GPL-2.0

//! Wrappers for objects that C code owns or changes.

use core::{cell::UnsafeCell, marker::PhantomPinned, mem::MaybeUninit, ops::Deref, ptr::NonNull};
use pin_init::PinInit;

/// A `T` of which Rust assumes nothing: it may be uninitialised, and change at any time.
#[repr(transparent)]
pub struct Opaque<T>(UnsafeCell<MaybeUninit<T>>, PhantomPinned);

impl<T> Opaque<T> {
    pub const fn uninit() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()), PhantomPinned)
    }

    pub const fn zeroed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()), PhantomPinned)
    }

    /// Lets C code initialise the object in its final place.
    pub fn ffi_init(init: impl FnOnce(*mut T)) -> impl PinInit<Self> {
        // SAFETY: Any bytes are a valid `Opaque`.
        unsafe {
            pin_init::pin_init_from_closure(move |slot: *mut Self| {
                init(slot.cast());
                Ok(())
            })
        }
    }

    #[inline(always)]
    pub const fn get(&self) -> *mut T {
        self.0.get().cast()
    }
}

/// An object that counts the references to it.
///
/// # Safety
///
/// It must live while the count is above zero.
pub unsafe trait AlwaysRefCounted {
    fn inc_ref(&self);

    /// # Safety
    ///
    /// The caller must own one of the counted references, and not use it again.
    unsafe fn dec_ref(object: NonNull<Self>);
}

/// Owns one counted reference.
#[repr(transparent)]
pub struct ARef<T: AlwaysRefCounted>(NonNull<T>);

// SAFETY: Any owner's thread may use the object, or end it.
unsafe impl<T: AlwaysRefCounted + Send + Sync> Send for ARef<T> {}
// SAFETY: A thread that shares an `ARef` can make itself an owner, so the bounds are as for `Send`.
unsafe impl<T: AlwaysRefCounted + Send + Sync> Sync for ARef<T> {}

impl<T: AlwaysRefCounted> ARef<T> {
    /// # Safety
    ///
    /// The caller must own one of the counted references, and gives it up.
    pub unsafe fn from_raw(object: NonNull<T>) -> Self {
        Self(object)
    }
}

impl<T: AlwaysRefCounted> From<&T> for ARef<T> {
    fn from(object: &T) -> Self {
        object.inc_ref();
        Self(object.into())
    }
}

impl<T: AlwaysRefCounted> Clone for ARef<T> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl<T: AlwaysRefCounted> Deref for ARef<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: Our reference keeps it alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: AlwaysRefCounted> Drop for ARef<T> {
    fn drop(&mut self) {
        // SAFETY: We own one reference, and do not use it again.
        unsafe { T::dec_ref(self.0) }
    }
}
