// SPDX-License-Identifier: GPL-2.0

//! Measures a CPU with throwaway streams: whether overflows arrive, their cost, and its clock.

use super::trial::{self, Failure, Wire};
use crate::{
    abi::*,
    arch::{
        pmu::CPU_CYCLES,
        sysreg::{self, Timer},
    },
    overflow::{
        counters::{Counters, Member},
        governor::cost::{Costs, Speed},
    },
    parameters::Method,
    stream::{
        buffer::CpuBuffer,
        config::{Config, CpuSet},
        plan::{Opener, Plan},
        rate::NS_PER_SECOND,
    },
    sys::{
        bell::Bell,
        cpu,
        perf::{Counter, Request, Scope, Where},
        pmu::Pmu,
        time,
    },
};
use kernel::{page::PAGE_SIZE, prelude::*};

/// How long cycles are counted for, to find the clock rate.
const CLOCK_NS: u64 = 100_000;

const CYCLES: pmi_event = pmi_event {
    code: CPU_CYCLES,
    flags: 0,
    period: PMI_MAX_PERIOD as u64,
};

/// `None` means that the CPU is offline, or that a real-time task keeps us off it.
pub(super) fn speed(cpu: u32, pmu: Pmu, method: Method) -> Result<Option<Result<Speed, Failure>>> {
    let measure = || -> Result<_> {
        // Jitter keeps a sample off the lean way, and too much skid off every plain one.
        let mut ns = [0; 3];
        for (ns, (flags, skid)) in ns
            .iter_mut()
            .zip([(0, 0), (PMI_CONFIG_JITTER, 0), (0, 1 << 16)])
        {
            *ns = match cost_ns(cpu, pmu, method, flags, skid)? {
                Ok(ns) => ns,
                Err(failure) => return Ok(Err(failure)),
            };
        }
        let [lean_ns, rich_ns, general_ns] = ns;
        let costs = Costs::new(lean_ns, rich_ns, general_ns, cpu::has_entry_mitigations());
        Ok(Ok(Speed::new(costs, cycles_per_second(cpu)?, cpu::speed())))
    };
    cpu::visit(cpu, measure).transpose()
}

/// Runs on `cpu`. The counter is released before a miswired line has been raised for long.
fn cost_ns(
    cpu: u32,
    pmu: Pmu,
    method: Method,
    flags: u32,
    skid: u32,
) -> Result<Result<u64, Failure>> {
    let mut request = pmi_config {
        flags,
        nr_events: 1,
        ring_size: PAGE_SIZE as u32,
        wake_size: PAGE_SIZE as u32 / 2,
        max_overhead: 100,
        ..Default::default()
    };
    request.events[0] = CYCLES;
    let config = Config::new(request, PAGE_SIZE as u32, CpuSet::from_iter([cpu]));
    let config = config.map_err(|_| EINVAL)?;
    let opener = Opener {
        bell: Bell::new()?,
        namespace: None,
    };
    let (plan, buffer) = (Plan::new(&config, opener)?, CpuBuffer::new(cpu, &config)?);
    let mut members = KVec::new();
    members.push(
        Member::new(&buffer, pmu, method, Speed::UNKNOWN)?,
        GFP_KERNEL,
    )?;
    let counter = Counters::new(&plan, members, 0)?.attach(0, Where::Cpu(cpu), Scope::Everybody)?;
    Ok(trial::cost_ns(&Trial {
        counter: &counter,
        pmu,
        buffer: &buffer,
        skid,
    }))
}

struct Trial<'a> {
    counter: &'a Counter,
    pmu: Pmu,
    buffer: &'a CpuBuffer,
    skid: u32,
}

impl Wire for Trial<'_> {
    fn ticks_per_second(&self) -> u64 {
        sysreg::ticks_per_second()
    }

    fn ticks(&self) -> u64 {
        Timer::Virtual.ticks_in_order()
    }

    fn raise(&self) -> Option<u64> {
        self.counter.force_overflow(self.pmu, self.skid)
    }

    fn is_raised(&self) -> bool {
        self.counter.is_overflowing(self.pmu)
    }

    fn arrivals(&self) -> u64 {
        self.buffer.accounts.overflows.get()
    }
}

/// Runs on `cpu`, and keeps it busy meanwhile.
fn cycles_per_second(cpu: u32) -> Result<Option<u64>> {
    let counter = Counter::new(Request::on_cpu(&CYCLES, cpu))?;
    let (before, end) = (counter.read(), time::monotonic_ns() + CLOCK_NS);
    while time::monotonic_ns() < end {}
    let after = counter.read();
    let cycles = after.0.wrapping_sub(before.0).saturating_mul(NS_PER_SECOND);
    let rate = cycles.checked_div(after.1.wrapping_sub(before.1));
    Ok(rate.filter(|&rate| rate > 0))
}
