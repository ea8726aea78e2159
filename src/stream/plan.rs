// SPDX-License-Identifier: GPL-2.0

//! What a stream was asked to do, in the form that its source reads while it runs.

use super::{
    config::{Config, MAX_EVENTS},
    rate::Rate,
};
use crate::{
    atomic::{AtomicU64, Ordering::Relaxed},
    sys::{bell::Bell, cgroup::Cgroup, kvm, task::Namespace},
};
use kernel::{prelude::*, sync::Arc};

/// What a file has from the moment that it is opened.
#[derive(Clone)]
pub(crate) struct Opener {
    pub(crate) bell: Arc<Bell>,
    /// The namespace in which pids are reported. `None` means the initial one.
    pub(crate) namespace: Option<Arc<Namespace>>,
}

pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) opener: Opener,
    /// Keep only samples from here.
    pub(crate) cgroup: Option<Cgroup>,
    /// Zero where the VMID is unknown.
    pub(crate) vmid_mask: u64,
    /// The latest period or rate that was asked for each event.
    periods: [AtomicU64; MAX_EVENTS],
}

impl Plan {
    pub(crate) fn new(config: &Config, opener: Opener) -> Result<Arc<Self>> {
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
        let rate = self.config.rate(index, period).map_err(|_| EINVAL)?;
        self.periods
            .get(index)
            .ok_or(EINVAL)?
            .store(period, Relaxed);
        Ok(rate)
    }
}
