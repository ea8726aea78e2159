// SPDX-License-Identifier: GPL-2.0

//! The hook that our kernel patch puts at the start of each interrupt.
//!
//! The kernel calls it with every exception masked, and only where it interrupted a program, or a
//! task that had interrupts unmasked. So neither perf nor an overflow handler is at work below it,
//! and RCU is watching. It must call nothing and cause no exception, which the build checks.

use super::{
    c,
    interrupted::Interrupted,
    perf::{Bookmark, Callback, Overflowed, RawRegisters},
    pmu::{Table, Wiring},
};
use crate::arch::sysreg::ThisPmu;
use core::{
    marker::PhantomData,
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};
use kernel::{error::to_result, prelude::*};

/// How many CPUs can have a hook. It is zero on a kernel without the patch.
pub(crate) const CPUS: usize = c::PMI_EARLY_CPUS as usize;

pub(crate) type Function = unsafe extern "C" fn(RawRegisters, *mut c_void) -> bool;

/// Whether an interrupt from a program reaches the hook from the vector, and not from C.
pub(crate) fn uses_vector() -> bool {
    // SAFETY: It has no precondition.
    unsafe { c::pmi_early_uses_vector() }
}

/// What one CPU's hook is given: a `T` of its own, and the way to its events' `PerCpu<S>`.
#[repr(C, align(64))]
pub(crate) struct Site<T, S> {
    /// That CPU's events, from before the hook is installed.
    table: AtomicPtr<c::pmu_hw_events>,
    bookmark: Bookmark<S>,
    pub(crate) state: T,
}

// SAFETY: The bookmark is reached only through the token of the site's own CPU.
unsafe impl<T: Sync, S> Sync for Site<T, S> {}

impl<T, S> Site<T, S> {
    pub(crate) const fn new(state: T) -> Self {
        Self {
            table: AtomicPtr::new(ptr::null_mut()),
            bookmark: Bookmark::new(),
            state,
        }
    }
}

/// Our hook on one CPU, until this is dropped.
pub(crate) struct EarlyHook(u32);

impl EarlyHook {
    /// # Safety
    ///
    /// Both functions must ask no more of their caller than [`Early::<T, S>::new`] does. `site` must
    /// be for no other CPU.
    pub(crate) unsafe fn request<T: Sync, S>(
        wired: &Wiring,
        site: &'static Site<T, S>,
        from_user: Function,
        from_kernel: Function,
    ) -> Result<Self> {
        let (cpu, data) = (wired.cpu(), ptr::from_ref(site).cast_mut().cast());
        site.table.store(wired.table().0, Relaxed);
        // SAFETY: A wired CPU is a possible one. The site is static, and the kernel's call to
        // that CPU orders the store above before the first use.
        to_result(unsafe { c::pmi_early_request(cpu, Some(from_user), Some(from_kernel), data) })?;
        Ok(Self(cpu))
    }
}

impl Drop for EarlyHook {
    fn drop(&mut self) {
        // SAFETY: The request for this CPU succeeded. This waits for a running hook.
        unsafe { c::pmi_early_free(self.0) }
    }
}

/// The token of the early hook.
// The order of the kernel's arguments, so that passing this on moves no register.
#[repr(C)]
pub(crate) struct Early<'a, T: 'static, S: 'static> {
    registers: RawRegisters,
    site: &'static Site<T, S>,
    interrupt: PhantomData<&'a mut ()>,
}

impl<T, S> Early<'_, T, S> {
    /// # Safety
    ///
    /// The kernel must have called the caller with these arguments, as an [`EarlyHook`] with a
    /// `Site<T, S>`. The result must be the only token, and be gone when that call returns.
    #[inline(always)]
    pub(crate) unsafe fn new(registers: RawRegisters, site: *mut c_void) -> Self {
        Self {
            registers,
            // SAFETY: It is the static site that `request` was given.
            site: unsafe { &*site.cast() },
            interrupt: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn state(&self) -> &'static T {
        &self.site.state
    }

    #[inline(always)]
    fn table(&self) -> Table {
        Table(self.site.table.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn interrupted(&self) -> Interrupted<'_> {
        // SAFETY: They are the registers of the interrupt that the token stands for.
        unsafe { Interrupted::new(self.registers) }
    }

    /// A bit for each counter that has overflowed, whoever owns it.
    #[inline(always)]
    pub(crate) fn overflows(&self) -> u64 {
        // SAFETY: Only a CPU with a PMUv3 has a `Wiring`, and we only read.
        unsafe { ThisPmu::new() }.overflows()
    }

    /// Whether anybody records branches on this CPU just now.
    #[inline(always)]
    pub(crate) fn has_branch_users(&self) -> bool {
        self.table().has_branch_users()
    }

    /// The event on counter `index`, if it has `callback`.
    #[inline(always)]
    pub(crate) fn event(
        &mut self,
        index: u32,
        callback: &Callback<S>,
    ) -> Option<Overflowed<'_, S>> {
        // SAFETY: The table is this CPU's. No overflow handler and none of perf's code can run on
        // it before the hook returns, and the result borrows our token. The site is this CPU's too.
        unsafe {
            let ours = Overflowed::find(self.table(), index, callback, || self.registers)?;
            self.site.bookmark.set(&ours);
            Some(ours)
        }
    }

    /// The event on the cycle counter, if it is the last with tag 0 that [`Self::event`] gave.
    #[inline(always)]
    pub(crate) fn same_event(&mut self) -> Option<Overflowed<'_, S>> {
        // SAFETY: As in `event`.
        unsafe { (self.site.bookmark).follow(self.table(), Interrupted::new(self.registers)) }
    }
}
