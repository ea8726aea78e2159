// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A guest's virtual memory, for the length of one sample.
//!
//! Translations are kept no longer than that, because the guest's TLB maintenance is unseen.

use super::tables::{input_bits, low_bits, Tables, MAX_LEVELS};

/// The most pages that one sample translates.
pub(crate) const MAX_PAGES: u32 = 32;
/// The smallest page of either stage.
const PAGE_BITS: u32 = 12;

/// The host's physical memory.
pub(crate) trait Physical {
    /// Whether the page of `address` is ordinary memory.
    fn is_ram(&self, address: u64) -> bool;

    /// # Safety
    ///
    /// `address` must be in one of KVM's stage 2 tables, or in a page that [`Self::is_ram`].
    unsafe fn word(&self, address: u64) -> Option<u64>;
}

/// The guest's system registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct System {
    pub(crate) sctlr: u64,
    pub(crate) tcr: u64,
    pub(crate) ttbr0: u64,
    pub(crate) ttbr1: u64,
    pub(crate) vbar: u64,
    pub(crate) contextidr: u64,
}

#[inline(always)]
pub(crate) fn is_upper(address: u64) -> bool {
    address & 1 << 55 != 0
}

impl System {
    #[inline(always)]
    fn has_mmu_on(&self) -> bool {
        self.sctlr & 1 != 0
    }

    pub(crate) fn is_big_endian(&self) -> bool {
        self.sctlr >> 24 & 3 != 0
    }

    /// The root of the lower half's tables and their ASID, or zeroes while the MMU is off.
    pub(crate) fn address_space(&self) -> (u64, u32) {
        if !self.has_mmu_on() {
            return (0, 0);
        }
        let has_asid = if self.tcr & 1 << 22 != 0 {
            self.ttbr1
        } else {
            self.ttbr0
        };
        (self.ttbr0 & low_bits(48) & !1, (has_asid >> 48) as u32)
    }

    /// `address` without a tag or a signature. The host's own instruction would go by the host's sizes.
    #[inline(always)]
    pub(crate) fn strip(&self, address: u64) -> u64 {
        if !self.has_mmu_on() {
            return address;
        }
        let kept = low_bits(input_bits(self.tcr, is_upper(address)).min(55));
        if is_upper(address) {
            address | !kept
        } else {
            address & kept
        }
    }
}

/// One page's translation.
#[derive(Clone, Copy)]
struct Recent {
    page: u64,
    base: u64,
}

impl Recent {
    const NONE: Self = Self {
        page: u64::MAX,
        base: 0,
    };

    #[inline(always)]
    fn new(from: u64, to: u64) -> Self {
        Self {
            page: from >> PAGE_BITS,
            base: to & !low_bits(PAGE_BITS),
        }
    }

    #[inline(always)]
    fn has(&self, address: u64) -> bool {
        address >> PAGE_BITS == self.page
    }

    #[inline(always)]
    fn at(&self, address: u64) -> u64 {
        self.base | address & low_bits(PAGE_BITS)
    }
}

/// # Invariants
///
/// `stage_2` describes KVM's tables for this guest, and they stay in `memory` while this lives.
/// `last` and `tables` hold only what [`Self::host_address`] has given.
pub(crate) struct Space<'a, M> {
    memory: &'a M,
    stage_2: Tables,
    pub(crate) system: System,
    last: Recent,
    /// For each level, the guest's table that was read last.
    tables: [Recent; MAX_LEVELS],
    pages_left: u32,
}

impl<'a, M: Physical> Space<'a, M> {
    /// # Safety
    ///
    /// `stage_2` must be as the invariants say.
    pub(crate) unsafe fn new(memory: &'a M, stage_2: Tables, system: System) -> Self {
        Self {
            memory,
            stage_2,
            system,
            last: Recent::NONE,
            tables: [Recent::NONE; MAX_LEVELS],
            pages_left: MAX_PAGES,
        }
    }

    /// The aligned word at a virtual `address`, if that is in the guest's RAM and resident.
    #[inline(never)]
    pub(crate) fn word(&mut self, address: u64) -> Option<u64> {
        let physical = self.physical(address)?;
        // SAFETY: `host_address` gave this page, and so found it to be RAM.
        unsafe { self.memory.word(physical) }
    }

    #[inline(always)]
    pub(crate) fn pair(&mut self, address: u64) -> Option<[u64; 2]> {
        let next = address.wrapping_add(8);
        if next >> PAGE_BITS != address >> PAGE_BITS {
            return Some([self.word(address)?, self.word(next)?]);
        }
        let physical = self.physical(address)?;
        // SAFETY: As in `word`, and both are in that page.
        unsafe {
            Some([
                self.memory.word(physical)?,
                self.memory.word(physical.wrapping_add(8))?,
            ])
        }
    }

    #[inline(always)]
    fn physical(&mut self, address: u64) -> Option<u64> {
        if !self.last.has(address) {
            self.last = Recent::new(address, self.translate(address)?);
        }
        Some(self.last.at(address & !7))
    }

    #[inline(never)]
    fn translate(&mut self, address: u64) -> Option<u64> {
        self.pages_left = self.pages_left.checked_sub(1)?;
        let system = &self.system;
        if !system.has_mmu_on() {
            return self.host_address(address);
        }
        // The top byte may be a tag. The other bits beyond the address must repeat bit 55.
        if (system.strip(address) ^ address) << 8 != 0 {
            return None;
        }
        let is_upper = is_upper(address);
        let ttbr = if is_upper { system.ttbr1 } else { system.ttbr0 };
        let stage_1 = Tables::of_stage_1(system.tcr, ttbr, is_upper)?;
        let leaf = stage_1.translate(address, |level, at| {
            let mut table = *self.tables.get(level as usize)?;
            if !table.has(at) {
                table = Recent::new(at, self.host_address(at)?);
                *self.tables.get_mut(level as usize)? = table;
            }
            // SAFETY: `host_address` gave this page, and so found it to be RAM.
            unsafe { self.memory.word(table.at(at)) }
        })?;
        self.host_address(leaf.address)
    }

    /// Where the host has the guest's physical `address`, if the guest may read it and it is RAM.
    #[inline(never)]
    fn host_address(&self, address: u64) -> Option<u64> {
        const READABLE: u64 = 1 << 6;
        /// Write-back memory, without and with `FEAT_S2FWB`.
        const NORMAL: [u64; 2] = [0xf, 0x6];

        // The walk masks its input. Hiding this test from the compiler keeps that mask, which is
        // what holds a mispredicted walk inside the root table.
        if core::hint::black_box(address).wrapping_shr(self.stage_2.input_bits) != 0 {
            return None;
        }
        // SAFETY: The walk reads the root, and the tables that it and they point to. Only KVM
        // writes those, and by the invariant it frees none meanwhile.
        let read = |_, at| unsafe { self.memory.word(at) };
        let leaf = self.stage_2.translate(address, read)?;
        let is_normal = NORMAL.contains(&(leaf.descriptor >> 2 & 0xf));
        (leaf.descriptor & READABLE != 0 && is_normal && self.memory.is_ram(leaf.address))
            .then_some(leaf.address)
    }
}
