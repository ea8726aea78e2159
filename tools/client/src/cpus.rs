// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lists of CPUs, and the clusters that sysfs shows. None of it needs the module.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use crate::abi::PMI_MAX_CPUS;

/// A text that is not a list of CPUs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a CPU or a range of CPUs below {PMI_MAX_CPUS}; write a list such as 0,2-3")]
pub struct BadList(String);

/// Parses a list such as `0,2-3` into sorted, distinct CPUs. A blank text gives none.
pub fn parse_list(text: &str) -> Result<Vec<u32>, BadList> {
    let mut cpus = BTreeSet::new();
    for part in text
        .split(',')
        .map(str::trim)
        .filter(|part| !part.is_empty())
    {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match (first.trim().parse::<u32>(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last && last < PMI_MAX_CPUS => {
                cpus.extend(first..=last);
            }
            _ => return Err(BadList(part.into())),
        }
    }
    Ok(cpus.into_iter().collect())
}

/// Writes sorted CPUs as [`parse_list`] reads them.
pub fn format_list(cpus: &[u32]) -> String {
    let runs = cpus
        .chunk_by(|a, b| a.checked_add(1) == Some(*b))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => join(run),
        });
    runs.collect::<Vec<_>>().join(",")
}

pub(crate) fn join(numbers: &[u32]) -> String {
    numbers
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// The CPUs in one of the ABI's bitmaps.
pub fn from_bitmap(words: &[u64]) -> Vec<u32> {
    let is_set = |&cpu: &u32| (words[cpu as usize / 64] >> (cpu % 64)) & 1 != 0;
    (0..words.len() as u32 * 64).filter(is_set).collect()
}

fn read_list(path: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let path = path.as_ref();
    let text = fs::read_to_string(path).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot read {}: {error}", path.display()),
        )
    })?;
    parse_list(&text).map_err(io::Error::other)
}

/// The CPUs that are online.
pub fn online() -> io::Result<Vec<u32>> {
    read_list("/sys/devices/system/cpu/online")
}

/// The CPUs that exist, online or not.
pub fn present() -> io::Result<Vec<u32>> {
    read_list("/sys/devices/system/cpu/present")
}

/// The CPUs that share one PMU driver, and so one kind of core.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cluster {
    /// The PMU's name, such as `armv8_cortex_a72`.
    pub name: String,
    /// Its `type` for `perf_event_open`.
    pub pmu_type: u32,
    /// Its CPUs, online or not.
    pub cpus: Vec<u32>,
    /// `MIDR_EL1` of its first online CPU.
    pub midr: Option<u64>,
    /// The common events that the kernel has a name for and the PMU implements.
    pub events: BTreeSet<u32>,
    /// Slots per cycle, from `PMMIR_EL1`.
    pub slots: Option<u32>,
}

/// The core PMUs, ordered by their first CPU. A CPU without a PMU is in none.
pub fn clusters() -> io::Result<Vec<Cluster>> {
    clusters_in(Path::new("/sys"))
}

/// [`clusters`], from a sysfs at `sys`.
pub fn clusters_in(sys: &Path) -> io::Result<Vec<Cluster>> {
    let devices = match fs::read_dir(sys.join("bus/event_source/devices")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        devices => devices?,
    };
    let mut clusters = Vec::new();
    for device in devices {
        let device = device?;
        let (path, name) = (
            device.path(),
            device.file_name().to_string_lossy().into_owned(),
        );
        // Uncore PMUs and SPE have `cpumask`, and x86's hybrid cores have other names.
        if !name.starts_with("armv") || !path.join("cpus").exists() {
            continue;
        }
        let Some(pmu_type) = read_number(&path.join("type")) else {
            continue;
        };
        let cpus = read_list(path.join("cpus"))?;
        let midr = |cpu| format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
        let events = fs::read_dir(path.join("events"))
            .into_iter()
            .flatten()
            .flatten();
        clusters.push(Cluster {
            name,
            pmu_type: pmu_type as u32,
            midr: cpus
                .iter()
                .find_map(|cpu| read_number(&sys.join(midr(cpu)))),
            cpus,
            events: events
                .filter_map(|e| read_number(&e.path()))
                .map(|n| n as u32)
                .collect(),
            slots: read_number(&path.join("caps/slots"))
                .filter(|&n| n != 0)
                .map(|n| n as u32),
        });
    }
    clusters.sort_by_key(|cluster| cluster.cpus.first().copied());
    Ok(clusters)
}

/// Reads a file that holds `17`, `0x11` or `event=0x11`.
fn read_number(path: &Path) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let text = text.trim().trim_start_matches("event=");
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}
