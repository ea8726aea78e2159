// SPDX-License-Identifier: GPL-2.0

//! Describes the module and each CPU.

use crate::{
    abi::*,
    amu,
    arch::sysreg,
    driver::Driver,
    overflow,
    sys::{cpu, kvm, perf, pmu::Wiring},
};
use kernel::{page::PAGE_SIZE, prelude::*};

fn flag(flag: u32, set: bool) -> u32 {
    if set {
        flag
    } else {
        0
    }
}

pub(super) fn of_module(driver: &Driver) -> pmi_info {
    let host = kvm::hypervisor();
    pmi_info {
        size: 0,
        abi_version: PMI_ABI_VERSION,
        delivery: driver.overflows.method() as u32,
        flags: flag(PMI_INFO_EL2, host.el2)
            | flag(PMI_INFO_VHE, host.vhe)
            | flag(PMI_INFO_PKVM, host.pkvm)
            | flag(PMI_INFO_AMU, amu::is_allowed())
            | flag(PMI_INFO_PCSR, driver.pcsr.has_frames()),
        nr_cpus: kernel::cpu::nr_cpu_ids(),
        vmid_bits: host.vmid_bits,
        page_size: PAGE_SIZE as u32,
        nr_streams: driver.streams.used() as u32,
    }
}

pub(super) fn of_entry(cpu: u32) -> Result<pmi_entry> {
    if cpu >= kernel::cpu::nr_cpu_ids() {
        return Err(EINVAL);
    }
    let (path, overflows) = overflow::entry_status(cpu);
    Ok(pmi_entry {
        cpu,
        path,
        overflows,
        ..Default::default()
    })
}

pub(super) fn of_cpu(cpu: u32) -> Result<pmi_cpu_info> {
    if cpu >= kernel::cpu::nr_cpu_ids() {
        return Err(EINVAL);
    }
    let mut info = pmi_cpu_info {
        cpu,
        ..Default::default()
    };
    let pmu = perf::find_pmu(cpu)?;
    let seen = cpu::interrupt(cpu, |here| {
        (sysreg::identity(), pmu.and_then(|pmu| pmu.state(here)))
    });
    let Some((identity, state)) = seen else {
        return Ok(info);
    };
    info.flags = PMI_CPU_ONLINE;
    info.midr = identity.midr;
    info.id_aa64dfr0 = identity.dfr0;
    info.id_aa64dfr1 = identity.dfr1;
    info.id_aa64pfr0 = identity.pfr0;

    let Some((pmu, (pmcr, used))) = pmu.zip(state) else {
        return Ok(info);
    };
    info.flags |= PMI_CPU_PMU;
    info.pmu_type = pmu.perf_type();
    info.counters = pmu.counters().count_ones();
    info.counters_free = (pmu.counters() & !used).count_ones();
    info.pmcr = pmcr;
    info.pmmir = pmu.pmmir();
    info.pmceid = pmu.common_events().base;
    info.pmceid_ext = pmu.common_events().extended;

    if let Some(line) = pmu.wiring(cpu).as_ref().map(Wiring::line) {
        info.flags |=
            PMI_CPU_INTERRUPT | flag(PMI_CPU_PPI, line.is_ppi) | flag(PMI_CPU_NMI, line.is_nmi);
        info.irq = line.irq();
        info.hwirq = line.hwirq;
    }
    Ok(info)
}
