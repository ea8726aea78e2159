// SPDX-License-Identifier: GPL-2.0

//! `delivery=chained`: our handler stands in for arm-pmu's, and calls it for what is not ours.
//!
//! The hook is in the line's `irqaction`, one call above `arm_pmu::handle_irq`. Between the two,
//! arm-pmu times the handler for perf. That would add a fifth to each sample, and let our samples
//! lower the whole system's `perf_event_max_sample_rate`.

use super::{direct, Unavailable, Wiring};
use crate::{
    atomic::{AtomicUsize, Ordering},
    sys::{
        c,
        irq::{Handler, HANDLED},
        pmu::Pmu,
    },
};
use kernel::prelude::*;

/// arm-pmu's handler, which is the same for all its lines. Set before any hook is.
static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

/// The handlers that we have replaced.
pub(crate) struct Hooks(KVec<&'static AtomicUsize>);

impl Hooks {
    pub(super) fn install(wiring: &[Wiring]) -> Result<Self, Unavailable> {
        let ours = handle as Handler as usize;
        let mut hooks = Self(KVec::with_capacity(wiring.len(), GFP_KERNEL)?);
        for Wiring { line, .. } in wiring {
            if hooks.0.is_empty() {
                ORIGINAL.store(line.handler.load(Ordering::Relaxed), Ordering::Relaxed);
                // The kernel calls a handler without a barrier, so let every CPU see this first.
                synchronize_rcu();
            }
            let original = ORIGINAL.load(Ordering::Relaxed);
            match line.handler.compare_exchange(
                original,
                ours,
                Ordering::Relaxed,
                Ordering::Relaxed,
            ) {
                // There is room for one entry a CPU.
                Ok(_) => drop(hooks.0.push_within_capacity(line.handler)),
                // CPUs on one PPI have one action.
                Err(found) if found == ours => {}
                Err(_) => {
                    return Err(Unavailable(
                        EBUSY,
                        "arm-pmu's handler is already replaced; use delivery=perf",
                    ))
                }
            }
        }
        Ok(hooks)
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        for hook in &self.0 {
            // A hook on top of ours would call into freed text, so it goes too.
            let found = hook.swap(ORIGINAL.load(Ordering::Relaxed), Ordering::Relaxed);
            if found != handle as Handler as usize {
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

/// # Safety
///
/// For the kernel to call, as the handler of one of arm-pmu's lines.
#[export_name = "pmi_chained_handler"]
unsafe extern "C" fn handle(irq: c_int, device: *mut c_void) -> c::irqreturn_t {
    // SAFETY: arm-pmu's cookie points at this CPU's `arm_pmu` pointer. We hook only lines that lead
    // to a PMUv3, and this is their handler.
    unsafe {
        match device.cast::<Option<Pmu>>().read() {
            Some(pmu) if direct::serve_plain_cycles(pmu) => HANDLED,
            _ => handle_rest(irq, device),
        }
    }
}

/// Apart from [`handle`], so that the usual sample pays for none of this one's registers.
///
/// # Safety
///
/// As for [`handle`].
#[inline(never)]
unsafe extern "C" fn handle_rest(irq: c_int, device: *mut c_void) -> c::irqreturn_t {
    // SAFETY: As in `handle`.
    let served = unsafe {
        device
            .cast::<Option<Pmu>>()
            .read()
            .map(|pmu| direct::serve(pmu))
    };
    if served.is_some_and(|served| served.ours && !served.others) {
        return HANDLED;
    }
    // SAFETY: `ORIGINAL` is the handler that we replaced, and gets the arguments meant for it.
    let result = unsafe {
        core::mem::transmute::<usize, Handler>(ORIGINAL.load(Ordering::Relaxed))(irq, device)
    };
    if served.is_some_and(|served| served.ours) {
        HANDLED
    } else {
        result
    }
}
