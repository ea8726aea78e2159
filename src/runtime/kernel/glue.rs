// SPDX-License-Identifier: GPL-2.0

//! What `glue.c` offers, and the constants that the C compiler found for this kernel.

#![allow(dead_code, non_camel_case_types)]

use crate::{bindings::*, ffi};

include!("glue_bindings.rs");
include!(concat!(env!("PMI_GENERATED"), "/src/runtime/constants.rs"));
