// SPDX-License-Identifier: MIT OR Apache-2.0

//! What an unwind table says about one instruction. Registers have their DWARF numbers.

/// x29.
pub const FRAME_POINTER: u8 = 29;
/// x30.
pub const LINK_REGISTER: u8 = 30;
/// sp.
pub const STACK_POINTER: u8 = 31;

/// Where a function keeps a value of its caller's.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Saved {
    /// In this register.
    In(u8),
    /// At this distance from the caller's stack pointer.
    At(i32),
}

/// How to get from a function to its caller.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Rule {
    /// The caller's stack pointer is `size` bytes above the register `base`.
    #[allow(missing_docs)]
    Frame {
        base: u8,
        size: i32,
        return_address: Saved,
        frame_pointer: Saved,
    },
    /// The function is the first of its thread.
    Outermost,
    /// No table says, or it says something that takes more than these to follow.
    Unknown,
}

impl Rule {
    /// For code that has pushed `size` bytes, and has left its caller's registers alone.
    pub const fn leaf(size: i32) -> Self {
        Self::Frame {
            base: STACK_POINTER,
            size,
            return_address: Saved::In(LINK_REGISTER),
            frame_pointer: Saved::In(FRAME_POINTER),
        }
    }
}

/// The rules of one file, by the offset of an instruction in it.
pub type Rules = Box<dyn Fn(u64) -> Rule>;
