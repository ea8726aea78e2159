// SPDX-License-Identifier: GPL-2.0

//! One stream's sampling by overflow, from start to stop.

use super::{
    counters::{Counters, Member},
    delivery::Routes,
    probe,
    targets::{
        cpus::{Cpus, OnlineCpus},
        tasks::Tasks,
        Target,
    },
};
use crate::{
    abi::PMI_WARN_UNSUPPORTED,
    stream::{
        buffer::CpuBuffer,
        plan::Plan,
        rate::Rate,
        source::{Audit, Refused, Source},
    },
    sys::hotplug::Hotplug,
};
use kernel::{prelude::*, sync::Arc};

pub(super) struct OverflowSource {
    /// Owns the counters, and through them the samplers, while the stream runs.
    target: Option<KBox<dyn Target>>,
    plan: Arc<Plan>,
    buffers: KVec<Arc<CpuBuffer>>,
    routes: Routes,
    hotplug: Arc<Hotplug<OnlineCpus>>,
}

impl OverflowSource {
    pub(super) fn new(
        plan: &Arc<Plan>,
        all: &[Arc<CpuBuffer>],
        routes: Routes,
        hotplug: &Arc<Hotplug<OnlineCpus>>,
    ) -> Result<Self> {
        let mut buffers = KVec::new();
        buffers.extend_from_slice(all, GFP_KERNEL)?;
        Ok(Self {
            target: None,
            plan: plan.clone(),
            buffers,
            routes,
            hotplug: hotplug.clone(),
        })
    }
}

impl Source for OverflowSource {
    fn start(&mut self) -> Result<(), Refused> {
        let config = &self.plan.config;
        let findings = probe::check_all(config, &self.routes)?;
        let mut members = KVec::new();
        for (buffer, fit) in self.buffers.iter().zip(&findings.cpus) {
            let Some(fit) = fit else {
                buffer.warn(PMI_WARN_UNSUPPORTED);
                continue;
            };
            let speed = fit.speed.unwrap_or(findings.slowest);
            let member = Member::new(buffer, fit.pmu, self.routes.of(buffer.cpu), speed)?;
            members.push(member, GFP_KERNEL)?;
        }

        let counters = Counters::new(&self.plan, members, findings.spare_counters)?;
        self.target = Some(match config.pids() {
            [] => KBox::new(Cpus::start(counters, &self.hotplug)?, GFP_KERNEL)?,
            pids => KBox::new(Tasks::start(counters, pids, &self.routes)?, GFP_KERNEL)?,
        });
        Ok(())
    }

    fn stop(&mut self) {
        if let Some(mut target) = self.target.take() {
            target.inspect();
        }
    }

    fn audit(&mut self) -> Audit {
        self.target
            .as_mut()
            .map_or(Audit::Over, |target| target.audit())
    }

    fn set_rate(&mut self, index: usize, rate: Rate) {
        if let (Some(target), Rate::Period(period)) = (&self.target, rate) {
            target.hasten(index, period);
        }
    }
}
