// SPDX-License-Identifier: GPL-2.0

//! Adds a handler of ours to a line that arm-pmu shares.

use super::{
    c, cpu,
    interrupted::Interrupted,
    irq::Handler,
    perf::InHandler,
    pmu::{Pmu, Wiring},
};
use core::ptr;
use kernel::{error::to_result, prelude::*};

/// Whether the kernel's arm-pmu has the patch that lets it share a line.
pub(crate) const IS_POSSIBLE: bool = c::PMI_EVT_FOREIGN != 0;

/// The handler's argument, whose address must be unique on the line.
struct Cookie {
    cpu: u32,
    pmu: Pmu,
}

/// Our handler on one line, until this is dropped.
pub(crate) struct SharedLine {
    irq: u32,
    cookie: KBox<Cookie>,
}

fn address(cookie: &Cookie) -> *mut c_void {
    ptr::from_ref(cookie).cast_mut().cast()
}

impl SharedLine {
    /// # Safety
    ///
    /// `handler` must ask no more of its caller than [`Self::enter`] does.
    pub(crate) unsafe fn request(wired: &Wiring, handler: Handler) -> Result<Self> {
        let (cpu, pmu, irq) = (wired.cpu(), wired.pmu(), wired.line().irq());
        let cookie = KBox::new(Cookie { cpu, pmu }, GFP_KERNEL)?;
        // SAFETY: The cookie lives until `drop` has freed the line.
        to_result(unsafe { c::pmi_share_line(irq, Some(handler), address(&cookie)) })?;
        Ok(Self { irq, cookie })
    }

    pub(crate) fn cpu(&self) -> u32 {
        self.cookie.cpu
    }

    /// `None` means that this is no overflow: `CONFIG_DEBUG_SHIRQ` calls a handler on any CPU.
    ///
    /// # Safety
    ///
    /// The kernel must have called the caller with `cookie`, as the handler of a `SharedLine`. The
    /// result must be the only one, and be gone when that call returns.
    #[inline(always)]
    pub(crate) unsafe fn enter<'a>(cookie: *mut c_void) -> Option<InHandler<'a>> {
        // SAFETY: The cookie is the one that `request` boxed. A call on its CPU from an interrupt
        // is the overflow interrupt, as a test call comes from a thread.
        unsafe {
            let Cookie { cpu, pmu } = *cookie.cast::<Cookie>();
            let is_interrupt = !Interrupted::current_registers().is_null();
            (is_interrupt && cpu == cpu::this()).then(|| InHandler::new(pmu))
        }
    }
}

impl Drop for SharedLine {
    fn drop(&mut self) {
        // SAFETY: `request` asked for this line with this cookie. The call waits for the handler.
        unsafe { c::free_irq(self.irq, address(&self.cookie)) };
    }
}
