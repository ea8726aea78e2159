// SPDX-License-Identifier: GPL-2.0

//! Loading and unloading.

use crate::{bindings, error::Result, ffi::c_int, glue};
use core::cell::UnsafeCell;

/// Loading makes one, and unloading drops it.
pub trait Module: Sized + Send + Sync {
    fn init(module: &'static ThisModule) -> Result<Self>;
}

pub struct ThisModule(());

impl ThisModule {
    pub fn as_ptr(&self) -> *mut bindings::module {
        // SAFETY: It only takes an address.
        unsafe { glue::pmi_glue_this_module() }
    }
}

/// Where [`module!`] keeps the module's value.
#[doc(hidden)]
pub struct Loaded<T>(UnsafeCell<Option<T>>);

// SAFETY: Only loading and unloading touch the value, one after the other.
unsafe impl<T: Module> Sync for Loaded<T> {}

impl<T: Module> Loaded<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// # Safety
    ///
    /// Only for the module's init function.
    pub unsafe fn load(&self) -> c_int {
        match T::init(&ThisModule(())) {
            // SAFETY: Unloading waits until the init function has returned.
            Ok(module) => unsafe { *self.0.get() = Some(module) },
            Err(error) => return error.to_errno(),
        }
        0
    }

    /// # Safety
    ///
    /// Only for the module's exit function.
    pub unsafe fn unload(&self) {
        // SAFETY: Loading has ended, and the exit function runs once.
        unsafe { *self.0.get() = None };
    }
}

/// Declares the module. `glue.c` calls the two functions.
#[macro_export]
macro_rules! module {
    (type: $type:ty, name: $name:literal, $($key:ident: $value:literal,)*) => {
        const _: () = {
            const INFO: &str = concat!($(stringify!($key), "=", $value, "\0"),*);
            #[used]
            #[link_section = ".modinfo"]
            static MODINFO: [u8; INFO.len()] = *INFO.as_bytes().first_chunk().unwrap();

            static LOADED: $crate::Loaded<$type> = $crate::Loaded::new();

            #[no_mangle]
            unsafe extern "C" fn pmi_rust_load() -> $crate::ffi::c_int {
                // SAFETY: Only the init function calls this.
                unsafe { LOADED.load() }
            }

            #[no_mangle]
            unsafe extern "C" fn pmi_rust_unload() {
                // SAFETY: Only the exit function calls this.
                unsafe { LOADED.unload() }
            }
        };
    };
}
