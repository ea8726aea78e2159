// SPDX-License-Identifier: GPL-2.0

//! The Arm architecture's registers. Only `sysreg` executes anything that a host could not.

pub(crate) mod frames;
pub(crate) mod pmu;
pub(crate) mod pstate;
pub(crate) mod sysreg;
