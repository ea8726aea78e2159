// SPDX-License-Identifier: GPL-2.0

//! C strings, whose characters are unsigned in the kernel.

use crate::ffi::{c_char, CStr};

pub trait CStrExt {
    /// # Safety
    ///
    /// `text` must end in NUL, and stay as it is for `'a`.
    unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self;

    fn as_char_ptr(&self) -> *const c_char;
}

impl CStrExt for CStr {
    unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self {
        // SAFETY: The caller promises what `from_ptr` needs.
        unsafe { Self::from_ptr(text.cast()) }
    }

    fn as_char_ptr(&self) -> *const c_char {
        self.as_ptr().cast()
    }
}
