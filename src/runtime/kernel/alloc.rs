// SPDX-License-Identifier: GPL-2.0

//! The kernel's allocators.

use crate::{
    error::{code::ENOMEM, Error},
    glue,
};
use core::{alloc::Layout, ops::BitOr, ptr::NonNull};

/// A `gfp_t`.
#[derive(Clone, Copy)]
pub struct Flags(u32);

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub mod flags {
    use super::{glue, Flags};

    pub const GFP_KERNEL: Flags = Flags(glue::PMI_GFP_KERNEL);
    pub const GFP_KERNEL_ACCOUNT: Flags = Flags(glue::PMI_GFP_KERNEL_ACCOUNT);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocError;

impl From<AllocError> for Error {
    fn from(_: AllocError) -> Self {
        ENOMEM
    }
}

pub trait Allocator {
    /// Whether the memory may be contiguous only in virtual addresses.
    const MAY_BE_VIRTUAL: bool;
}

pub struct Kmalloc;
pub struct KVmalloc;

impl Allocator for Kmalloc {
    const MAY_BE_VIRTUAL: bool = false;
}

impl Allocator for KVmalloc {
    const MAY_BE_VIRTUAL: bool = true;
}

/// Room for `count` values. If they have no size, nothing is allocated.
pub(crate) fn allocate<T, A: Allocator>(
    count: usize,
    flags: Flags,
) -> Result<NonNull<T>, AllocError> {
    const { assert!(align_of::<T>() <= glue::PMI_PAGE_SIZE as usize) };
    let size = Layout::array::<T>(count).map_err(|_| AllocError)?.size();
    let size = match size {
        0 => return Ok(NonNull::dangling()),
        _ if align_of::<T>() <= glue::PMI_KMALLOC_ALIGN as usize => size,
        // Only a power of two is sure to be aligned to its size.
        _ => size.next_power_of_two(),
    };
    // SAFETY: Any size may be asked for.
    let memory = unsafe { glue::pmi_glue_allocate(size, flags.0, A::MAY_BE_VIRTUAL) };
    NonNull::new(memory.cast()).ok_or(AllocError)
}

/// # Safety
///
/// `memory` must be `size` bytes from [`allocate`], and not be used again.
pub(crate) unsafe fn free<T: ?Sized>(memory: NonNull<T>, size: usize) {
    if size != 0 {
        // SAFETY: Memory that has a size came from one of the two allocators that this serves.
        unsafe { glue::pmi_glue_free(memory.as_ptr().cast()) }
    }
}
