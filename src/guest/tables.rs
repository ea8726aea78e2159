// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Translation tables in the VMSAv8-64 format, which both stages use.

/// Levels -1 to 3.
pub(crate) const MAX_LEVELS: usize = 5;

const BLOCK: u64 = 0b01;
const TABLE_OR_PAGE: u64 = 0b11;

/// A mask of the lowest `bits`, which are fewer than 64.
#[inline(always)]
pub(crate) fn low_bits(bits: u32) -> u64 {
    !u64::MAX.wrapping_shl(bits)
}

/// Where a descriptor has the top of an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Width {
    /// Nowhere: addresses have 48 bits.
    Narrow,
    /// Bits 51:48 are in 15:12. Only with 64K pages.
    Lpa,
    /// Bits 51:50 are in 9:8. Only with 4K or 16K pages.
    Lpa2,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tables {
    pub(crate) root: u64,
    pub(crate) input_bits: u32,
    /// 12, 14 or 16.
    pub(crate) page_bits: u32,
    /// The root takes all the bits that the other levels leave, so it may be several pages.
    pub(crate) levels: u32,
    pub(crate) width: Width,
}

/// An output address, and the block or page descriptor that gave it.
pub(crate) struct Leaf {
    pub(crate) address: u64,
    pub(crate) descriptor: u64,
}

impl Leaf {
    #[inline(always)]
    fn new(address: u64, descriptor: u64) -> Self {
        Self {
            address,
            descriptor,
        }
    }
}

impl Tables {
    /// A guest's own tables for the half of the address space that `is_upper` picks. `None` means
    /// that it has turned them off, or has asked for what the architecture reserves.
    pub(crate) fn of_stage_1(tcr: u64, ttbr: u64, is_upper: bool) -> Option<Self> {
        let fields = if is_upper { tcr >> 16 } else { tcr };
        let page_bits: u32 = match (is_upper, fields >> 14 & 3) {
            (false, 0) | (true, 2) => 12,
            (false, 2) | (true, 1) => 14,
            (false, 1) | (true, 3) => 16,
            _ => return None,
        };
        let (is_disabled, has_ds, has_52_bit_output) =
            (fields & 1 << 7 != 0, tcr & 1 << 59 != 0, tcr >> 32 & 7 == 6);
        let width = match page_bits {
            16 if has_52_bit_output => Width::Lpa,
            12 | 14 if has_ds => Width::Lpa2,
            _ => Width::Narrow,
        };
        let input_bits = input_bits(tcr, is_upper);
        let most = if page_bits == 16 || has_ds { 52 } else { 48 };
        if is_disabled || input_bits <= page_bits || input_bits > most {
            return None;
        }

        let (indexed, stride) = (input_bits - page_bits, page_bits - 3);
        let lower_levels = (indexed - 1) / stride;
        let root_bits = indexed.wrapping_sub(lower_levels.wrapping_mul(stride));
        let root = ttbr & low_bits(48) & !low_bits(root_bits.wrapping_add(3));
        Some(Self {
            root: match width {
                Width::Narrow => root,
                Width::Lpa | Width::Lpa2 => root & !low_bits(6) | (ttbr >> 2 & 0xf) << 48,
            },
            input_bits,
            page_bits,
            levels: lower_levels.wrapping_add(1),
            width,
        })
    }

    /// The bits of a descriptor that are those of its address, the bits that have the rest, and how
    /// far up these belong.
    #[inline(always)]
    fn address_fields(&self) -> (u64, u64, u32) {
        let (bits, top, shift) = match self.width {
            Width::Narrow => (48, 0, 0),
            Width::Lpa => (48, 0xf << 12, 36),
            Width::Lpa2 => (50, 3 << 8, 42),
        };
        (low_bits(bits) & !low_bits(self.page_bits), top, shift)
    }

    /// How many levels can lie below a block.
    fn largest_block(&self) -> u32 {
        match (self.page_bits, self.width) {
            (12, Width::Lpa2) => 3,
            (12, _) | (_, Width::Lpa | Width::Lpa2) => 2,
            _ => 1,
        }
    }

    /// Translates the low `input_bits` of `address`. `read` gets the number of levels below the
    /// descriptor that it is to fetch, and that descriptor's address.
    #[inline(always)]
    pub(crate) fn translate(
        &self,
        address: u64,
        mut read: impl FnMut(u32, u64) -> Option<u64>,
    ) -> Option<Leaf> {
        let (in_place, top, top_shift) = self.address_fields();
        let stride = self.page_bits.wrapping_sub(3);
        let mut below = self.levels.min(MAX_LEVELS as u32).checked_sub(1)?;
        let mut shift = below.wrapping_mul(stride).wrapping_add(self.page_bits);
        let (mut table, mut rest) = (self.root, address & low_bits(self.input_bits));
        loop {
            let descriptor = read(below, table.wrapping_add(rest.wrapping_shr(shift) << 3))?;
            rest &= low_bits(shift);
            table = descriptor & in_place | (descriptor & top).wrapping_shl(top_shift);
            match (descriptor & 3, below.checked_sub(1)) {
                (TABLE_OR_PAGE, Some(next)) => (below, shift) = (next, shift.wrapping_sub(stride)),
                (TABLE_OR_PAGE, None) => return Some(Leaf::new(table | rest, descriptor)),
                (BLOCK, Some(_)) if below <= self.largest_block() => {
                    return Some(Leaf::new(table & !low_bits(shift) | rest, descriptor));
                }
                _ => return None,
            }
        }
    }
}

/// The size of one half of a guest's address space, from 1 to 64 bits.
#[inline(always)]
pub(crate) fn input_bits(tcr: u64, is_upper: bool) -> u32 {
    let fields = if is_upper { tcr >> 16 } else { tcr };
    64 - (fields & 0x3f) as u32
}
