// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds each CPU's overflow interrupt, and names the way that a cluster is wired.

use std::fs;

use pmi_client::abi::{self, pmi_cpu_info};
use pmi_client::cpus;
use serde::Serialize;

use crate::sysfs::read;

/// One CPU's overflow interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Interrupt {
    /// The CPU.
    pub cpu: u32,
    /// Linux's number, as in `/proc/interrupts`.
    pub irq: u32,
    /// The controller's number. On a GIC, that is the device tree's PPI plus 16, or SPI plus 32.
    pub hwirq: u32,
    #[serde(skip)]
    private: bool,
}

impl Interrupt {
    pub(crate) fn from_module(info: &pmi_cpu_info) -> Option<Self> {
        (info.flags & abi::PMI_CPU_INTERRUPT != 0).then_some(Self {
            cpu: info.cpu,
            irq: info.irq,
            hwirq: info.hwirq,
            private: info.flags & abi::PMI_CPU_PPI != 0,
        })
    }
}

/// How a cluster's overflows reach its CPUs, by the firmware's account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Wiring {
    /// They do not.
    None,
    /// Through a private interrupt with one number on every core.
    Ppi,
    /// Through one SPI for each core.
    Spi,
}

impl Wiring {
    pub(crate) fn of(interrupts: &[Interrupt]) -> Self {
        match interrupts.first() {
            None => Self::None,
            Some(first) if first.private => Self::Ppi,
            Some(_) => Self::Spi,
        }
    }
}

/// The interrupts that arm-pmu has requested and that may serve `cpus`, in their order.
pub(crate) fn from_sysfs(cpus: &[u32]) -> Option<Vec<Interrupt>> {
    let mut lines = Vec::new();
    for entry in fs::read_dir("/sys/kernel/irq").ok()?.flatten() {
        let folder = entry.path();
        let actions: String = read(folder.join("actions")).unwrap_or_default();
        if !actions.split(',').any(|action| action == "arm-pmu") {
            continue;
        }
        let irq: u32 = entry.file_name().to_str()?.parse().ok()?;
        let hwirq = read(folder.join("hwirq"))?;
        let affinity: String = read(format!("/proc/irq/{irq}/smp_affinity_list"))?;
        let affinity = cpus::parse_list(&affinity).ok()?;
        // arm-pmu binds an SPI to one CPU. The number settles it on a machine that has only one.
        let private = affinity.len() > 1 || matches!(hwirq, 16..32 | 1056..1120);
        let served = cpus.iter().filter(|cpu| private || affinity.contains(cpu));
        lines.extend(served.map(|&cpu| Interrupt {
            cpu,
            irq,
            hwirq,
            private,
        }));
    }
    lines.sort_by_key(|line| line.cpu);
    Some(lines)
}
