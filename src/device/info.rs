// SPDX-License-Identifier: GPL-2.0

//! Describes the module and each CPU.

use crate::{
    abi::*,
    arch::sysreg,
    driver::Driver,
    sys::{amu, cpu, kvm, perf},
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
        delivery: driver.delivery.method() as u32,
        flags: flag(PMI_INFO_EL2, host.el2)
            | flag(PMI_INFO_VHE, host.vhe)
            | flag(PMI_INFO_PKVM, host.pkvm)
            | flag(PMI_INFO_AMU, amu::is_allowed())
            | flag(PMI_INFO_PCSR, !driver.frames.is_empty()),
        nr_cpus: kernel::cpu::nr_cpu_ids(),
        vmid_bits: host.vmid_bits,
        page_size: PAGE_SIZE as u32,
        nr_streams: driver.streams() as u32,
    }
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
    let seen = cpu::run_on(cpu, |here| {
        (sysreg::identity(), pmu.map(|pmu| pmu.state(here)))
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

    if let Some(line) = pmu.line(cpu) {
        info.flags |=
            PMI_CPU_INTERRUPT | flag(PMI_CPU_PPI, line.is_ppi) | flag(PMI_CPU_NMI, line.is_nmi);
        info.irq = line.irq;
        info.hwirq = line.hwirq;
    }
    Ok(info)
}
