// SPDX-License-Identifier: GPL-2.0

//! arm-pmu's view of a cluster's PMU, and of the events on each CPU.

use super::{
    c,
    cpu::{self, OnCpu},
    field::Field,
    irq::Line,
    perf::Loaded,
};
use crate::arch::{
    pmu::{CommonEvents, Version},
    sysreg::ThisPmu,
};
use core::ptr::NonNull;

type Member<T> = Field<c::arm_pmu, T>;

const TYPE: Member<u32> = Field::new(c::PMI_PMU_TYPE);
const CAPABILITIES: Member<u32> = Field::new(c::PMI_PMU_CAPABILITIES);
const COUNTERS: Member<u64> = Field::new(c::PMI_PMU_COUNTERS);
const HW_EVENTS: Member<*mut c::pmu_hw_events> = Field::new(c::PMI_PMU_HW_EVENTS);
const VERSION: Member<u32> = Field::new(c::PMI_PMU_VERSION);
const PMMIR: Member<u64> = Field::new(c::PMI_PMU_PMMIR);
const PMCEID: Member<u64> = Field::new(c::PMI_PMU_PMCEID);
const PMCEID_EXT: Member<u64> = Field::new(c::PMI_PMU_PMCEID_EXT);

const FIRST_EVENT: Field<c::pmu_hw_events, *mut c::perf_event> = Field::new(c::PMI_CPU_FIRST_EVENT);
const USED: Field<c::pmu_hw_events, u64> = Field::new(c::PMI_CPU_USED);
const IRQ: Field<c::pmu_hw_events, u32> = Field::new(c::PMI_CPU_IRQ);

/// Whether the kernel's arm-pmu has the patch that lets it share a line.
pub(crate) const CAN_SHARE: bool = c::PMI_EVT_FOREIGN != 0;

/// A PMUv3.
///
/// # Invariants
///
/// It is a registered `arm_pmu`. Those are never freed, and what we read of them is fixed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Pmu(NonNull<c::arm_pmu>);

// SAFETY: By the invariant it is static, read-only data.
unsafe impl Send for Pmu {}
// SAFETY: As for `Send`.
unsafe impl Sync for Pmu {}

impl Pmu {
    /// # Safety
    ///
    /// `pmu` must be null or a registered `arm_pmu`.
    pub(super) unsafe fn new(pmu: *mut c::arm_pmu) -> Option<Self> {
        // Apple's PMUs are driven by arm-pmu too, but have other registers and no version.
        NonNull::new(pmu)
            .map(Self)
            .filter(|pmu| pmu.version().is_pmuv3())
    }

    #[inline(always)]
    fn get<T: Copy>(self, member: &Member<T>) -> T {
        // SAFETY: By the invariant.
        unsafe { member.get(self.0.as_ptr()) }
    }

    pub(crate) fn perf_type(self) -> u32 {
        self.get(&TYPE)
    }

    #[inline(always)]
    pub(crate) fn version(self) -> Version {
        Version(self.get(&VERSION))
    }

    /// A bit for each counter.
    pub(crate) fn counters(self) -> u64 {
        self.get(&COUNTERS)
    }

    pub(crate) fn pmmir(self) -> u64 {
        self.get(&PMMIR)
    }

    pub(crate) fn common_events(self) -> CommonEvents {
        CommonEvents {
            base: self.get(&PMCEID),
            extended: self.get(&PMCEID_EXT),
        }
    }

    /// The line on which the overflows of `cpu` arrive, if there is one.
    pub(crate) fn line(self, cpu: u32) -> Option<Line> {
        // Only the system call checks this capability.
        if self.get(&CAPABILITIES) & c::PMI_CAP_NO_INTERRUPT != 0 {
            return None;
        }
        // SAFETY: The shim checks the number's range. A CPU that is present has per-CPU data.
        let irq = unsafe {
            c::pmi_cpu_present(cpu).then(|| IRQ.get_once(cpu::per_cpu(self.get(&HW_EVENTS), cpu)))
        };
        Line::find(irq.filter(|&irq| irq != 0)?, cpu)
    }

    /// `PMCR_EL0` and the counters in use. This must be the PMU of the CPU that we are on.
    pub(crate) fn state(self, _: &OnCpu) -> (u64, u64) {
        // SAFETY: A CPU stays with the PMU that `find_pmu` gave for it, and we only read.
        (unsafe { ThisPmu::new() }.pmcr(), self.table().used())
    }

    /// This CPU's events.
    #[inline(always)]
    pub(crate) fn table(self) -> Table {
        // SAFETY: The CPU that we run on is possible.
        Table(unsafe { cpu::per_cpu(self.get(&HW_EVENTS), cpu::this()) })
    }
}

/// Which event is on each counter of one CPU. It is never freed.
#[derive(Clone, Copy)]
pub(crate) struct Table(*mut c::pmu_hw_events);

impl Table {
    /// A bit for each counter in use.
    pub(crate) fn used(self) -> u64 {
        // SAFETY: The table is never freed.
        unsafe { USED.get_once(self.0) }
    }

    /// The event on counter `index`.
    ///
    /// # Safety
    ///
    /// The table must be this CPU's, and interrupts masked for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn event(self, index: u32) -> Option<Loaded> {
        if index >= c::PMI_COUNTER_LIMIT {
            return None;
        }
        // SAFETY: The index is in range. Events enter and leave the table only on its own CPU,
        // where the caller has ruled that out.
        unsafe {
            Some(Loaded::new(NonNull::new(
                *FIRST_EVENT.of(self.0).add(index as usize),
            )?))
        }
    }
}
