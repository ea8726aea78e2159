// SPDX-License-Identifier: MIT OR Apache-2.0

//! Converts between the ABI's structures and their bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A structure of the device's ABI. The compiler checks that it has no padding, and that every bit
/// pattern is a value of it.
pub trait Wire: Copy + FromBytes + IntoBytes + Immutable {
    /// Copies a value from the start of `bytes`, which need no alignment, if they are enough.
    #[inline]
    fn read_from(bytes: &[u8]) -> Option<Self> {
        Some(Self::read_from_prefix(bytes).ok()?.0)
    }

    /// The value as the device writes it.
    fn as_bytes(&self) -> &[u8] {
        IntoBytes::as_bytes(self)
    }
}

impl<T: Copy + FromBytes + IntoBytes + Immutable> Wire for T {}
