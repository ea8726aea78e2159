// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The digest in `pmi_guest.code`, by which a report finds the program that a guest runs.

/// It covers an aligned block of this many bytes.
pub(crate) const BLOCK_SIZE: u64 = 32;

/// The digest of a block's little-endian words. It is never 0.
#[inline]
pub(crate) fn of_block(words: [u64; 4]) -> u32 {
    let mix =
        |sum: u64, word: u64| (sum.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (words.into_iter().fold(1, mix) >> 32) as u32 | 1
}
