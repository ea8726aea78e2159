// SPDX-License-Identifier: GPL-2.0

//! A configured stream: its buffers, and its life from start to stop.

pub(crate) mod buffer;
pub(crate) mod config;
pub(crate) mod emit;
pub(crate) mod mode;
pub(crate) mod plan;
pub(crate) mod quota;
pub(crate) mod rate;
pub(crate) mod source;

use crate::{
    abi::*,
    atomic::{AtomicU32, Ordering},
    sys::ticker::{Tick, Ticker},
};
use buffer::CpuBuffer;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use plan::Plan;
use quota::Claim;
use source::{Audit, Refused, Source};

/// With the timer's slack, a reader still wakes within the promised 100 ms.
const TICK_MS: u32 = 40;
/// For a patient reader, while the audits find nothing to do.
const SLOWEST_TICK_MS: u32 = 640;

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

struct Control {
    source: KBox<dyn Source>,
    /// Why the last start failed.
    refusal: pmi_refusal,
    tick_ms: u32,
}

#[pin_data]
pub(crate) struct Stream {
    /// Serialises starting, stopping and changes of period.
    #[pin]
    control: Mutex<Control>,
    /// Written under `control`. Whoever sees a stop also sees every record.
    phase: AtomicU32,
    pub(crate) plan: Arc<Plan>,
    pub(crate) buffers: KVec<Arc<CpuBuffer>>,
    // Last, so that they are given back after the memory that they stand for.
    claims: [Claim; 2],
}

impl Stream {
    pub(crate) fn new(
        plan: Arc<Plan>,
        buffers: KVec<Arc<CpuBuffer>>,
        source: KBox<dyn Source>,
        claims: [Claim; 2],
    ) -> Result<Ticker<Self>> {
        let refusal = pmi_refusal::default();
        Ticker::new(try_pin_init!(Self {
            control <- new_mutex!(Control { source, refusal, tick_ms: TICK_MS }),
            phase: AtomicU32::new(PMI_STATE_CONFIGURED),
            plan,
            buffers,
            claims,
        }))
    }

    pub(crate) fn phase(&self) -> Phase {
        Phase(self.phase.load(Ordering::Acquire))
    }

    fn is_running(&self) -> bool {
        self.phase().state() == PMI_STATE_RUNNING
    }

    fn is_patient(&self) -> bool {
        self.plan.config.has(PMI_CONFIG_PATIENT)
    }

    fn enter(&self, state: u32, _: &mut Control) {
        self.phase
            .store(self.phase().then(state).0, Ordering::Release);
    }

    /// Starting a running stream changes nothing.
    pub(crate) fn start(this: &Ticker<Self>) -> Result {
        let control = &mut *this.control.lock();
        if this.is_running() {
            return Ok(());
        }
        if let Err(Refused { error, details }) = control.source.start() {
            control.refusal = details;
            return Err(error);
        }
        control.refusal = pmi_refusal::default();
        this.enter(PMI_STATE_RUNNING, control);
        control.tick_ms = TICK_MS;
        this.wind(TICK_MS);
        if !this.is_patient() {
            this.set_alarm(TICK_MS);
        }
        Ok(())
    }

    pub(crate) fn stop(&self) {
        self.stop_locked(&mut self.control.lock());
    }

    fn stop_locked(&self, control: &mut Control) {
        if self.is_running() {
            control.source.stop();
        }
        if self.phase().state() != PMI_STATE_STOPPED {
            self.enter(PMI_STATE_STOPPED, control);
            self.plan.opener.bell.ring();
        }
    }

    pub(crate) fn set_period(&self, request: &pmi_period) -> Result {
        let (mut control, index) = (self.control.lock(), request.event as usize);
        let rate = self.plan.set_period(index, request.period)?;
        control.source.set_rate(index, rate);
        Ok(())
    }

    pub(crate) fn refusal(&self) -> pmi_refusal {
        self.control.lock().refusal
    }

    pub(crate) fn buffer(&self, cpu: u32) -> Result<&CpuBuffer> {
        let buffer = self.buffers.iter().find(|buffer| buffer.cpu == cpu);
        buffer.map(|buffer| &**buffer).ok_or(EINVAL)
    }

    /// The accounts of one CPU, or of `PMI_ALL_CPUS`.
    pub(crate) fn stats(&self, cpu: u32) -> Result<pmi_stats> {
        // A start in another thread may let counters run, or fail, before the state says so.
        let _settled = self.control.lock();
        let mut stats = pmi_stats {
            size: size_of::<pmi_stats>() as u32,
            cpu,
            state: self.phase().state(),
            ..Default::default()
        };
        match cpu {
            PMI_ALL_CPUS => self.buffers.iter().for_each(|one| one.add_to(&mut stats)),
            cpu => self.buffer(cpu)?.add_to(&mut stats),
        }
        Ok(stats)
    }

    /// Whether a sleeping reader should wake.
    pub(crate) fn wants_reader(&self) -> bool {
        self.phase().state() == PMI_STATE_STOPPED
            || self.buffers.iter().any(|buffer| buffer.wants_reader())
    }

    fn wake_if_due(&self) {
        if self.wants_reader() {
            self.plan.opener.bell.ring();
        }
    }
}

impl Tick for Stream {
    fn alarm(&self) -> Option<u32> {
        self.buffers.iter().for_each(|buffer| buffer.mark_overdue());
        self.wake_if_due();
        self.is_running().then_some(TICK_MS)
    }

    fn tick(&self) -> Option<u32> {
        self.wake_if_due();
        let Some(mut control) = self.control.try_lock() else {
            return Some(TICK_MS);
        };
        match self.is_running().then(|| control.source.audit())? {
            Audit::Over => self.stop_locked(&mut control),
            Audit::Settled if self.is_patient() => {
                control.tick_ms = SLOWEST_TICK_MS.min(2 * control.tick_ms)
            }
            _ => control.tick_ms = TICK_MS,
        }
        self.is_running().then_some(control.tick_ms)
    }
}
