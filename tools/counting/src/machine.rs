// SPDX-License-Identifier: MIT OR Apache-2.0

//! This machine's PMUs, and which events they have.

use std::path::PathBuf;

use anyhow::{ensure, Result};
use pmi_client::cpus::{self, Cluster};
use pmi_events::{is_in_pmceid_range, Catalog, Spec};

/// The common events that sysfs never shows, whatever PMCEID says.
const UNLISTED: [u16; 4] = [0x00, 0x1e, 0x400d, 0x400f];

/// Whether PMCEID offers `code` on `cluster`; `None` where it does not say, or we cannot see it.
pub fn supports(cluster: &Cluster, code: u16) -> Option<bool> {
    match cluster.events.contains(&code.into()) {
        false if !is_in_pmceid_range(code) || UNLISTED.contains(&code) => None,
        listed => Some(listed),
    }
}

/// Whether a counter on `cluster` may count `spec`. The PMU itself accepts any number.
pub(crate) fn can_count(cluster: &Cluster, spec: &Spec) -> bool {
    spec.kernel.is_none()
        && supports(cluster, spec.code) != Some(false)
        && spec.applies_to(cluster.midr.unwrap_or(0))
}

/// The PMUs of a machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// One for each PMU.
    pub clusters: Vec<Cluster>,
}

impl Machine {
    /// The machine that we run on. It may have no PMU.
    pub fn current() -> Result<Self> {
        let clusters = cpus::clusters()?;
        Ok(Self { clusters })
    }

    /// As [`Machine::current`], but an error if there is nothing to count with.
    pub fn with_pmu() -> Result<Self> {
        let machine = Self::current()?;
        machine.require_pmu()?;
        Ok(machine)
    }

    /// Fails, with advice, if there is nothing to count with.
    pub fn require_pmu(&self) -> Result<()> {
        ensure!(
            !self.clusters.is_empty(),
            "the kernel drives no Arm PMU on this machine; check the device tree's pmu node or \
             the hypervisor's settings, or run `pmi doctor`"
        );
        Ok(())
    }

    /// The events of its cores, and those in `files`.
    pub fn catalog(&self, files: &[PathBuf]) -> Result<Catalog> {
        let mut catalog = Catalog::new(self.clusters.iter().filter_map(|cluster| cluster.midr));
        for file in files {
            catalog.load(file)?;
        }
        Ok(catalog)
    }

    /// Whether the kernel, or any of its clusters, may count `spec`.
    pub fn can_count(&self, spec: &Spec) -> bool {
        spec.kernel.is_some() || self.clusters.iter().any(|cluster| can_count(cluster, spec))
    }
}
