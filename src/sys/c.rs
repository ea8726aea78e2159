// SPDX-License-Identifier: GPL-2.0

//! What bindgen made of `shim.h`, over the kernel's own bindings.

#![allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_upper_case_globals,
    unreachable_pub
)]

pub use kernel::bindings::*;

include!(env!("PMI_BINDINGS"));
