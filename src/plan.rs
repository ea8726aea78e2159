// SPDX-License-Identifier: GPL-2.0

//! What the samplers of one stream have in common.

use crate::{
    atomic::{AtomicU64, Ordering::Relaxed},
    config::{Config, MAX_EVENTS},
    governor::Rate,
    sys::{bell::Bell, cgroup::Cgroup, kvm, task::Namespace},
};
use kernel::{prelude::*, sync::Arc};

/// What a file has from the moment that it is opened.
pub(crate) struct Opener {
    pub(crate) bell: Bell,
    /// Where pids are reported, unless that is the initial namespace.
    pub(crate) namespace: Option<Namespace>,
}

impl Opener {
    pub(crate) fn new(namespace: Option<Namespace>) -> Result<Arc<Self>> {
        let bell = Bell::new()?;
        Ok(Arc::new(Self { bell, namespace }, GFP_KERNEL)?)
    }
}

pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) opener: Arc<Opener>,
    /// Keep only samples from here.
    pub(crate) cgroup: Option<Cgroup>,
    /// Zero where the VMID is unknown.
    pub(crate) vmid_mask: u64,
    /// The latest request for each event, which samplers pick up as they review.
    periods: [AtomicU64; MAX_EVENTS],
}

impl Plan {
    pub(crate) fn new(config: &Config, opener: Arc<Opener>) -> Result<Arc<Self>> {
        let plan = Self {
            config: *config,
            opener,
            cgroup: (config.cgroup != 0)
                .then(|| Cgroup::find(config.cgroup))
                .transpose()?,
            vmid_mask: (1 << kvm::hypervisor().vmid_bits) - 1,
            periods: config.events.map(|event| AtomicU64::new(event.period)),
        };
        Ok(Arc::new(plan, GFP_KERNEL)?)
    }

    /// The rate of event `index`, if it is sampled.
    pub(crate) fn rate(&self, index: usize) -> Option<Rate> {
        self.config
            .rate(index, self.periods.get(index)?.load(Relaxed))
            .ok()
    }

    pub(crate) fn set_period(&self, index: usize, period: u64) -> Result<Rate> {
        let rate = self.config.rate(index, period)?;
        self.periods
            .get(index)
            .ok_or(EINVAL)?
            .store(period, Relaxed);
        Ok(rate)
    }
}
