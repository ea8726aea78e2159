// SPDX-License-Identifier: GPL-2.0

//! Samples the PC and VMID from the PMU's overflow interrupt.

use kernel::prelude::*;

module! {
    type: PmiSamples,
    name: "pmi_samples",
    description: "PC and VMID samples from the PMU overflow interrupt",
    license: "GPL",
}

struct PmiSamples;

impl kernel::Module for PmiSamples {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
