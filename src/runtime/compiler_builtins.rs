// SPDX-License-Identifier: GPL-2.0

//! rustc wants a crate of this name. It is empty: the kernel exports `memcpy` and its kin, and a
//! use of any other helper, such as floating point, fails to link.

#![no_std]
#![no_builtins]
#![feature(compiler_builtins)]
#![compiler_builtins]
#![allow(internal_features)]
