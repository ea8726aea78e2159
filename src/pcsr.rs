// SPDX-License-Identifier: GPL-2.0

//! PC sampling: one CPU polls the other cores' memory-mapped registers, and interrupts none.

mod cores;
mod parameter;
mod poller;
mod registers;

use crate::{
    stream::{buffer::CpuBuffer, plan::Plan, quota::Quota, source::Source},
    sys::errno,
};
use cores::Cores;
use kernel::{prelude::*, sync::Arc};
use poller::Poller;

/// What all polling streams share.
pub(crate) struct Pcsr {
    cores: Arc<Cores>,
    /// Two pollers would spoil each other's latched registers, so this admits one.
    pollers: Quota,
}

impl Pcsr {
    /// `given` is the `pcsr=` parameter.
    pub(crate) fn new(given: &[u8]) -> Result<Self> {
        Ok(Self {
            cores: Arc::new(Cores::new(given)?, GFP_KERNEL)?,
            pollers: Quota::new(1)?,
        })
    }

    pub(crate) fn has_frames(&self) -> bool {
        !self.cores.is_empty()
    }

    pub(crate) fn source(
        &self,
        plan: &Arc<Plan>,
        buffers: &[Arc<CpuBuffer>],
    ) -> Result<KBox<dyn Source>> {
        if !self.has_frames() {
            return Err(errno::not_supported());
        }
        let poller = Poller::new(self.cores.clone(), self.pollers.clone(), plan, buffers)?;
        Ok(KBox::new(poller, GFP_KERNEL)?)
    }
}
