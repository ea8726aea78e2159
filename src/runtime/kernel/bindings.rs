// SPDX-License-Identifier: GPL-2.0

//! The C structures that this crate's types give pointers to. kCFI knows them by these names.

#![allow(non_camel_case_types)]

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque!(module, task_struct, vm_area_struct);
