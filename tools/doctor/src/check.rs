// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs the experiments, and turns each outcome into a verdict with its fix.

use std::io;

use pmi_client::{Device, Error, DEVICE_PATH};
use pmi_events::{CYCLES, INSTRUCTIONS};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::interrupts::Wiring;
use crate::overflow::{self, Outcome, RUN};
use crate::{firmware, probe};

const ITERATIONS: u64 = 1_000_000;
const LOOP_INSTRUCTIONS: u64 = 2 * ITERATIONS;
/// One percent, for the reads around the loop and for skid at each interrupt.
const TOLERANCE: u64 = LOOP_INSTRUCTIONS / 100;
const MEND_COUNTING: &str =
    "firmware or a hypervisor keeps the PMU from counting; update it, or check its PMU settings";

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It works.
    Pass,
    /// It could not be tried in full, and nothing is known to be wrong.
    Warn,
    /// It does not work.
    Fail,
}

/// One verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `module`, `pmu`, `count`, `overflow` or `entry`.
    pub name: &'static str,
    /// The CPUs that it is about; none for the whole machine.
    pub cpus: Vec<u32>,
    /// How it went.
    pub status: Status,
    /// What happened.
    pub detail: String,
    /// What to do. Every check that did not pass has one.
    pub fix: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Verdict(Status, String, Option<String>);

impl Verdict {
    pub(crate) fn pass(detail: impl Into<String>) -> Self {
        Self(Status::Pass, detail.into(), None)
    }

    pub(crate) fn warn(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Warn, detail.into(), Some(fix.into()))
    }

    fn fail(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Fail, detail.into(), Some(fix.into()))
    }

    fn of_error(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::fail(
                "perf_event_open is not permitted",
                "run it with sudo, or lower the sysctl kernel.perf_event_paranoid to 2",
            ),
            io::ErrorKind::ResourceBusy => Self::fail(error.to_string(), "stop the other profiler"),
            io::ErrorKind::NotFound if error.raw_os_error().is_none() => {
                Self::warn(error.to_string(), "run it outside this cpuset or container")
            }
            _ => Self::fail(error.to_string(), "look for the cause in `dmesg`"),
        }
    }

    pub(crate) fn about(self, name: &'static str, cpus: &[u32]) -> Check {
        let Self(status, detail, fix) = self;
        Check {
            name,
            cpus: cpus.to_vec(),
            status,
            detail,
            fix,
        }
    }
}

pub(crate) fn module(opened: &Result<Device, Error>, loaded: bool) -> Check {
    let verdict = match opened {
        Ok(device) => Verdict::pass(format!("loaded, ABI version {}", device.info().abi_version)),
        Err(Error::NotLoaded) if loaded => Verdict::fail(
            format!("loaded, but {DEVICE_PATH} is missing"),
            format!("pass it to this container, as with `--device {DEVICE_PATH}`"),
        ),
        Err(Error::NotLoaded) => Verdict::warn(
            "not loaded, so nothing can be recorded and some facts are unknown",
            "run `sudo modprobe pmi_samples`",
        ),
        Err(Error::NoPrivilege) => Verdict::fail(
            format!("{DEVICE_PATH} needs CAP_PERFMON"),
            "run it with sudo",
        ),
        Err(error) => Verdict::fail(
            error.to_string(),
            "install pmi and its module from one release, and load the module again",
        ),
    };
    verdict.about("module", &[])
}

pub(crate) fn cluster(cluster: &Cluster, through_module: bool) -> Vec<Check> {
    let cpus = &cluster.cpus;
    if !cluster.supported {
        let (cause, fix) = firmware::why_no_pmu(cluster.pmu_version.as_deref());
        return vec![Verdict::fail(format!("unsupported: {cause}"), fix).about("pmu", cpus)];
    }
    let mut checks = vec![count(cluster).about("count", cpus)];
    if cluster.wiring == Some(Wiring::None) {
        let verdict = Verdict::fail(
            "the PMU has no overflow interrupt, so it can count but not sample",
            "use `pmi stat`, or add `interrupts` to the device tree's pmu node",
        );
        checks.push(verdict.about("overflow", cpus));
        return checks;
    }
    for &cpu in cpus {
        let outcome = probe::on_cpu(cpu, || match through_module {
            true => overflow::through_module(cpu),
            false => overflow::through_perf(cluster.pmu_type),
        });
        let check = judge_overflows(outcome).about("overflow", &[cpu]);
        match checks
            .iter_mut()
            .find(|old| (old.name, &old.detail) == (check.name, &check.detail))
        {
            Some(same) => same.cpus.push(cpu),
            None => checks.push(check),
        }
    }
    checks
}

fn count(cluster: &Cluster) -> Verdict {
    let has_instructions = cluster.events.contains(&INSTRUCTIONS.into());
    let code = if has_instructions {
        INSTRUCTIONS
    } else {
        CYCLES
    };
    let on = |&cpu| {
        probe::on_cpu(cpu, || {
            probe::count_loop(cluster.pmu_type, code, ITERATIONS)
        })
    };
    // One CPU speaks for the cluster, but not one that is busy or out of reach.
    let counted = cluster.cpus.iter().find_map(|cpu| on(cpu).ok());
    match counted.map_or_else(|| on(&cluster.cpus[0]), Ok) {
        Ok(count) => judge_count(count, has_instructions),
        Err(error) => Verdict::of_error(error),
    }
}

fn judge_count(count: u64, of_instructions: bool) -> Verdict {
    let event = if of_instructions {
        "instructions"
    } else {
        "cycles"
    };
    let detail = format!("a loop of {LOOP_INSTRUCTIONS} instructions counted {count} {event}");
    if !of_instructions && count > 0 {
        let fix = "this PMU cannot count instructions to compare; QEMU can with -icount";
        Verdict::warn(detail, fix)
    } else if count.abs_diff(LOOP_INSTRUCTIONS) <= TOLERANCE {
        Verdict::pass(detail)
    } else {
        Verdict::fail(detail, MEND_COUNTING)
    }
}

fn judge_overflows(outcome: io::Result<Outcome>) -> Verdict {
    match outcome {
        Ok(Outcome::Steady) => Verdict::pass(format!("a run of {RUN} overflows arrived")),
        Ok(Outcome::Silent) => Verdict::fail(
            "counters overflow but no interrupt arrives",
            "check the pmu node's `interrupts` and `interrupt-affinity` against the SoC's manual; \
             if its cores share one SPI, sample only the one that gets it, with -C",
        ),
        Ok(Outcome::Faltering) => Verdict::fail(
            "the counter stops after an overflow, so most samples would be missing",
            "load the module with delivery=perf; if that fails too, update the hypervisor, or \
             check that the pmu node's interrupts are level-triggered",
        ),
        Err(error) => Verdict::of_error(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// QEMU never miscounts, so only here does this check fail.
    #[test]
    fn a_count_passes_only_within_one_percent() {
        let status = |count, of_instructions| judge_count(count, of_instructions).0;
        assert_eq!(status(2_020_000, true), Status::Pass);
        assert_eq!(status(2_020_001, true), Status::Fail);
        assert_eq!(status(1_979_999, true), Status::Fail);
        assert_eq!(status(0, false), Status::Fail);
        assert_eq!(status(1_000_000, false), Status::Warn);
    }
}
