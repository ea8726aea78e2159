// SPDX-License-Identifier: GPL-2.0

//! Stands in for the `kernel` crate where a kernel's headers have none that fits.
//!
//! It has the real crate's names and meanings, and only the items that the module uses. It reaches
//! the kernel through `glue.c` alone, so the C compiler checks every call against the headers.

#![no_std]
#![feature(coerce_unsized, unsize)]

pub mod alloc;
mod arc;
pub mod bindings;
mod boxed;
pub mod error;
pub mod ffi;
mod glue;
pub mod mm;
mod module;
mod mutex;
mod once;
#[doc(hidden)]
pub mod print;
pub mod str;
pub mod task;
pub mod types;
pub mod uaccess;
mod vec;

pub use module::{Loaded, Module, ThisModule};
#[doc(hidden)]
pub use {mutex::LockClass, pin_init};

pub mod cpu {
    /// One more than the highest possible CPU number.
    pub fn nr_cpu_ids() -> u32 {
        // SAFETY: It only reads a number that is fixed after boot.
        unsafe { crate::glue::pmi_glue_nr_cpu_ids() }
    }
}

pub mod page {
    pub const PAGE_SIZE: usize = crate::glue::PMI_PAGE_SIZE as usize;
}

pub mod sync {
    pub use crate::{arc::Arc, mutex::Mutex, mutex::MutexGuard, once::SetOnce};

    pub mod aref {
        pub use crate::types::ARef;
    }
}

pub mod prelude {
    pub use crate::{
        alloc::flags::*,
        boxed::KBox,
        current,
        error::{code::*, Error, Result},
        ffi::*,
        module, pr_err, pr_info, pr_warn,
        str::CStrExt as _,
        try_pin_init,
        uaccess::UserPtr,
        vec::{KVVec, KVec},
        ThisModule,
    };
    pub use core::{
        mem::{align_of, size_of, size_of_val},
        pin::Pin,
    };
    pub use macros::pin_data;
    pub use pin_init::{pin_init, Init, PinInit};
}

/// `pin_init!` for fields that can fail with an [`error::Error`].
#[macro_export]
macro_rules! try_pin_init {
    ($name:ident { $($fields:tt)* }) => {
        $crate::pin_init::pin_init!($name { $($fields)* }? $crate::error::Error)
    };
}
