// SPDX-License-Identifier: GPL-2.0

//! Copies to and from user space.

use crate::{
    error::{code::EFAULT, Result},
    ffi::c_void,
    glue,
};

/// An address in user space, which may be anything.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserPtr(*mut c_void);

impl UserPtr {
    pub fn from_addr(address: usize) -> Self {
        Self(address as *mut c_void)
    }

    pub fn from_ptr(address: *mut c_void) -> Self {
        Self(address)
    }

    pub fn as_mut_ptr(self) -> *mut c_void {
        self.0
    }

    pub fn wrapping_byte_add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_byte_add(bytes))
    }
}

/// A range of user space.
pub struct UserSlice {
    at: UserPtr,
    length: usize,
}

pub struct UserSliceReader(UserSlice);
pub struct UserSliceWriter(UserSlice);

impl UserSlice {
    pub fn new(at: UserPtr, length: usize) -> Self {
        Self { at, length }
    }

    pub fn reader(self) -> UserSliceReader {
        UserSliceReader(self)
    }

    pub fn writer(self) -> UserSliceWriter {
        UserSliceWriter(self)
    }

    /// Moves past `length` bytes, if there are that many and `copy` succeeds with them.
    fn consume(&mut self, length: usize, copy: impl FnOnce(*mut c_void) -> bool) -> Result {
        if length > self.length || !copy(self.at.0) {
            return Err(EFAULT);
        }
        *self = Self::new(self.at.wrapping_byte_add(length), self.length - length);
        Ok(())
    }
}

impl UserSliceReader {
    pub fn len(&self) -> usize {
        self.0.length
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn read_slice(&mut self, to: &mut [u8]) -> Result {
        // SAFETY: `to` can be written for its length, and the kernel checks `from`.
        self.0.consume(to.len(), |from| unsafe {
            glue::pmi_glue_copy_from_user(to.as_mut_ptr().cast(), from, to.len())
        })
    }
}

impl UserSliceWriter {
    pub fn write_slice(&mut self, from: &[u8]) -> Result {
        // SAFETY: `from` can be read for its length, and the kernel checks `to`.
        self.0.consume(from.len(), |to| unsafe {
            glue::pmi_glue_copy_to_user(to, from.as_ptr().cast(), from.len())
        })
    }
}
