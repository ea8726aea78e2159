// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers the facts about each cluster: from the module where it is loaded, else from Linux.

use std::collections::BTreeSet;
use std::io;

use pmi_client::abi::{self, pmi_cpu_info};
use pmi_client::{cpus, Delivery, Device};
use serde::Serialize;

use crate::boot_log::BootLog;
use crate::interrupts::{self, Interrupt, Wiring};
use crate::registers::{self, Features, Pmcr};
use crate::{probe, sysfs::read};

/// The online CPUs that share a PMU driver, or those of one kind of core that have none.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Cluster {
    /// The PMU's name in sysfs. `None` exactly when the cluster is not `supported`.
    pub pmu: Option<String>,
    /// Whether the kernel drives a PMU here.
    pub supported: bool,
    /// Its CPUs.
    pub cpus: Vec<u32>,
    /// The core's name and revision.
    pub core: Option<String>,
    /// Such as `PMUv3p1`.
    pub pmu_version: Option<String>,
    /// The control register of its first CPU.
    pub pmcr: Option<Pmcr>,
    /// All counters, with those for cycles and instructions alone.
    pub counters: Option<u32>,
    /// Those that are free, on the CPU that has the fewest.
    pub counters_free: Option<u32>,
    /// The kind of overflow interrupt.
    pub wiring: Option<Wiring>,
    /// Each CPU's interrupt.
    pub interrupts: Option<Vec<Interrupt>>,
    /// Whether it arrives as a pseudo-NMI, and so also in code that masks interrupts.
    pub nmi: Option<bool>,
    /// How it reaches the module's sampler.
    pub delivery: Option<&'static str>,
    /// Optional parts of the architecture.
    pub features: Features,
    #[serde(skip)]
    pub(crate) pmu_type: u32,
    #[serde(skip)]
    pub(crate) events: BTreeSet<u32>,
}

pub(crate) fn survey(
    online: &[u32],
    device: Option<&Device>,
    log: &BootLog,
) -> io::Result<Vec<Cluster>> {
    let mut clusters = group(online)?;
    for cluster in &mut clusters {
        match device {
            Some(device) => cluster.ask_module(device).map_err(io::Error::other)?,
            None => cluster.ask_linux(log),
        }
        cluster.wiring = cluster.interrupts.as_deref().map(Wiring::of);
        // Before Linux 6.19 each cluster's PPI has its own IRQ, and sysfs does not say whose.
        cluster
            .interrupts
            .take_if(|lines| lines.windows(2).any(|pair| pair[0].cpu == pair[1].cpu));
    }
    Ok(clusters)
}

fn core_of(cpu: u32) -> Option<String> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
    let midr = u64::from_str_radix(read::<String>(path)?.strip_prefix("0x")?, 16).ok()?;
    Some(registers::core_name(midr))
}

/// Also parts the kinds of core under one PMU, as firmware may describe two clusters as one.
fn group(online: &[u32]) -> io::Result<Vec<Cluster>> {
    let pmus = cpus::clusters()?;
    let mut clusters: Vec<Cluster> = Vec::new();
    for &cpu in online {
        let pmu = pmus.iter().find(|pmu| pmu.cpus.contains(&cpu));
        let (name, core) = (pmu.map(|pmu| pmu.name.clone()), core_of(cpu));
        match clusters
            .iter_mut()
            .find(|cluster| cluster.pmu == name && cluster.core == core)
        {
            Some(cluster) => cluster.cpus.push(cpu),
            None => clusters.push(Cluster {
                supported: pmu.is_some(),
                pmu: name,
                cpus: vec![cpu],
                core,
                pmu_type: pmu.map_or(0, |pmu| pmu.pmu_type),
                events: pmu.map(|pmu| pmu.events.clone()).unwrap_or_default(),
                ..Cluster::default()
            }),
        }
    }
    Ok(clusters)
}

impl Cluster {
    fn ask_module(&mut self, device: &Device) -> pmi_client::Result<()> {
        let infos = self.cpus.iter().map(|&cpu| device.cpu_info(cpu));
        let mut infos: Vec<pmi_cpu_info> = infos.collect::<Result<_, _>>()?;
        infos.retain(|info| info.flags & abi::PMI_CPU_ONLINE != 0);
        let Some(first) = infos.first() else {
            return Ok(());
        };
        self.pmu_version = Some(registers::pmu_version(first.id_aa64dfr0));
        self.features = Features::decode(first.id_aa64dfr0, first.id_aa64dfr1, first.id_aa64pfr0);
        if first.flags & abi::PMI_CPU_PMU == 0 {
            return Ok(());
        }
        self.pmcr = Some(Pmcr::decode(first.pmcr));
        self.counters = Some(first.counters);
        self.counters_free = infos.iter().map(|info| info.counters_free).min();
        self.interrupts = Some(infos.iter().filter_map(Interrupt::from_module).collect());
        self.nmi = Some(first.flags & abi::PMI_CPU_NMI != 0);
        if first.flags & abi::PMI_CPU_INTERRUPT != 0 {
            self.delivery = Delivery::from_raw(device.info().delivery).map(Delivery::name);
        }
        Ok(())
    }

    /// User space sees ID registers with the PMU's fields blanked, so those facts stay unknown.
    fn ask_linux(&mut self, log: &BootLog) {
        let Some(name) = &self.pmu else { return };
        (self.counters, self.nmi) = log.pmu(name).unzip();
        let free = |&cpu| probe::on_cpu(cpu, || probe::free_counters(self.pmu_type)).ok();
        self.counters_free = self.cpus.iter().filter_map(free).min();
        self.interrupts = interrupts::from_sysfs(&self.cpus);
    }
}
