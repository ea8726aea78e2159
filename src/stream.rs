// SPDX-License-Identifier: GPL-2.0

//! A configured stream: its rings, and its life from start to stop.

use crate::{
    abi::*,
    atomic::{AtomicU32, Ordering},
    config::Config,
    driver::{Driver, Share},
    lane::Lane,
    plan::{Opener, Plan},
    source::Source,
    sys::ticker::{Tick, Ticker},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A state, and how many changes led to it, so that each stop can be told from the last.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Phase(u32);

impl Phase {
    pub(crate) fn state(self) -> u32 {
        self.0 & 0xff
    }

    fn then(self, state: u32) -> Self {
        Self((self.0 | 0xff).wrapping_add(1) | state)
    }
}

#[pin_data]
pub(crate) struct Stream {
    /// Serialises starting, stopping and changes of period.
    #[pin]
    source: Mutex<Source>,
    /// Written under `source`. Whoever sees a stop also sees every record.
    phase: AtomicU32,
    pub(crate) plan: Arc<Plan>,
    pub(crate) lanes: KVec<Arc<Lane>>,
    // Last, so that they are given back after the memory that they stand for.
    shares: [Share; 2],
}

impl Stream {
    /// Allocates the rings. No counter is taken yet.
    pub(crate) fn new(
        driver: &Driver,
        config: &Config,
        opener: Arc<Opener>,
    ) -> Result<Ticker<Self>> {
        let shares = driver.admit(config)?;
        let plan = Plan::new(config, opener)?;
        let mut lanes = KVec::new();
        for cpu in config.cpus() {
            lanes.push(Lane::new(cpu, config)?, GFP_KERNEL)?;
        }
        let source = Source::new(driver, &plan, &lanes)?;
        Ticker::new(try_pin_init!(Self {
            source <- new_mutex!(source),
            phase: AtomicU32::new(PMI_STATE_CONFIGURED),
            plan,
            lanes,
            shares,
        }))
    }

    pub(crate) fn phase(&self) -> Phase {
        Phase(self.phase.load(Ordering::Acquire))
    }

    fn is_running(&self) -> bool {
        self.phase().state() == PMI_STATE_RUNNING
    }

    fn enter(&self, state: u32, _: &mut Source) {
        self.phase
            .store(self.phase().then(state).0, Ordering::Release);
    }

    /// Starting a running stream changes nothing.
    pub(crate) fn start(this: &Ticker<Self>) -> Result {
        let source = &mut *this.source.lock();
        if !this.is_running() {
            source.start()?;
            this.enter(PMI_STATE_RUNNING, source);
            this.wind();
        }
        Ok(())
    }

    pub(crate) fn stop(&self) {
        self.stop_locked(&mut self.source.lock());
    }

    fn stop_locked(&self, source: &mut Source) {
        if self.is_running() {
            source.stop();
        }
        if self.phase().state() != PMI_STATE_STOPPED {
            self.enter(PMI_STATE_STOPPED, source);
            self.plan.opener.bell.ring();
        }
    }

    pub(crate) fn set_period(&self, request: &pmi_period) -> Result {
        let (mut source, index) = (self.source.lock(), request.event as usize);
        let rate = self.plan.set_period(index, request.period)?;
        source.restart(index, rate);
        Ok(())
    }

    pub(crate) fn refusal(&self) -> pmi_refusal {
        self.source.lock().refusal
    }

    pub(crate) fn lane(&self, cpu: u32) -> Result<&Lane> {
        let lane = self.lanes.iter().find(|lane| lane.cpu == cpu);
        lane.map(|lane| &**lane).ok_or(EINVAL)
    }

    /// The accounts of one CPU, or of `PMI_ALL_CPUS`.
    pub(crate) fn stats(&self, cpu: u32) -> Result<pmi_stats> {
        // A start in another thread may let counters run, or fail, before the state says so.
        let _settled = self.source.lock();
        let mut stats = pmi_stats {
            size: size_of::<pmi_stats>() as u32,
            cpu,
            state: self.phase().state(),
            ..Default::default()
        };
        match cpu {
            PMI_ALL_CPUS => self.lanes.iter().for_each(|lane| lane.add_to(&mut stats)),
            cpu => self.lane(cpu)?.add_to(&mut stats),
        }
        Ok(stats)
    }

    /// Whether a sleeping reader should wake.
    pub(crate) fn wants_reader(&self) -> bool {
        self.phase().state() == PMI_STATE_STOPPED
            || self.lanes.iter().any(|lane| lane.wants_reader())
    }
}

impl Tick for Stream {
    /// With the timer's slack, a reader still wakes within the promised 100 ms.
    const MILLISECONDS: u32 = 40;

    fn tick(&self) -> bool {
        self.lanes.iter().for_each(|lane| lane.mark_overdue());
        if self.wants_reader() {
            self.plan.opener.bell.ring();
        }
        let Some(mut source) = self.source.try_lock() else {
            return true;
        };
        if self.is_running() && !source.audit() {
            self.stop_locked(&mut source);
        }
        self.is_running()
    }
}
