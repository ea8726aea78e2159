// SPDX-License-Identifier: GPL-2.0

//! Whole pages: a ring's, which user space can map, and those in which a record is put together.

use super::c;
use crate::{abi::pmi_control, ring::Storage};
use core::{ptr::NonNull, sync::atomic::AtomicU64};
use kernel::{
    error::to_result,
    mm::virt::{flags, VmaNew},
    page::PAGE_SIZE,
    prelude::*,
};

pub(crate) fn ram_size() -> usize {
    // SAFETY: It has no precondition.
    unsafe { c::pmi_ram_size() }
}

/// The file offset that an `mmap` call asks for.
pub(crate) fn offset_of(vma: &VmaNew) -> u64 {
    // SAFETY: The area is live.
    unsafe { c::pmi_vma_offset(vma.as_ptr()) }
}

/// Words that are too many to find in one physical piece.
///
/// # Invariants
///
/// It owns a vmalloc area that holds the initialised slice.
pub(crate) struct Scratch(NonNull<[u64]>);

// SAFETY: It is plain memory, which any thread may free.
unsafe impl Send for Scratch {}

impl Scratch {
    pub(crate) fn new(words: usize) -> Result<Self> {
        // SAFETY: It has no precondition.
        let zeroes = unsafe { c::pmi_alloc_pages(words.checked_mul(8).ok_or(ENOMEM)?) };
        let zeroes = NonNull::new(zeroes.cast()).ok_or(ENOMEM)?;
        Ok(Self(NonNull::slice_from_raw_parts(zeroes, words)))
    }

    #[inline(always)]
    pub(crate) fn words(&mut self) -> &mut [u64] {
        // SAFETY: The words are initialised and ours, and the result borrows their owner.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: The area is ours, by the invariant.
        unsafe { c::vfree(self.0.as_ptr().cast()) }
    }
}

/// A control page, followed by the data.
///
/// # Invariants
///
/// `control` is a vmalloc area that we own: a page, then the `mask + 8` bytes at `data`. That size
/// is a power of two.
pub(crate) struct RingMemory {
    control: NonNull<pmi_control>,
    data: *mut u64,
    /// The bits of an index that pick a word.
    mask: u64,
}

// SAFETY: It is plain memory, which any thread may free.
unsafe impl Send for RingMemory {}
// SAFETY: No reference to the data is ever made, and the control words are atomics. A reader that
// lies about its tail can only race for the bytes that it reads itself.
unsafe impl Sync for RingMemory {}

impl RingMemory {
    /// Zeroed pages, charged to the caller's memory cgroup.
    pub(crate) fn new(size: usize) -> Result<Self> {
        if !size.is_power_of_two() || size < PAGE_SIZE {
            return Err(EINVAL);
        }
        // SAFETY: It has no precondition.
        let pages = unsafe { c::pmi_alloc_pages(PAGE_SIZE + size) };
        Ok(Self {
            control: NonNull::new(pages.cast()).ok_or(ENOMEM)?,
            data: pages.wrapping_byte_add(PAGE_SIZE).cast(),
            mask: size as u64 - 8,
        })
    }

    /// The word of the data at which `index` lies.
    #[inline(always)]
    fn word(&self, index: u64) -> *mut u64 {
        self.data.wrapping_byte_add((index & self.mask) as usize)
    }

    /// Copies the `length` bytes at `index`, which must not wrap, to user space.
    pub(crate) fn copy_to(&self, index: u64, length: usize, to: UserPtr) -> Result {
        if (index & self.mask) + length as u64 > self.size() {
            return Err(EINVAL);
        }
        // SAFETY: The bytes are inside the data, as checked above. The callee checks `to`.
        match unsafe { c::pmi_copy_to_user(to.as_mut_ptr(), self.word(index).cast(), length) } {
            true => Ok(()),
            false => Err(EFAULT),
        }
    }

    pub(crate) fn map_control(&self, vma: &VmaNew) -> Result {
        self.map(vma, 0, PAGE_SIZE)
    }

    pub(crate) fn map_data(&self, vma: &VmaNew) -> Result {
        vma.try_clear_maywrite().map_err(|_| EACCES)?;
        self.map(vma, PAGE_SIZE, self.size() as usize)
    }

    fn map(&self, vma: &VmaNew, offset: usize, length: usize) -> Result {
        if vma.end() - vma.start() != length || vma.flags() & flags::MAYSHARE == 0 {
            return Err(EINVAL);
        }
        vma.try_clear_mayexec().map_err(|_| EACCES)?;
        vma.set_dontexpand();
        vma.set_dontdump();
        let pages = self.control.as_ptr().wrapping_byte_add(offset);
        // SAFETY: Both callers name a part of our area, and `vma` is exactly as long. The mapping
        // takes its own reference to each page.
        to_result(unsafe { c::pmi_map_pages(vma.as_ptr(), pages.cast()) })
    }
}

impl Storage for RingMemory {
    #[inline(always)]
    fn size(&self) -> u64 {
        self.mask.wrapping_add(8)
    }

    #[inline(always)]
    fn head(&self) -> &AtomicU64 {
        // SAFETY: The word is aligned, lives as long as `self`, and is only used as an atomic.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.control.as_ptr()).head) }
    }

    fn tail(&self) -> &AtomicU64 {
        // SAFETY: As in `head`.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.control.as_ptr()).tail) }
    }

    fn read(&self, index: u64) -> u64 {
        // SAFETY: `word` gives an aligned word of the data, whatever the index.
        unsafe { self.word(index).read_volatile() }
    }

    #[inline(always)]
    unsafe fn write(&self, index: u64, words: &[u64]) {
        // SAFETY: The words start inside the data, and the caller promises that they end there.
        unsafe {
            self.word(index)
                .copy_from_nonoverlapping(words.as_ptr(), words.len())
        }
    }
}

impl Drop for RingMemory {
    fn drop(&mut self) {
        // SAFETY: The area is ours, by the invariant.
        unsafe { c::vfree(self.control.as_ptr().cast()) }
    }
}
