// SPDX-License-Identifier: GPL-2.0

//! Puts our handler in the place of arm-pmu's, and lets it call that one.
//!
//! The hook is in the line's `irqaction`, one call above `arm_pmu::handle_irq`. Between the two,
//! arm-pmu times the handler for perf. That would add a fifth to each sample, and let our samples
//! lower the whole system's `perf_event_max_sample_rate`.

use super::{
    c,
    irq::{self, Handler},
    perf::InHandler,
    pmu::{Pmu, Wiring},
};
use core::{
    marker::PhantomData,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use kernel::prelude::*;

/// arm-pmu's handler, which is the same for all its lines. It is set once, before any hook.
static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

/// The lines on which our handler stands in for arm-pmu's, until this is dropped.
pub(crate) struct Hooks {
    ours: usize,
    lines: KVec<&'static AtomicUsize>,
}

impl Hooks {
    /// `EBUSY` means that somebody else has replaced arm-pmu's handler.
    ///
    /// # Safety
    ///
    /// `handler` must ask no more of its caller than [`Hooked::new`] does.
    pub(crate) unsafe fn install(wiring: &[Wiring], handler: Handler) -> Result<Self> {
        let mut hooks = Self {
            ours: handler as usize,
            lines: KVec::with_capacity(wiring.len(), GFP_KERNEL)?,
        };
        for line in wiring.iter().map(|wired| wired.line().handler) {
            if ORIGINAL.load(Relaxed) == 0 {
                ORIGINAL.store(line.load(Relaxed), Relaxed);
                // The kernel calls a handler without a barrier, so let every CPU see this first.
                synchronize_rcu();
            }
            match line.compare_exchange(ORIGINAL.load(Relaxed), hooks.ours, Relaxed, Relaxed) {
                // There is room for one entry a CPU.
                Ok(_) => drop(hooks.lines.push_within_capacity(line)),
                // CPUs on one PPI have one action.
                Err(found) if found == hooks.ours => {}
                Err(_) => return Err(EBUSY),
            }
        }
        Ok(hooks)
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        for line in &self.lines {
            // A hook on top of ours would call into freed text, so it goes too.
            if line.swap(ORIGINAL.load(Relaxed), Relaxed) != self.ours {
                pr_warn!("another module had hooked arm-pmu's interrupt, and is now unhooked\n");
            }
        }
        synchronize_rcu();
    }
}

/// Waits for every handler that is running, NMIs included.
fn synchronize_rcu() {
    // SAFETY: Loading and unloading may sleep.
    unsafe { c::synchronize_rcu() }
}

/// One interrupt on a hooked line.
// The order of the kernel's arguments, so that passing this on moves no register.
#[repr(C)]
pub(crate) struct Hooked<'a> {
    irq: c_int,
    cookie: *mut c_void,
    interrupt: PhantomData<&'a mut ()>,
}

impl Hooked<'_> {
    /// # Safety
    ///
    /// The kernel must have called the caller with these arguments, as the handler of a hooked
    /// line. The result must be the only one, and be gone when that call returns.
    #[inline(always)]
    pub(crate) unsafe fn new(irq: c_int, cookie: *mut c_void) -> Self {
        Self {
            irq,
            cookie,
            interrupt: PhantomData,
        }
    }

    /// `None` means that arm-pmu has no PMU for this CPU just now.
    #[inline(always)]
    pub(crate) fn handler(&mut self) -> Option<InHandler<'_>> {
        // SAFETY: arm-pmu's cookie points at this CPU's `arm_pmu` pointer, and a `Wiring` leads only
        // to a PMUv3. We are the line's handler, and the borrow keeps the token unique.
        unsafe { Some(InHandler::new(self.cookie.cast::<Option<Pmu>>().read()?)) }
    }

    /// Calls arm-pmu's handler, and returns whether it found an overflow.
    ///
    /// This takes the token, since that handler may call our callbacks, which make their own.
    #[export_name = "pmi_relay"]
    #[inline(never)]
    pub(crate) fn relay(self) -> bool {
        // SAFETY: `ORIGINAL` is the handler that we replaced, and gets the arguments meant for it.
        let verdict = unsafe {
            core::mem::transmute::<usize, Handler>(ORIGINAL.load(Relaxed))(self.irq, self.cookie)
        };
        verdict != irq::verdict(false)
    }
}
