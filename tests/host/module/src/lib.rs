// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's portable files under their own names, and in `checks`, their tests.

#![cfg(test)]
#![allow(dead_code)]

use std::sync::atomic;

#[path = "../../../../src/abi.rs"]
mod abi;
#[path = "../../../../src/clock.rs"]
mod clock;
#[path = "../../../../src/config.rs"]
mod config;
#[path = "../../../../src/sampler/exclusive.rs"]
mod exclusive;
#[path = "../../../../src/frame_list.rs"]
mod frame_list;
#[path = "../../../../src/governor.rs"]
mod governor;
#[path = "../../../../src/parameters.rs"]
mod parameters;
#[path = "../../../../src/record.rs"]
mod record;
#[path = "../../../../src/ring.rs"]
mod ring;

#[path = "../../../../src/arch"]
mod arch {
    pub(crate) mod amu;
    pub(crate) mod pc_sample;
    pub(crate) mod pmu;
    pub(crate) mod pstate;
}

mod checks {
    mod amu;
    mod clock;
    mod config;
    mod exclusive;
    mod governor;
    mod pc_sample;
    mod pmu;
    mod ring;
}
