// SPDX-License-Identifier: GPL-2.0

//! The kernel's sleeping lock.

use crate::{ffi::CStr, glue, str::CStrExt, types::Opaque};
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};
use pin_init::{pin_init, PinInit};

/// Room for a `struct lock_class_key`, whose address names a lock's class to lockdep.
pub struct LockClass(Opaque<[u64; glue::PMI_LOCK_CLASS_WORDS as usize]>);

// SAFETY: Only lockdep touches it, under its own lock.
unsafe impl Sync for LockClass {}

impl LockClass {
    pub const fn new() -> Self {
        Self(Opaque::zeroed())
    }
}

/// # Invariants
///
/// `lock` is an initialised `struct mutex`, and only its holder touches `value`.
pub struct Mutex<T> {
    lock: Opaque<[u64; glue::PMI_MUTEX_WORDS as usize]>,
    value: UnsafeCell<T>,
}

// SAFETY: A mutex that nobody holds belongs to no thread.
unsafe impl<T: Send> Send for Mutex<T> {}
// SAFETY: It gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

/// Holds a mutex. It is not `Send`, because the task that locked must unlock.
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut T>);

impl<T> Mutex<T> {
    pub fn new(value: T, name: &'static CStr, class: &'static LockClass) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: There is room for a mutex, which stays there. Its name and class are static.
            lock <- Opaque::ffi_init(|lock: *mut [u64; glue::PMI_MUTEX_WORDS as usize]| unsafe {
                glue::pmi_glue_mutex_init(lock.cast(), name.as_char_ptr(), class.0.get().cast())
            }),
            value: UnsafeCell::new(value),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: The mutex is initialised.
        unsafe { glue::pmi_glue_mutex_lock(self.lock.get().cast()) };
        MutexGuard(self, PhantomData)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // SAFETY: The mutex is initialised.
        let locked = unsafe { glue::pmi_glue_mutex_trylock(self.lock.get().cast()) };
        locked.then(|| MutexGuard(self, PhantomData))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: We hold the lock.
        unsafe { &*self.0.value.get() }
    }
}

// As in the real crate, the value counts as pinned.
impl<T: Unpin> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: We hold the lock, and the guard is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: This task holds the lock.
        unsafe { glue::pmi_glue_mutex_unlock(self.0.lock.get().cast()) }
    }
}

/// An initialiser for a [`Mutex`], in a lock class of its own.
#[macro_export]
macro_rules! new_mutex {
    ($value:expr) => {{
        static CLASS: $crate::LockClass = $crate::LockClass::new();
        const PLACE: &str = concat!(file!(), ":", line!(), "\0");
        let name = const {
            match $crate::ffi::CStr::from_bytes_with_nul(PLACE.as_bytes()) {
                Ok(name) => name,
                Err(_) => panic!("a file's name has a NUL"),
            }
        };
        $crate::sync::Mutex::new($value, name, &CLASS)
    }};
}
