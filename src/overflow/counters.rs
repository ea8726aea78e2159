// SPDX-License-Identifier: GPL-2.0

//! Makes a running stream's samplers, and the counters that lead to them.

use super::{
    delivery::{callback, Routes},
    gauge::Gauges,
    governor::{self, cost::Speed, phase::Phases},
    sampler::{twin, Sampler},
};
use crate::{
    abi::pmi_event,
    atomic::Ordering::Relaxed,
    parameters::Method,
    stream::{buffer::CpuBuffer, config::MAX_EVENTS, emit::Emitter, plan::Plan, rate::Rate},
    sys::{
        cpu,
        perf::{Attached, PerCpu, Request, Scope, Where},
        pmu::Pmu,
    },
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// One of the CPUs on which a running stream samples.
pub(super) struct Member {
    pub(super) buffer: Arc<CpuBuffer>,
    pub(super) gauges: Arc<Gauges>,
    pmu: Pmu,
    /// What serves this CPU's line.
    method: Method,
    speed: Speed,
}

impl Member {
    pub(super) fn new(
        buffer: &Arc<CpuBuffer>,
        pmu: Pmu,
        method: Method,
        speed: Speed,
    ) -> Result<Self> {
        buffer.has_handler.store(method != Method::Perf, Relaxed);
        Ok(Self {
            buffer: buffer.clone(),
            gauges: Arc::new(Gauges::default(), GFP_KERNEL)?,
            pmu,
            method,
            speed,
        })
    }

    pub(super) fn first_period(&self, event: &pmi_event, rate: Rate) -> u32 {
        governor::first_period(event, rate, self.speed.cycles_per_second)
    }

    pub(super) fn is_in(&self, place: Where) -> bool {
        place == Where::Cpu(self.buffer.cpu) || place == Where::Pmu(self.pmu)
    }
}

/// Each counter has a tag: its event's index, or `twin::tag` of that.
pub(super) struct Counters {
    pub(super) plan: Arc<Plan>,
    pub(super) members: KVec<Member>,
    samplers: Arc<PerCpu<Sampler>>,
    /// How many counters are left for telling guests from their host.
    spare: usize,
}

impl Counters {
    pub(super) fn new(plan: &Arc<Plan>, members: KVec<Member>, spare: usize) -> Result<Self> {
        let phases = Arc::new(<[Phases; MAX_EVENTS]>::default(), GFP_KERNEL)?;
        let samplers = PerCpu::new(|cpu| {
            let member = members.iter().find(|member| member.buffer.cpu == cpu);
            let sampler = member.map(|member| {
                let (emitter, gauges) = (Emitter::new(plan, &member.buffer), &member.gauges);
                Sampler::new(emitter, member.method, member.speed, gauges, &phases)
            });
            sampler.transpose()
        })?;
        Ok(Self {
            plan: plan.clone(),
            members,
            samplers,
            spare,
        })
    }

    /// In the order of attaching. Twins come first, so that they see every period whole, and give
    /// way to the rest. Sampled events come next, to get the cycle counter before a companion can.
    pub(super) fn tags(&self) -> impl Iterator<Item = usize> + '_ {
        let config = &self.plan.config;
        let twins = twin::events(config).take(self.spare);
        Iterator::chain(twins.map(twin::tag), 0..config.events().len())
    }

    pub(super) fn attach(
        &self,
        tag: usize,
        place: Where,
        scope: Scope<'_>,
    ) -> Result<Attached<Sampler>> {
        let config = &self.plan.config;
        let (event, is_twin) = (config.events[tag % MAX_EVENTS], tag >= MAX_EVENTS);
        let request = Request {
            event: &if is_twin { twin::of(event) } else { event },
            place,
            scope,
            // A twin gives way to anybody's pinned events.
            pinned: !is_twin,
        };
        let member = self.members.iter().find(|member| member.is_in(place));
        let callback = callback::of(member.ok_or(ENODEV)?.method);
        let callback = (tag < config.sampled()).then_some(callback);
        Attached::new(request, &self.samplers, tag, callback)
    }

    pub(super) fn is_on(&self, task: &Task, place: Where, tag: usize) -> bool {
        Attached::is_on(task, place, &self.samplers, tag)
    }

    /// Where a task needs a counter: on each PMU, or on each CPU of one that is only partly ours.
    pub(super) fn places_for_tasks(&self, routes: &Routes) -> Result<KVec<Where>> {
        let is_member = |cpu| self.members.iter().any(|member| member.buffer.cpu == cpu);
        let mut places = KVec::new();
        for member in &self.members {
            if places.contains(&Where::Pmu(member.pmu)) {
                continue;
            }
            let mut cpus = cpu::present().filter(|&cpu| member.pmu.has_cpu(cpu));
            // One counter has one callback, so all CPUs must also be served alike.
            let place = if cpus.all(is_member) && routes.are_alike() {
                Where::Pmu(member.pmu)
            } else {
                Where::Cpu(member.buffer.cpu)
            };
            places.push(place, GFP_KERNEL)?;
        }
        Ok(places)
    }
}
