// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The saved processor state, as `SPSR_ELx` holds it.

const AARCH32: u64 = 1 << 4;
const MODE: u64 = 0xf;

#[derive(Clone, Copy, Default)]
pub(crate) struct Pstate(pub(crate) u64);

impl Pstate {
    /// `EL0t` and AArch32's `usr` both have zero in the low bits.
    #[inline(always)]
    pub(crate) fn is_user(self) -> bool {
        self.0 & MODE == 0
    }

    #[inline(always)]
    pub(crate) fn is_aarch32(self) -> bool {
        self.0 & AARCH32 != 0
    }
}
