// SPDX-License-Identifier: GPL-2.0

//! Starts and stops whatever fills a stream's rings.

mod cpus;
mod poller;
mod tasks;

pub(crate) use cpus::Ports as CpuPorts;

use crate::{
    abi::*,
    config::CpuSet,
    counter::{self, Fit, Obstacle},
    delivery::{Port, Routes},
    driver::Driver,
    governor::Rate,
    lane::Lane,
    plan::Plan,
    sys::pmu::Pmu,
};
use kernel::{prelude::*, sync::Arc};

/// A port, and what the last start found out about its CPU.
struct Post {
    port: Port,
    /// Its PMU and a sample's cost. Nothing if the CPU is left out.
    fit: Option<(Pmu, u64)>,
}

enum Target {
    Cpus(cpus::Cpus),
    Tasks(tasks::Tasks),
    Frames(poller::Poller),
}

pub(crate) struct Source {
    plan: Arc<Plan>,
    routes: Routes,
    target: Target,
    /// Why the last start failed.
    pub(crate) refusal: pmi_refusal,
}

impl Source {
    pub(crate) fn new(driver: &Driver, plan: &Arc<Plan>, lanes: &[Arc<Lane>]) -> Result<Self> {
        let routes = driver.delivery.routes();
        let mut posts = KVec::with_capacity(lanes.len(), GFP_KERNEL)?;
        let polls = plan.config.source == PMI_SOURCE_PCSR;
        for lane in lanes.iter().filter(|_| !polls) {
            let port = Port::new(plan.clone(), lane.clone(), routes.of(lane.cpu))?;
            posts.push(Post { port, fit: None }, GFP_KERNEL)?;
        }
        Ok(Self {
            plan: plan.clone(),
            routes,
            target: match plan.config.nr_pids {
                _ if polls => Target::Frames(poller::Poller::new(driver, plan, lanes)?),
                0 => Target::Cpus(cpus::Cpus::new(posts, driver.hotplug.clone())?),
                _ => Target::Tasks(tasks::Tasks::new(posts)),
            },
            refusal: pmi_refusal::default(),
        })
    }

    /// Reserves the counters and lets them run. If it fails, none is left.
    pub(crate) fn start(&mut self) -> Result {
        self.refusal = pmi_refusal::default();
        if let Target::Frames(poller) = &mut self.target {
            return poller.start(&mut self.refusal);
        }
        let verdicts = self.check()?;
        // A CPU that is offline is taken to be as slow as the slowest.
        let costs = verdicts.iter().filter_map(|verdict| verdict.ok()?.cost);
        let slowest = costs.max().unwrap_or(0);
        self.with_posts(|posts| {
            for (post, verdict) in posts.iter_mut().zip(&verdicts) {
                post.fit = verdict
                    .ok()
                    .map(|fit| (fit.pmu, fit.cost.unwrap_or(slowest)));
                if post.fit.is_none() {
                    post.port.lane.warn(PMI_WARN_UNSUPPORTED);
                }
            }
        });

        let started = match &mut self.target {
            Target::Cpus(cpus) => cpus.start(),
            Target::Tasks(tasks) => tasks.start(&self.plan.config),
            Target::Frames(_) => Ok(()),
        };
        started.inspect_err(|_| self.release())
    }

    /// Checks every CPU. It refuses unless some can sample, and the others may be left out.
    fn check(&mut self) -> Result<KVec<Result<Fit, Obstacle>>> {
        let config = &self.plan.config;
        let mut verdicts = KVec::new();
        for cpu in config.cpus() {
            let verdict = counter::check(cpu, config, self.routes.of(cpu))?;
            verdicts.push(verdict, GFP_KERNEL)?;
        }

        let obstacles = || verdicts.iter().filter_map(|verdict| verdict.err());
        let tolerant = !config.names_cpus && verdicts.iter().any(Result::is_ok);
        let worst = obstacles().find(|obstacle| !obstacle.is_inherent());
        let Some(obstacle) = worst.or(obstacles().find(|_| !tolerant)) else {
            return Ok(verdicts);
        };
        self.refusal = obstacle.refusal();
        let reason = self.refusal.reason;
        let alike =
            |verdict: &Result<_, Obstacle>| verdict.is_err_and(|o| o.refusal().reason == reason);
        let cpus = config
            .cpus()
            .zip(&verdicts)
            .filter(|(_, verdict)| alike(verdict));
        self.refusal.cpus = cpus.map(|(cpu, _)| cpu).collect::<CpuSet>().0;
        Err(obstacle.error())
    }

    pub(crate) fn stop(&mut self) {
        self.audit();
        self.release();
    }

    fn release(&mut self) {
        match &mut self.target {
            Target::Cpus(cpus) => cpus.stop(),
            Target::Tasks(tasks) => tasks.stop(),
            Target::Frames(poller) => poller.stop(),
        }
    }

    /// Warns of counters that have stopped unasked. Returns whether more samples can come.
    pub(crate) fn audit(&mut self) -> bool {
        let mut alive = false;
        self.with_posts(|posts| {
            for Post { port, .. } in posts {
                for family in port.counters().map(|counter| counter.family()) {
                    alive |= family.alive;
                    if family.failed {
                        port.lane.warn(PMI_WARN_NO_COUNTER);
                    }
                }
            }
        });
        match &self.target {
            Target::Tasks(tasks) if !alive => {
                tasks.explain_end();
                false
            }
            _ => true,
        }
    }

    /// Begins a period at the new `rate` of event `index`.
    pub(crate) fn restart(&mut self, index: usize, rate: Rate) {
        self.with_posts(|posts| posts.iter().for_each(|post| post.port.restart(index, rate)));
    }

    fn with_posts(&mut self, work: impl FnOnce(&mut [Post])) {
        match &mut self.target {
            Target::Cpus(cpus) => cpus.with_posts(work),
            Target::Tasks(tasks) => work(&mut tasks.posts),
            Target::Frames(_) => {}
        }
    }
}
