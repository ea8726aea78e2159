// SPDX-License-Identifier: GPL-2.0

//! Finds out which CPUs can sample a request, before any of the stream's counters starts.

mod measure;
mod trial;

use super::{delivery::Routes, governor::cost::Speed, sampler::twin};
use crate::{
    abi::*,
    parameters::Method,
    stream::{
        config::{Config, CpuSet},
        source::Refused,
    },
    sys::{
        cpu, errno,
        perf::{self, Counter, Request},
        pmu::Pmu,
    },
};
use kernel::prelude::*;
use trial::Failure;

/// Why a CPU cannot sample.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    NoPmu,
    NoInterrupt,
    /// It lacks the event with this index.
    Event(u32),
    /// Only this many counters are free.
    Counters(u32),
    /// Its counters overflow, but no interrupt arrives.
    Silent,
}

/// A CPU that can sample.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    pub(super) pmu: Pmu,
    /// `None` means that it could not be measured.
    pub(super) speed: Option<Speed>,
    /// How many of the twins found a counter.
    twins: usize,
}

pub(super) struct Findings {
    /// For each of the request's CPUs. `None` means that it is left out.
    pub(super) cpus: KVec<Option<Fit>>,
    /// Stands in for the speed of a CPU that could not be measured.
    pub(super) slowest: Speed,
    /// The counters that every CPU has left for twins.
    pub(super) spare_counters: usize,
}

/// Checks every CPU. It refuses unless some can sample, and the others may be left out.
pub(super) fn check_all(config: &Config, routes: &Routes) -> Result<Findings, Refused> {
    let mut verdicts = KVec::new();
    for cpu in config.cpus() {
        verdicts.push(check(cpu, config, routes.of(cpu))?, GFP_KERNEL)?;
    }

    let obstacles = || verdicts.iter().filter_map(|verdict| verdict.err());
    let fits = || verdicts.iter().filter_map(|verdict| verdict.ok());
    let is_tolerant = !config.names_cpus && fits().next().is_some();
    let worst = obstacles().find(|obstacle| !obstacle.is_inherent());
    if let Some(obstacle) = worst.or(obstacles().find(|_| !is_tolerant)) {
        let mut details = obstacle.refusal();
        let is_alike = |other: Obstacle| other.refusal().reason == details.reason;
        let cpus = config.cpus().zip(&verdicts);
        let cpus = cpus.filter(|(_, verdict)| verdict.is_err_and(is_alike));
        details.cpus = cpus.map(|(cpu, _)| cpu).collect::<CpuSet>().0;
        let error = obstacle.error();
        return Err(Refused { error, details });
    }

    let slowest = match fits().filter_map(|fit| fit.speed).max() {
        Some(slowest) => slowest,
        None => speed_here(routes)?.unwrap_or(Speed::UNKNOWN),
    };
    let mut cpus = KVec::new();
    for verdict in &verdicts {
        cpus.push(verdict.ok(), GFP_KERNEL)?;
    }
    Ok(Findings {
        cpus,
        slowest,
        spare_counters: fits().map(|fit| fit.twins).min().unwrap_or(0),
    })
}

/// Checks `cpu`, which may be offline. This takes the hotplug lock.
fn check(cpu: u32, config: &Config, method: Method) -> Result<Result<Fit, Obstacle>> {
    let Some(pmu) = perf::find_pmu(cpu)? else {
        return Ok(Err(Obstacle::NoPmu));
    };
    if pmu.wiring(cpu).is_none() {
        return Ok(Err(Obstacle::NoInterrupt));
    }
    // perf takes any raw number, and a missing event would just never overflow.
    let lacks = |event: &pmi_event| !pmu.common_events().allow(pmu.version(), event.code);
    if let Some(index) = config.events().iter().position(lacks) {
        return Ok(Err(Obstacle::Event(index as u32)));
    }

    let free = match free_counters(cpu, config) {
        // It is offline, so nobody has any of its counters.
        Err(error) if error == ENODEV => usize::MAX,
        free => free?,
    };
    let Some(twins) = free.checked_sub(config.events().len()) else {
        return Ok(Err(Obstacle::Counters(free as u32)));
    };
    Ok(match measure::speed(cpu, pmu, method)?.transpose() {
        Ok(speed) => Ok(Fit { pmu, speed, twins }),
        Err(Failure::NoCounter) => Err(Obstacle::Counters(0)),
        Err(Failure::Silent) => Err(Obstacle::Silent),
    })
}

/// How many of the events, and then of their twins, get a counter. Only a CPU-bound event tells,
/// even for a task.
fn free_counters(cpu: u32, config: &Config) -> Result<usize> {
    let mut held = KVec::new();
    for event in config.events() {
        held.push(Counter::new(Request::on_cpu(event, cpu))?, GFP_KERNEL)?;
    }
    if held.iter().all(Counter::is_active) {
        for index in twin::events(config) {
            // A pinned one could take the counter of a task's event for good.
            let request = Request {
                pinned: false,
                ..Request::on_cpu(&config.events[index], cpu)
            };
            held.push(Counter::new(request)?, GFP_KERNEL)?;
        }
    }
    Ok(held.iter().filter(|counter| counter.is_active()).count())
}

/// The speed of the caller's own CPU, for when none of the stream's could be measured.
fn speed_here(routes: &Routes) -> Result<Option<Speed>> {
    let cpu = cpu::this();
    let Some(pmu) = perf::find_pmu(cpu)?.filter(|pmu| pmu.wiring(cpu).is_some()) else {
        return Ok(None);
    };
    Ok(measure::speed(cpu, pmu, routes.of(cpu))?.and_then(Result::ok))
}

impl Obstacle {
    /// Whether the CPU can never sample this, so that a stream for all CPUs goes on without it.
    fn is_inherent(self) -> bool {
        matches!(self, Self::NoPmu | Self::NoInterrupt | Self::Event(_))
    }

    fn error(self) -> Error {
        match self {
            Self::NoPmu => ENODEV,
            Self::NoInterrupt => errno::not_supported(),
            Self::Event(_) => ENOENT,
            Self::Counters(_) => EBUSY,
            Self::Silent => ETIMEDOUT,
        }
    }

    /// What user space is told, apart from the CPUs.
    fn refusal(self) -> pmi_refusal {
        let (reason, event, counters_free) = match self {
            Self::NoPmu => (PMI_REFUSED_NO_PMU, 0, 0),
            Self::NoInterrupt => (PMI_REFUSED_NO_INTERRUPT, 0, 0),
            Self::Event(index) => (PMI_REFUSED_EVENT, index, 0),
            Self::Counters(free) => (PMI_REFUSED_COUNTERS, free, free),
            Self::Silent => (PMI_REFUSED_SILENT, 0, 0),
        };
        pmi_refusal {
            reason,
            event,
            counters_free,
            ..Default::default()
        }
    }
}
