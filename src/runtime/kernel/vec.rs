// SPDX-License-Identifier: GPL-2.0

//! An array on the heap, whose growth can fail.

use crate::alloc::{self, AllocError, Allocator, Flags, KVmalloc, Kmalloc};
use core::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
};

/// # Invariants
///
/// `start` has room for `capacity` values from [`alloc::allocate`], and the first `len` are valid.
pub struct Vec<T, A> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    owns: PhantomData<(T, A)>,
}

pub type KVec<T> = Vec<T, Kmalloc>;
pub type KVVec<T> = Vec<T, KVmalloc>;

// SAFETY: The vector owns its values, and any thread may free the memory.
unsafe impl<T: Send, A> Send for Vec<T, A> {}
// SAFETY: A shared vector gives only shared values.
unsafe impl<T: Sync, A> Sync for Vec<T, A> {}

/// The value for which there was no room.
pub struct PushError<T>(pub T);

impl<T, A> Vec<T, A> {
    pub const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            len: 0,
            capacity: 0,
            owns: PhantomData,
        }
    }

    /// Unlike the slice's, this pointer reaches the spare capacity too.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start.as_ptr()
    }

    /// # Safety
    ///
    /// The `additional` values after the last must be inside the capacity, and valid.
    pub unsafe fn inc_len(&mut self, additional: usize) {
        self.len += additional;
    }

    pub fn push_within_capacity(&mut self, value: T) -> Result<(), PushError<T>> {
        if self.len == self.capacity {
            return Err(PushError(value));
        }
        // SAFETY: The place is inside the capacity, and holds no value.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: The value is valid, and the vector no longer owns it.
        Some(unsafe { self.start.add(self.len).read() })
    }

    pub fn truncate(&mut self, len: usize) {
        if let Some(rest) = self.get_mut(len..).map(NonNull::from) {
            self.len = len;
            // SAFETY: The values are valid, and the vector no longer owns them.
            unsafe { rest.drop_in_place() };
        }
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// # Safety
    ///
    /// The memory must hold no values, and not be used again.
    unsafe fn free(&mut self) {
        // SAFETY: This is the size that was allocated.
        unsafe { alloc::free(self.start, self.capacity * size_of::<T>()) }
    }
}

impl<T, A: Allocator> Vec<T, A> {
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self, AllocError> {
        let mut vector = Self::new();
        vector.reserve(capacity, flags)?;
        Ok(vector)
    }

    pub fn from_elem(value: T, count: usize, flags: Flags) -> Result<Self, AllocError>
    where
        T: Clone,
    {
        let mut vector = Self::with_capacity(count, flags)?;
        (0..count).try_for_each(|_| vector.push(value.clone(), flags))?;
        Ok(vector)
    }

    pub fn extend_from_slice(&mut self, values: &[T], flags: Flags) -> Result<(), AllocError>
    where
        T: Clone,
    {
        self.reserve(values.len(), flags)?;
        values
            .iter()
            .try_for_each(|value| self.push(value.clone(), flags))
    }

    pub fn reserve(&mut self, additional: usize, flags: Flags) -> Result<(), AllocError> {
        let needed = self.len.checked_add(additional).ok_or(AllocError)?;
        if needed > self.capacity {
            let capacity = needed.max(self.capacity.saturating_mul(2));
            let start = alloc::allocate::<T, A>(capacity, flags)?;
            // SAFETY: The new memory has room for the values, which leave the old.
            unsafe {
                start.copy_from_nonoverlapping(self.start, self.len);
                self.free();
            }
            (self.start, self.capacity) = (start, capacity);
        }
        Ok(())
    }

    pub fn push(&mut self, value: T, flags: Flags) -> Result<(), AllocError> {
        self.reserve(1, flags)?;
        self.push_within_capacity(value).map_err(|_| AllocError)
    }
}

impl<T, A> Default for Vec<T, A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, A> Deref for Vec<T, A> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: The first `len` values are valid.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T, A> DerefMut for Vec<T, A> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: The first `len` values are valid, and the vector is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T, A> Drop for Vec<T, A> {
    fn drop(&mut self) {
        self.clear();
        // SAFETY: It is empty, and not used again.
        unsafe { self.free() }
    }
}

impl<'a, T, A> IntoIterator for &'a Vec<T, A> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, A> IntoIterator for &'a mut Vec<T, A> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

/// Holds the values that are left, the next one last.
pub struct IntoIter<T, A>(Vec<T, A>);

impl<T, A> IntoIterator for Vec<T, A> {
    type Item = T;
    type IntoIter = IntoIter<T, A>;

    fn into_iter(mut self) -> Self::IntoIter {
        self.reverse();
        IntoIter(self)
    }
}

impl<T, A> Iterator for IntoIter<T, A> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop()
    }
}
