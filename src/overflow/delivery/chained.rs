// SPDX-License-Identifier: GPL-2.0

//! `delivery=chained`: our handler stands in for arm-pmu's, and calls it for what is not ours.

use super::{
    direct,
    dispatch::{dispatch, Interrupt, Served},
};
use crate::{
    overflow::sampler::Way,
    sys::{
        hook::{Hooked, Hooks},
        irq::{self, Verdict},
        pmu::Wiring,
    },
};
use kernel::prelude::*;

pub(super) fn install(wiring: &[Wiring]) -> Result<Hooks> {
    let handler = if direct::needs_care(wiring) {
        on_interrupt_carefully
    } else {
        on_interrupt
    };
    // SAFETY: Each of the two only makes a `Hooked` of its arguments.
    unsafe { Hooks::install(wiring, handler) }
}

/// The handler where no hypervisor and no branch record buffer can need anything of us.
///
/// # Safety
///
/// For the kernel to call, as the handler of a hooked line.
#[export_name = "pmi_chained_handler"]
unsafe extern "C" fn on_interrupt(irq: c_int, cookie: *mut c_void) -> Verdict {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    handle::<false>(unsafe { Hooked::new(irq, cookie) })
}

/// The handler for all other machines.
///
/// # Safety
///
/// As for [`on_interrupt`].
#[export_name = "pmi_careful_handler"]
unsafe extern "C" fn on_interrupt_carefully(irq: c_int, cookie: *mut c_void) -> Verdict {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    handle::<true>(unsafe { Hooked::new(irq, cookie) })
}

#[inline(always)]
fn handle<const CAREFUL: bool>(mut hooked: Hooked<'_>) -> Verdict {
    if let Some(handler) = hooked.handler() {
        if direct::serve_usual::<CAREFUL>(handler, Way::Lean).is_some() {
            return irq::verdict(true);
        }
    }
    handle_rest::<CAREFUL>(hooked)
}

/// Apart from [`handle`], so that the usual sample pays for none of this one's registers.
#[inline(never)]
fn handle_rest<const CAREFUL: bool>(mut hooked: Hooked<'_>) -> Verdict {
    let rich = |handler| direct::serve_usual::<CAREFUL>(handler, Way::Rich);
    irq::verdict(hooked.handler().and_then(rich).is_some() || dispatch(hooked))
}

impl Interrupt for Hooked<'_> {
    fn has_branch_users(&mut self) -> bool {
        self.handler().is_some_and(|h| h.has_branch_users())
    }

    fn serve_ours(&mut self) -> Served {
        let served = self.handler().map(|mut h| direct::serve_all(&mut h));
        served.unwrap_or_default()
    }

    fn relay(self) -> bool {
        Hooked::relay(self)
    }
}
