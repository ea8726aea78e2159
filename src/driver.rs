// SPDX-License-Identifier: GPL-2.0

//! What all streams share: the hardware, the default request, and the limits on their total.

use crate::{
    abi::*,
    overflow::Overflows,
    parameters,
    pcsr::Pcsr,
    stream::{
        buffer::CpuBuffer,
        config::Config,
        plan::{Opener, Plan},
        quota::Quota,
        Stream,
    },
    sys::{self, cpu, memory, ticker::Ticker},
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

/// All rings together may take one part in this many of the machine's memory.
const RAM_PARTS: usize = 4;

/// Checks a request against this machine.
pub(crate) fn validate(request: &pmi_config) -> Result<Config> {
    Config::new(*request, PAGE_SIZE as u32, cpu::present().collect()).map_err(|_| EINVAL)
}

pub(crate) struct Driver {
    pub(crate) overflows: Overflows,
    pub(crate) pcsr: Pcsr,
    /// For a stream that is read without being configured.
    pub(crate) default_request: pmi_config,
    pub(crate) streams: Quota,
    ring_bytes: Quota,
}

impl Driver {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let given = sys::parameters::given();
        let method = parameters::delivery(given.delivery).map_err(|_| {
            pr_err!("delivery= must be auto, shared, chained, entry or perf\n");
            EINVAL
        })?;
        let default_request =
            parameters::default_request(given.event, given.period).map_err(|_| {
                pr_err!("event= must be cycles, instructions or a number, then any of :ukGH\n");
                EINVAL
            })?;
        validate(&default_request).inspect_err(|_| {
            pr_err!(
                "event= must be at most 0xffff, and period= from 1 to {}\n",
                PMI_MAX_PERIOD
            )
        })?;

        let driver = Self {
            pcsr: Pcsr::new(given.pcsr)?,
            overflows: Overflows::new(method)?,
            default_request,
            streams: Quota::new(PMI_MAX_STREAMS as usize)?,
            ring_bytes: Quota::new(memory::ram_size() / RAM_PARTS)?,
        };
        pr_info!("delivery {}\n", driver.overflows.method().name());
        Ok(Arc::new(driver, GFP_KERNEL)?)
    }

    /// Makes a stream and its rings. No counter is taken yet.
    pub(crate) fn stream(&self, config: &Config, opener: Opener) -> Result<Ticker<Stream>> {
        let bytes = config.cpus().count() * (config.ring_size as usize + PAGE_SIZE);
        let claims = [
            self.streams.claim(1).ok_or(EMFILE)?,
            self.ring_bytes.claim(bytes).ok_or(ENOMEM)?,
        ];
        let plan = Plan::new(config, opener)?;
        let buffers = CpuBuffer::for_each_cpu(config)?;
        let source = match config.source {
            PMI_SOURCE_PCSR => self.pcsr.source(&plan, &buffers)?,
            _ => self.overflows.source(&plan, &buffers)?,
        };
        Stream::new(plan, buffers, source, claims)
    }
}
