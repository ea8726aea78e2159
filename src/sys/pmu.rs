// SPDX-License-Identifier: GPL-2.0

//! arm-pmu's view of a cluster's PMU, and of the events on each CPU.

use super::{
    c,
    cpu::{self, Masked},
    field::Field,
    irq::Line,
    perf_index::{self, PerfIndex},
};
use crate::arch::{
    pmu::{CommonEvents, Version},
    sysreg::ThisPmu,
};
use core::ptr::NonNull;

type Member<T> = Field<c::arm_pmu, T>;

const TYPE: Member<u32> = Field::new(c::PMI_PMU_TYPE);
const CAPABILITIES: Member<u32> = Field::new(c::PMI_PMU_CAPABILITIES);
const HW_EVENTS: Member<*mut c::pmu_hw_events> = Field::new(c::PMI_PMU_HW_EVENTS);
const VERSION: Member<u32> = Field::new(c::PMI_PMU_VERSION);
const PMMIR: Member<u64> = Field::new(c::PMI_PMU_PMMIR);
const BRBIDR: Option<Member<u64>> = Field::if_present(c::PMI_PMU_BRBIDR);
const PMCEID: Member<u64> = Field::new(c::PMI_PMU_PMCEID);
const PMCEID_EXT: Member<u64> = Field::new(c::PMI_PMU_PMCEID_EXT);

const FIRST_EVENT: Field<c::pmu_hw_events, *mut c::perf_event> = Field::new(c::PMI_CPU_FIRST_EVENT);
const USED: Field<c::pmu_hw_events, u64> = Field::new(c::PMI_CPU_USED);
const IRQ: Field<c::pmu_hw_events, u32> = Field::new(c::PMI_CPU_IRQ);
const BRANCH_USERS: Option<Field<c::pmu_hw_events, u32>> =
    Field::if_present(c::PMI_CPU_BRANCH_USERS);

/// A PMUv3.
///
/// # Invariants
///
/// It is a registered `arm_pmu`. Those are never freed, and what we read of them is fixed.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Pmu(NonNull<c::arm_pmu>);

// SAFETY: What we read of it is static, read-only data.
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

    /// # Safety
    ///
    /// `core` must be the `struct pmu` of a registered PMUv3.
    #[inline(always)]
    pub(super) unsafe fn containing(core: *mut u8) -> Self {
        // SAFETY: That is a member of the `arm_pmu`, at this offset.
        Self(unsafe { NonNull::new_unchecked(core.sub(c::PMI_PMU_CORE_AT as usize).cast()) })
    }

    #[inline(always)]
    fn get<T: Copy>(self, member: &Member<T>) -> T {
        // SAFETY: The PMU is never freed, and the member never changes.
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
        // SAFETY: The PMU is never freed.
        perf_index::counters(unsafe { c::pmi_pmu_indexes(self.0.as_ptr()) })
    }

    pub(crate) fn pmmir(self) -> u64 {
        self.get(&PMMIR)
    }

    /// Whether it has a branch record buffer.
    pub(crate) fn has_brbe(self) -> bool {
        BRBIDR.is_some_and(|register| self.get(&register) != 0)
    }

    pub(crate) fn has_cpu(self, cpu: u32) -> bool {
        // SAFETY: The PMU is never freed, and the shim checks the number's range.
        unsafe { c::pmi_pmu_has_cpu(self.0.as_ptr(), cpu) }
    }

    pub(crate) fn common_events(self) -> CommonEvents {
        CommonEvents {
            base: self.get(&PMCEID),
            extended: self.get(&PMCEID_EXT),
        }
    }

    /// How the overflows of `cpu` arrive. `None` means that they have no interrupt.
    pub(crate) fn wiring(self, cpu: u32) -> Option<Wiring> {
        // Only the system call checks this capability.
        if self.get(&CAPABILITIES) & c::PMI_CAP_NO_INTERRUPT != 0 || !self.has_cpu(cpu) {
            return None;
        }
        // SAFETY: A CPU that this PMU has is a possible one, and its table is never freed.
        let irq = unsafe { IRQ.get_once(cpu::per_cpu(self.get(&HW_EVENTS), cpu)) };
        let line = Line::find(Some(irq).filter(|&irq| irq != 0)?, cpu)?;
        Some(Wiring {
            cpu,
            pmu: self,
            line,
        })
    }

    /// `PMCR_EL0` and the counters in use, if this is the PMU of the CPU that we are on.
    pub(crate) fn state(self, here: &Masked) -> Option<(u64, u64)> {
        // SAFETY: We stay on this CPU, which has this PMUv3, and we only read.
        let read = || (unsafe { ThisPmu::new() }.pmcr(), self.table().used());
        self.has_cpu(here.cpu()).then(read)
    }

    /// This CPU's events.
    #[inline(always)]
    pub(super) fn table(self) -> Table {
        // SAFETY: The CPU that we run on is possible.
        Table(unsafe { cpu::per_cpu(self.get(&HW_EVENTS), cpu::this()) })
    }
}

/// A CPU, its PMUv3, and the line between them.
pub(crate) struct Wiring {
    cpu: u32,
    pmu: Pmu,
    line: Line,
}

impl Wiring {
    pub(crate) fn cpu(&self) -> u32 {
        self.cpu
    }

    pub(crate) fn pmu(&self) -> Pmu {
        self.pmu
    }

    /// That CPU's events.
    pub(super) fn table(&self) -> Table {
        // SAFETY: A CPU that the PMU has is a possible one.
        Table(unsafe { cpu::per_cpu(self.pmu.get(&HW_EVENTS), self.cpu) })
    }

    pub(crate) fn line(&self) -> &Line {
        &self.line
    }
}

/// Which event is on each counter of one CPU.
#[derive(Clone, Copy)]
pub(super) struct Table(pub(super) *mut c::pmu_hw_events);

impl Table {
    /// A bit for each counter in use.
    pub(super) fn used(self) -> u64 {
        // SAFETY: The table is never freed.
        perf_index::counters(unsafe { USED.get_once(self.0) })
    }

    #[inline(always)]
    pub(super) fn has_branch_users(self) -> bool {
        // SAFETY: The table is never freed.
        BRANCH_USERS.is_some_and(|users| unsafe { users.get_once(self.0) } != 0)
    }

    /// The event on `counter`. It stays there while that CPU has interrupts masked.
    #[inline(always)]
    pub(super) fn event(self, counter: u32) -> Option<NonNull<c::perf_event>> {
        let PerfIndex(index) = PerfIndex::of(counter);
        if index >= c::PMI_COUNTER_LIMIT {
            return None;
        }
        // SAFETY: The table is never freed, and the index is in range.
        NonNull::new(unsafe { FIRST_EVENT.of(self.0).add(index as usize).read_volatile() })
    }
}
