// SPDX-License-Identifier: GPL-2.0

//! Sampling by counter overflow.
//!
//! To start, `source` has `probe` check each CPU, and then `targets` attaches `counters` to CPUs or
//! tasks. Each overflow comes through `delivery` to that CPU's `sampler`, which writes the record
//! and asks the `governor` for the next period.

mod counters;
mod delivery;
mod gauge;
mod governor;
mod probe;
mod sampler;
mod source;
mod targets;

use crate::{
    parameters::Method,
    stream::{buffer::CpuBuffer, plan::Plan, source::Source},
    sys::hotplug::Hotplug,
};
pub(crate) use delivery::entry::status as entry_status;
use delivery::Delivery;
use kernel::{prelude::*, sync::Arc};
use source::OverflowSource;
use targets::cpus::OnlineCpus;

/// What all overflow streams share.
pub(crate) struct Overflows {
    delivery: Delivery,
    hotplug: Arc<Hotplug<OnlineCpus>>,
}

impl Overflows {
    /// Installs `wanted`, or else the first delivery that works.
    pub(crate) fn new(wanted: Option<Method>) -> Result<Self> {
        Ok(Self {
            hotplug: Hotplug::new()?,
            delivery: Delivery::install(wanted)?,
        })
    }

    pub(crate) fn method(&self) -> Method {
        self.delivery.method()
    }

    pub(crate) fn source(
        &self,
        plan: &Arc<Plan>,
        buffers: &[Arc<CpuBuffer>],
    ) -> Result<KBox<dyn Source>> {
        let source = OverflowSource::new(plan, buffers, self.delivery.routes(), &self.hotplug)?;
        Ok(KBox::new(source, GFP_KERNEL)?)
    }
}
