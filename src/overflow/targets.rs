// SPDX-License-Identifier: GPL-2.0

//! What a stream's counters are attached to.

pub(super) mod cpus;
mod group;
mod target;
pub(super) mod tasks;

pub(super) use target::Target;
