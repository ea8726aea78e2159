// SPDX-License-Identifier: GPL-2.0

//! arm-pmu's interrupt lines.

use super::{c, field::Field};
use core::sync::atomic::AtomicUsize;
use kernel::ffi::{c_int, c_void};

const HANDLER: Field<c::irqaction, usize> = Field::new(c::PMI_ACTION_HANDLER);
const FLAGS: Field<c::irqaction, u32> = Field::new(c::PMI_ACTION_FLAGS);

/// A handler's answer: whether the interrupt was for it.
pub(crate) type Verdict = c::irqreturn_t;

/// An interrupt handler, in the very type that kCFI expects.
pub(crate) type Handler = unsafe extern "C" fn(c_int, *mut c_void) -> Verdict;

#[inline(always)]
pub(crate) fn verdict(handled: bool) -> Verdict {
    match handled {
        true => Verdict::Handled,
        false => Verdict::None,
    }
}

/// The line on which one CPU's overflows arrive.
pub(crate) struct Line {
    irq: u32,
    pub(crate) hwirq: u32,
    pub(crate) is_ppi: bool,
    pub(crate) is_nmi: bool,
    pub(crate) is_level: bool,
    /// Whether arm-pmu lets another handler on it.
    pub(crate) is_shared: bool,
    /// The address of the [`Handler`] that the kernel calls in arm-pmu's name.
    pub(super) handler: &'static AtomicUsize,
}

impl Line {
    pub(super) fn find(irq: u32, cpu: u32) -> Option<Self> {
        // SAFETY: The shim copes with any interrupt number, and our caller's `cpu` exists.
        let line = unsafe { c::pmi_pmu_line(irq, cpu) };
        if line.action.is_null() {
            return None;
        }
        // SAFETY: arm-pmu cannot be unbound, so its action is never freed. Its flags are fixed,
        // and the kernel only ever reads the handler, as one aligned word.
        let (flags, handler) = unsafe {
            let handler = AtomicUsize::from_ptr(HANDLER.of(line.action));
            (FLAGS.get(line.action), handler)
        };
        // On a PPI the flag only means that each cluster has its own action.
        let is_shared = flags & c::PMI_IRQF_SHARED != 0 && !line.ppi;
        Some(Self {
            irq,
            hwirq: line.hwirq,
            is_ppi: line.ppi,
            is_level: line.level,
            // arm-pmu takes an NMI whenever it can have one.
            is_nmi: line.nmi_capable && !is_shared,
            is_shared,
            handler,
        })
    }

    pub(crate) fn irq(&self) -> u32 {
        self.irq
    }
}
