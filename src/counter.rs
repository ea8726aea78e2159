// SPDX-License-Identifier: GPL-2.0

//! Finds out whether a CPU can sample a request, before any of the stream's counters starts.

use crate::{
    abi::*,
    arch::{
        pmu::CPU_CYCLES,
        sysreg::{self, Timer},
    },
    config::{Config, CpuSet},
    delivery::Port,
    lane::Lane,
    parameters::Method,
    plan::{Opener, Plan},
    sys::{
        cpu::{self, OnCpu},
        errno,
        perf::{self, Counter, Scope},
        pmu::Pmu,
    },
};
use kernel::{page::PAGE_SIZE, prelude::*};

/// Test overflows on each CPU. The first two take the slower ways into and through the sampler.
const TRIALS: usize = 6;
/// With those that came to nothing.
const MAX_TRIALS: usize = 1000;
/// Give up on one after a hundredth of a second, which is too short for the kernel to disable a
/// miswired line. A virtual CPU may lose that much time without running, so count our tries too.
const PATIENCE_HZ: u64 = 100;
const PATIENCE_TRIES: u32 = 1000;

/// Why a CPU cannot sample.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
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
pub(crate) struct Fit {
    pub(crate) pmu: Pmu,
    /// What a sample costs there, in timer ticks. Unknown while the CPU is offline.
    pub(crate) cost: Option<u64>,
}

/// Checks `cpu`, which may be offline. This takes the hotplug lock.
pub(crate) fn check(cpu: u32, config: &Config, method: Method) -> Result<Result<Fit, Obstacle>> {
    let Some(pmu) = perf::find_pmu(cpu)? else {
        return Ok(Err(Obstacle::NoPmu));
    };
    if pmu.line(cpu).is_none() {
        return Ok(Err(Obstacle::NoInterrupt));
    }
    // perf takes any raw number, and a missing event would just never overflow.
    let lacks = |event: &pmi_event| !pmu.common_events().allow(pmu.version(), event.code);
    if let Some(index) = config.events().iter().position(lacks) {
        return Ok(Err(Obstacle::Event(index as u32)));
    }

    let mut trial = trial_port(cpu, method)?;
    let cost = cpu::run_on(cpu, |here| -> Result<_> {
        Ok(match free_counters(cpu, config)? {
            free if free < config.nr_events => Err(Obstacle::Counters(free)),
            _ => time_overflow(here, pmu, &mut trial)?,
        })
    });
    Ok(cost.transpose()?.transpose().map(|cost| Fit { pmu, cost }))
}

/// How many of the events get a counter. Only a CPU-bound event tells, even for a task.
fn free_counters(cpu: u32, config: &Config) -> Result<u32> {
    let mut held = KVec::new();
    for event in config.events() {
        held.push(Counter::placeholder(event, cpu)?, GFP_KERNEL)?;
    }
    Ok(held.iter().filter(|counter| counter.is_active()).count() as u32)
}

/// A throwaway stream for one CPU, whose counter overflows only when it is made to.
fn trial_port(cpu: u32, method: Method) -> Result<Port> {
    let mut request = pmi_config {
        nr_events: 1,
        ring_size: PAGE_SIZE as u32,
        max_overhead: 100,
        ..Default::default()
    };
    request.events[0].code = CPU_CYCLES;
    request.events[0].period = PMI_MAX_PERIOD.into();
    let config = Config::new(request, PAGE_SIZE as u32, CpuSet::from_iter([cpu]))?;
    Port::new(
        Plan::new(&config, Opener::new(None)?)?,
        Lane::new(cpu, &config)?,
        method,
    )
}

/// Raises overflows, which proves the wiring, and times them from outside. A handler cannot see
/// its own entry and exit, and those are most of a sample's cost.
fn time_overflow(here: &OnCpu, pmu: Pmu, port: &mut Port) -> Result<Result<u64, Obstacle>> {
    port.begin(pmu, 0);
    port.attach(Scope::Cpu)?;
    let counter = port.counters().next().ok_or(EINVAL)?;
    let best = (0..MAX_TRIALS)
        .filter_map(|_| trial(here, pmu, counter, &port.lane).transpose())
        .take(TRIALS)
        .try_fold(None, |best, ticks| {
            ticks.map(|t| Some(best.unwrap_or(t).min(t)))
        })
        .and_then(|best| best.ok_or(Obstacle::Silent));
    // Before the CPU can go offline, and before a miswired line has been raised for long.
    port.end();
    Ok(best)
}

/// The ticks that one overflow took. Nothing if perf cleared its flag first, as it does whenever
/// somebody adds an event on this CPU.
fn trial(here: &OnCpu, pmu: Pmu, counter: &Counter, lane: &Lane) -> Result<Option<u64>, Obstacle> {
    let overflows = &lane.accounts.overflows;
    let seen = overflows.get();
    let raised = counter
        .force_overflow(here, pmu)
        .ok_or(Obstacle::Counters(0))?;
    let patience = sysreg::ticks_per_second() / PATIENCE_HZ;
    for tries in 0u32.. {
        let arrived = overflows.get() != seen;
        let waited = Timer::Virtual.ticks_in_order().wrapping_sub(raised);
        if arrived {
            return Ok(Some(waited));
        }
        if !counter.is_overflowing(here, pmu) {
            return Ok(None);
        }
        if waited > patience && tries > PATIENCE_TRIES {
            break;
        }
    }
    Err(Obstacle::Silent)
}

impl Obstacle {
    /// Whether the CPU can never sample this, so that a stream for all CPUs goes on without it.
    pub(crate) fn is_inherent(self) -> bool {
        matches!(self, Self::NoPmu | Self::NoInterrupt | Self::Event(_))
    }

    pub(crate) fn error(self) -> Error {
        match self {
            Self::NoPmu => ENODEV,
            Self::NoInterrupt => errno::not_supported(),
            Self::Event(_) => ENOENT,
            Self::Counters(_) => EBUSY,
            Self::Silent => ETIMEDOUT,
        }
    }

    /// What user space is told, apart from the CPUs.
    pub(crate) fn refusal(self) -> pmi_refusal {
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
