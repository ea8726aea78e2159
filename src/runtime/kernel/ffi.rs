// SPDX-License-Identifier: GPL-2.0

//! C's types, as the kernel's Rust maps them.

pub use core::ffi::{c_int, c_longlong, c_uchar, c_uint, c_ulonglong, c_ushort, c_void, CStr};
pub use core::primitive::{isize as c_long, u8 as c_char, usize as c_ulong};
