// SPDX-License-Identifier: GPL-2.0

//! Stands in for the `pin-init` crate: initialises a value in the place where it will stay.
//!
//! It does not check that a field with a pinned initialiser is marked `#[pin]`. The real crate does,
//! on the same source.

#![no_std]

use core::{convert::Infallible, marker::PhantomData, ptr};

/// Makes a `T` that must not move afterwards.
///
/// # Safety
///
/// `initialize` must leave a valid `T` on success, and nothing that needs dropping on failure.
pub unsafe trait PinInit<T, E = Infallible>: Sized {
    /// # Safety
    ///
    /// `slot` must be valid for writing a `T`, which must stay there until it is dropped.
    unsafe fn initialize(self, slot: *mut T) -> Result<(), E>;
}

/// Makes a `T` that may move.
///
/// # Safety
///
/// The value must not rely on its address.
pub unsafe trait Init<T, E = Infallible>: PinInit<T, E> {}

// SAFETY: It writes a whole value, and cannot fail.
unsafe impl<T> PinInit<T> for T {
    unsafe fn initialize(self, slot: *mut T) -> Result<(), Infallible> {
        // SAFETY: The caller gives a slot that can be written.
        unsafe { slot.write(self) };
        Ok(())
    }
}

// SAFETY: The value has been moved already.
unsafe impl<T> Init<T> for T {}

struct FromClosure<F, T, E>(F, PhantomData<fn(*mut T) -> E>);

// SAFETY: Only the two functions below make one, and their callers vouch for the closure.
unsafe impl<T, E, F: FnOnce(*mut T) -> Result<(), E>> PinInit<T, E> for FromClosure<F, T, E> {
    unsafe fn initialize(self, slot: *mut T) -> Result<(), E> {
        (self.0)(slot)
    }
}

// SAFETY: Only `init_from_closure` lets this be seen.
unsafe impl<T, E, F: FnOnce(*mut T) -> Result<(), E>> Init<T, E> for FromClosure<F, T, E> {}

/// # Safety
///
/// `fill` must do what [`PinInit`] asks.
pub unsafe fn pin_init_from_closure<T, E>(
    fill: impl FnOnce(*mut T) -> Result<(), E>,
) -> impl PinInit<T, E> {
    FromClosure(fill, PhantomData)
}

/// # Safety
///
/// `fill` must do what [`PinInit`] and [`Init`] ask.
unsafe fn init_from_closure<T, E>(fill: impl FnOnce(*mut T) -> Result<(), E>) -> impl Init<T, E> {
    FromClosure(fill, PhantomData)
}

/// Makes an array one element at a time, so that it is never whole on the stack.
pub fn init_array_from_fn<I: Init<T, E>, const N: usize, T, E>(
    mut element: impl FnMut(usize) -> I,
) -> impl Init<[T; N], E> {
    let fill = move |array: *mut [T; N]| {
        let first = array.cast::<T>();
        for index in 0..N {
            // SAFETY: The index is inside the array, and the elements before it are initialised.
            unsafe {
                element(index)
                    .initialize(first.add(index))
                    .inspect_err(|_| {
                        ptr::slice_from_raw_parts_mut(first, index).drop_in_place();
                    })?
            };
        }
        Ok(())
    };
    // SAFETY: It fills every element or drops those that it has filled, and each may move.
    unsafe { init_from_closure(fill) }
}

/// # Safety
///
/// All zero bits must be a valid value.
pub unsafe trait Zeroable {}

// SAFETY: Zero is an integer.
unsafe impl Zeroable for u8 {}
// SAFETY: Zero is an integer.
unsafe impl Zeroable for u64 {}
// SAFETY: An array is its elements and nothing else.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

/// Zeroes a value in place.
pub fn init_zeroed<T: Zeroable>() -> impl Init<T> {
    // SAFETY: The slot can be written, and zeros are a valid `T`.
    unsafe {
        init_from_closure(|slot: *mut T| {
            slot.write_bytes(0, 1);
            Ok(())
        })
    }
}

/// Drops a field if a later one fails.
#[doc(hidden)]
pub struct Undo<T>(*mut T);

impl<T> Undo<T> {
    /// # Safety
    ///
    /// `field` must be initialised, and nothing else may drop it unless this is forgotten.
    pub unsafe fn new(field: *mut T) -> Self {
        Self(field)
    }
}

impl<T> Drop for Undo<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was given an initialised field, and nothing else drops it.
        unsafe { self.0.drop_in_place() }
    }
}

/// Gives `fill` the type of `shape`'s result. `shape` is never called.
#[doc(hidden)]
pub fn shaped_like<T, E, F: FnOnce(*mut T) -> Result<(), E>>(_shape: fn() -> T, fill: F) -> F {
    fill
}

#[doc(hidden)]
pub fn any<T>() -> T {
    unreachable!()
}

/// `pin_init!(Name { field: value, field, field <- initialiser }? Error)`
#[macro_export]
macro_rules! pin_init {
    ($name:ident { $($fields:tt)* }) => {
        $crate::pin_init!($name { $($fields)* }? ::core::convert::Infallible)
    };
    ($name:ident { $($fields:tt)* }? $error:ty) => {
        $crate::pin_init!(@read $name, $error, [] $($fields)*,)
    };

    // Reads one field after another into the brackets.
    (@read $name:ident, $error:ty, [$($read:tt)*] $field:ident, $($rest:tt)*) => {
        $crate::pin_init!(@read $name, $error, [$($read)* ($field write $field)] $($rest)*)
    };
    (@read $name:ident, $error:ty, [$($read:tt)*] $field:ident: $value:expr, $($rest:tt)*) => {
        $crate::pin_init!(@read $name, $error, [$($read)* ($field write $value)] $($rest)*)
    };
    (@read $name:ident, $error:ty, [$($read:tt)*] $field:ident <- $init:expr, $($rest:tt)*) => {
        $crate::pin_init!(@read $name, $error, [$($read)* ($field run $init)] $($rest)*)
    };
    (@read $name:ident, $error:ty, [$(($field:ident $how:ident $what:expr))*] $(,)?) => {{
        let fill = $crate::shaped_like(
            // This compiles only if every field is named exactly once.
            || $name { $($field: $crate::any()),* },
            move |slot| -> ::core::result::Result<(), $error> {
                let undo = ($({
                    let what = $what;
                    // SAFETY: The field is in the slot, which can be written and does not move.
                    unsafe {
                        let field = &raw mut (*slot).$field;
                        $crate::pin_init!(@$how field, what);
                        $crate::Undo::new(field)
                    }
                },)*);
                ::core::mem::forget(undo);
                Ok(())
            },
        );
        // SAFETY: `fill` initialises every field, or drops those that it has.
        unsafe { $crate::pin_init_from_closure(fill) }
    }};

    (@write $field:ident, $value:ident) => { $field.write($value) };
    (@run $field:ident, $init:ident) => { $crate::PinInit::initialize($init, $field)? };
}
