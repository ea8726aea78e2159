// SPDX-License-Identifier: GPL-2.0

//! `delivery=shared`: a second handler on each of arm-pmu's lines.

use super::{
    callback::RELAYED,
    direct,
    dispatch::{dispatch, Interrupt, Served},
};
use crate::{
    arch::pmu::bits,
    overflow::sampler::Way,
    sys::{
        irq::{self, Verdict},
        perf::InHandler,
        pmu::Wiring,
        shared_line::{self, SharedLine},
    },
};
use kernel::prelude::*;

/// Why the lines cannot be shared. Asking first spares the log the kernel's own complaints.
pub(super) fn obstacle(wiring: &[Wiring]) -> Option<&'static str> {
    if wiring.iter().any(|wired| wired.line().is_ppi) {
        Some("the PMU's interrupt is a PPI, which cannot be shared; use delivery=chained")
    } else if !shared_line::IS_POSSIBLE {
        Some("this kernel lacks the arm-pmu patch in qemu/patches; use delivery=chained")
    } else if !wiring.iter().all(|wired| wired.line().is_shared) {
        Some("arm-pmu does not share its lines; boot with arm_pmu.share_irq=1")
    } else {
        None
    }
}

pub(super) fn request(wiring: &[Wiring]) -> Result<KVec<SharedLine>> {
    let mut lines = KVec::new();
    for wired in wiring {
        // SAFETY: The handler only passes its cookie to `SharedLine::enter`.
        let line = unsafe { SharedLine::request(wired, on_interrupt) }?;
        lines.push(line, GFP_KERNEL)?;
    }
    Ok(lines)
}

/// # Safety
///
/// For the kernel to call, as the handler of a `SharedLine`.
#[export_name = "pmi_handler"]
unsafe extern "C" fn on_interrupt(_: c_int, cookie: *mut c_void) -> Verdict {
    // SAFETY: This is the kernel's argument, and the token ends with this call.
    let handler = unsafe { SharedLine::enter(cookie) };
    irq::verdict(handler.is_some_and(|mut handler| {
        direct::serve_usual::<true>(handler.reborrow(), Way::Lean).is_some()
            || direct::serve_usual::<true>(handler.reborrow(), Way::Rich).is_some()
            || dispatch(handler)
    }))
}

impl Interrupt for InHandler<'_> {
    fn has_branch_users(&mut self) -> bool {
        InHandler::has_branch_users(self)
    }

    fn serve_ours(&mut self) -> Served {
        direct::serve_all(self)
    }

    /// arm-pmu's handler has already run. The line stays raised, so it soon runs again.
    fn relay(mut self) -> bool {
        bits(self.overflows()).fold(false, |found, index| {
            let ours = self.event(index, &RELAYED);
            ours.map(|mut ours| ours.event.set_foreign(false)).is_some() || found
        })
    }
}
