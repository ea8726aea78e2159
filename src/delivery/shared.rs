// SPDX-License-Identifier: GPL-2.0

//! `delivery=shared`: a second handler on each of arm-pmu's lines.

use super::{direct, Unavailable, Wiring};
use crate::{
    config::CpuSet,
    sys::{
        c, errno,
        irq::{HANDLED, NOT_OURS},
        pmu::{Pmu, CAN_SHARE},
    },
};
use core::ptr;
use kernel::{error::to_result, prelude::*};

/// `pmi_handler` on one line, until this is dropped.
struct Requested {
    cpu: u32,
    irq: u32,
    /// The handler's cookie, which must be unique on the line.
    pmu: KBox<Pmu>,
}

pub(crate) struct Handlers(KVec<Requested>);

impl Handlers {
    pub(super) fn request(wiring: &[Wiring]) -> Result<Self, Unavailable> {
        // Asking first spares the log the kernel's own complaints.
        let obstacle = if wiring.iter().any(|wired| wired.line.is_ppi) {
            "the PMU's interrupt is a PPI, which cannot be shared; use delivery=chained"
        } else if !CAN_SHARE {
            "this kernel lacks the arm-pmu patch in qemu/patches; use delivery=chained"
        } else if !wiring.iter().all(|wired| wired.line.is_shared) {
            "arm-pmu does not share its lines; boot with arm_pmu.share_irq=1"
        } else {
            let mut lines = KVec::new();
            for wired in wiring {
                lines.push(Requested::new(wired)?, GFP_KERNEL)?;
            }
            return Ok(Self(lines));
        };
        Err(Unavailable(errno::not_supported(), obstacle))
    }

    pub(super) fn cpus(&self) -> CpuSet {
        self.0.iter().map(|line| line.cpu).collect()
    }
}

fn cookie(pmu: &Pmu) -> *mut c_void {
    ptr::from_ref(pmu).cast_mut().cast()
}

impl Requested {
    fn new(wired: &Wiring) -> Result<Self> {
        let (cpu, irq) = (wired.cpu, wired.line.irq);
        let pmu = KBox::new(wired.pmu, GFP_KERNEL)?;
        let (flags, name) = (c::PMI_SHARED_LINE as c_ulong, c"pmi_handler".as_char_ptr());
        // SAFETY: The name is static, and the cookie lives until `drop` has freed the line.
        to_result(unsafe { c::request_irq(irq, Some(handle), flags, name, cookie(&pmu)) })?;
        Ok(Self { cpu, irq, pmu })
    }
}

impl Drop for Requested {
    fn drop(&mut self) {
        // SAFETY: `new` requested this line with this cookie. The call waits for the handler.
        unsafe { c::free_irq(self.irq, cookie(&self.pmu)) };
    }
}

/// # Safety
///
/// For the kernel to call, as the handler that [`Requested::new`] registered.
#[export_name = "pmi_handler"]
unsafe extern "C" fn handle(_: c_int, device: *mut c_void) -> c::irqreturn_t {
    // SAFETY: The cookie is our boxed `Pmu`. CONFIG_DEBUG_SHIRQ also calls us on other CPUs, which
    // may have no PMU, so `serve_shared` looks at this CPU's table before any register.
    if unsafe { direct::serve_shared(device.cast::<Pmu>().read()) } {
        HANDLED
    } else {
        NOT_OURS
    }
}
