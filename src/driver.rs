// SPDX-License-Identifier: GPL-2.0

//! What all streams share: the delivery, the default request, and the limits on their total.

use crate::{
    abi::*,
    atomic::{AtomicUsize, Ordering::Relaxed},
    config::{Config, Invalid},
    delivery::Delivery,
    frames::Frames,
    parameters,
    source::CpuPorts,
    sys::{self, cpu, hotplug::Hotplug, memory},
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

/// All rings together may take one part in this many of the machine's memory.
const RAM_PARTS: usize = 4;

impl From<Invalid> for Error {
    fn from(_: Invalid) -> Self {
        EINVAL
    }
}

/// Checks a request against this machine.
pub(crate) fn validate(request: &pmi_config) -> Result<Config> {
    Ok(Config::new(
        *request,
        PAGE_SIZE as u32,
        cpu::present().collect(),
    )?)
}

pub(crate) struct Driver {
    pub(crate) delivery: Delivery,
    pub(crate) hotplug: Arc<Hotplug<CpuPorts>>,
    /// For a stream that is read without being configured.
    pub(crate) default_request: pmi_config,
    pub(crate) frames: Frames,
    pub(crate) pollers: Quota,
    streams: Quota,
    ring_bytes: Quota,
}

impl Driver {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let given = sys::parameters();
        let method = parameters::delivery(given.delivery)
            .inspect_err(|_| pr_err!("delivery= must be auto, shared, chained or perf\n"))?;
        let default_request =
            parameters::default_request(given.event, given.period).inspect_err(|_| {
                pr_err!("event= must be cycles, instructions or a number, then any of :ukGH\n")
            })?;
        validate(&default_request).inspect_err(|_| {
            pr_err!(
                "event= must be at most 0xffff, and period= from 1 to {}\n",
                PMI_MAX_PERIOD
            )
        })?;

        let driver = Self {
            frames: Frames::new()?,
            pollers: Quota::new(1)?,
            hotplug: Hotplug::new()?,
            delivery: Delivery::install(method)?,
            default_request,
            streams: Quota::new(PMI_MAX_STREAMS as usize)?,
            ring_bytes: Quota::new(memory::ram_size() / RAM_PARTS)?,
        };
        pr_info!("delivery {}\n", driver.delivery.method().name());
        Ok(Arc::new(driver, GFP_KERNEL)?)
    }

    /// Admits one more stream, before any of its memory is allocated.
    pub(crate) fn admit(&self, config: &Config) -> Result<[Share; 2]> {
        let bytes = config.cpus().count() * (config.ring_size as usize + PAGE_SIZE);
        Ok([
            self.streams.take(1).ok_or(EMFILE)?,
            self.ring_bytes.take(bytes).ok_or(ENOMEM)?,
        ])
    }

    pub(crate) fn streams(&self) -> usize {
        self.streams.used.load(Relaxed)
    }
}

#[derive(Clone)]
pub(crate) struct Quota {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// A part of a quota, until this is dropped.
pub(crate) struct Share(Arc<AtomicUsize>, usize);

impl Quota {
    fn new(limit: usize) -> Result<Self> {
        let used = Arc::new(AtomicUsize::new(0), GFP_KERNEL)?;
        Ok(Self { used, limit })
    }

    pub(crate) fn take(&self, amount: usize) -> Option<Share> {
        let add = |used: usize| used.checked_add(amount).filter(|&sum| sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Share(self.used.clone(), amount))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
