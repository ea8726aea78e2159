// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describes a machine's PMUs and checks that they work, with or without the module.
//!
//! Wherever a fact is an `Option`, `None` means that it could not be learned.

mod boot_log;
mod check;
mod cluster;
mod entry;
mod firmware;
mod interrupts;
mod kvm;
mod overflow;
mod probe;
mod registers;
mod sysfs;

use std::io;
use std::path::Path;

use pmi_client::{cpus, Device};
use serde::Serialize;

use boot_log::BootLog;
pub use boot_log::KvmMode;
pub use check::{Check, Status};
pub use cluster::Cluster;
pub use interrupts::{Interrupt, Wiring};
pub use kvm::Kvm;
pub use registers::{Features, Pmcr};
use sysfs::read;

/// What [`examine`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The kernel's release.
    pub kernel: String,
    /// The size of a page, in bytes.
    pub page_size: usize,
    /// Whether `pmi_samples` is loaded.
    pub module_loaded: bool,
    /// CPUs that were not examined.
    pub offline_cpus: Vec<u32>,
    /// Every online CPU is in one.
    pub clusters: Vec<Cluster>,
    /// What matters for profiling guests.
    pub kvm: Kvm,
    /// The sysctl `kernel.perf_user_access`: whether programs may read their own counters.
    pub user_access: Option<bool>,
    /// The sysctl `kernel.perf_event_paranoid`.
    pub perf_event_paranoid: Option<i32>,
    /// What was tried, and how it went.
    pub checks: Vec<Check>,
}

impl Report {
    /// Whether no check failed.
    pub fn is_healthy(&self) -> bool {
        self.checks.iter().all(|check| check.status != Status::Fail)
    }
}

/// Examines this machine. It takes every free counter for a moment, and changes no setting.
pub fn examine() -> io::Result<Report> {
    if !cfg!(target_arch = "aarch64") {
        let message = "this is not an arm64 machine; run `pmi doctor` on the one to be profiled";
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    let opened = Device::open();
    let device = opened.as_ref().ok();
    let module_loaded = Path::new("/sys/module/pmi_samples").exists();
    let log = BootLog::read();
    let online = cpus::online()?;
    let clusters = cluster::survey(&online, device, &log)?;

    let mut checks = vec![check::module(&opened, module_loaded)];
    for cluster in &clusters {
        checks.extend(check::cluster(cluster, device.is_some()));
    }
    checks.extend(
        device
            .iter()
            .flat_map(|device| entry::checks(device, &online)),
    );
    let mut offline_cpus = cpus::present()?;
    offline_cpus.retain(|cpu| !online.contains(cpu));
    Ok(Report {
        kernel: rustix::system::uname()
            .release()
            .to_string_lossy()
            .into_owned(),
        page_size: rustix::param::page_size(),
        module_loaded,
        offline_cpus,
        clusters,
        kvm: Kvm::survey(device, &log),
        user_access: read("/proc/sys/kernel/perf_user_access").map(|value: u8| value != 0),
        perf_event_paranoid: read("/proc/sys/kernel/perf_event_paranoid"),
        checks,
    })
}
