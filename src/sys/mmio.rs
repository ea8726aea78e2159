// SPDX-License-Identifier: GPL-2.0

//! Finds and maps a core's register frames, and keeps cores powered while they are polled.

use super::{c, cpu};
use core::ptr::{self, NonNull};
use kernel::{error::to_result, prelude::*, sync::Arc};

/// `SIZE` bytes of registers, claimed and mapped. The size is a power of two.
pub(crate) struct Mmio<const SIZE: u64> {
    address: u64,
    base: *mut c_void,
}

// SAFETY: Device memory may be accessed, and unmapped, from any thread.
unsafe impl<const SIZE: u64> Send for Mmio<SIZE> {}
// SAFETY: As for `Send`.
unsafe impl<const SIZE: u64> Sync for Mmio<SIZE> {}

impl<const SIZE: u64> Mmio<SIZE> {
    /// Touches nothing. `EBUSY` means that the frame is RAM, or another driver's.
    pub(crate) fn map(address: u64) -> Result<Arc<Self>> {
        const { assert!(SIZE.is_power_of_two() && SIZE >= 8) };
        let mut base = ptr::null_mut();
        // SAFETY: The shim maps only a range that it could claim, and writes one pointer.
        to_result(unsafe { c::pmi_mmio_map(address, SIZE, &mut base) })?;
        Ok(Arc::new(Self { address, base }, GFP_KERNEL)?)
    }

    /// An address inside the mapping that is aligned to `size`, whatever `offset` is.
    fn at(&self, offset: usize, size: usize) -> *mut c_void {
        let offset = offset & (SIZE as usize - size);
        self.base.wrapping_byte_add(offset)
    }

    pub(crate) fn read32(&self, offset: usize) -> u32 {
        // SAFETY: `at` gives an aligned address in the mapping.
        unsafe { c::pmi_mmio_read32(self.at(offset, 4)) }
    }

    pub(crate) fn read64(&self, offset: usize) -> u64 {
        // SAFETY: `at` gives an aligned address in the mapping.
        unsafe { c::pmi_mmio_read64(self.at(offset, 8)) }
    }

    pub(crate) fn write32(&self, offset: usize, value: u32) {
        // SAFETY: `at` gives an aligned address in the mapping.
        unsafe { c::pmi_mmio_write32(self.at(offset, 4), value) }
    }
}

impl<const SIZE: u64> Drop for Mmio<SIZE> {
    fn drop(&mut self) {
        // SAFETY: `map` made this mapping and this request, and nothing borrows them any more.
        unsafe { c::pmi_mmio_unmap(self.address, SIZE, self.base) }
    }
}

/// A reference to the clock of a frame's bus, or to none.
pub(crate) struct Clock {
    clock: *mut c::clk,
    enabled: bool,
}

// SAFETY: The clock framework does its own locking.
unsafe impl Send for Clock {}
// SAFETY: A shared `Clock` can do nothing.
unsafe impl Sync for Clock {}

impl Clock {
    pub(crate) fn enable(mut self) -> Result<Self> {
        if !self.enabled {
            // SAFETY: The clock is referenced, or null, which the framework takes for none.
            to_result(unsafe { c::pmi_clock_enable(self.clock) })?;
            self.enabled = true;
        }
        Ok(self)
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: This gives back what `debug_node` and `enable` took.
        unsafe { c::pmi_clock_put(self.clock, self.enabled) }
    }
}

/// What the device tree says about a CPU's debug frame.
pub(crate) struct DebugNode {
    pub(crate) address: u64,
    pub(crate) clock: Clock,
    /// We could not make sure that the frame has a clock and power.
    pub(crate) unusable: bool,
}

pub(crate) fn debug_node(cpu: u32) -> Option<DebugNode> {
    // SAFETY: It has no precondition.
    let c::pmi_debug_node {
        address,
        clock,
        unusable,
    } = unsafe { c::pmi_debug_node(cpu) };
    let clock = Clock {
        clock,
        enabled: false,
    };
    (address != 0).then_some(DebugNode {
        address,
        clock,
        unusable,
    })
}

/// While this lives, no CPU goes offline, or into an idle state that takes its power away.
pub(crate) struct CpusHeld(NonNull<c_void>);

// SAFETY: Any thread may end the request.
unsafe impl Send for CpusHeld {}

impl CpusHeld {
    /// Waits for a hotplug operation, as dropping it does, so the hotplug lock must not be held.
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: It has no precondition.
        NonNull::new(unsafe { c::pmi_cpus_hold() })
            .map(Self)
            .ok_or(ENOMEM)
    }

    pub(crate) fn is_online(&self, cpu: u32) -> bool {
        cpu::is_online(cpu)
    }
}

impl Drop for CpusHeld {
    fn drop(&mut self) {
        // SAFETY: The pointer came from `pmi_cpus_hold`, and is not used again.
        unsafe { c::pmi_cpus_release(self.0.as_ptr()) }
    }
}
