// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns a copy of a stack into return addresses, by the rules of unwind tables.
//!
//! It reads no file: its caller finds the [`Rule`] for each address. Code without one, such as a
//! JIT's, is passed by its frame record, and a signal's frame by its layout.

mod rule;
mod walk;

pub use rule::{Rule, Rules, Saved, FRAME_POINTER, LINK_REGISTER, STACK_POINTER};
pub use walk::{unwind, Stack, Unwound};
