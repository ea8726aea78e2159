// SPDX-License-Identifier: MIT OR Apache-2.0

//! Learns what processes do: from perf's log as it happens, and from /proc for what came before.

pub(crate) mod entry;
mod family;
pub(crate) mod perf_log;
pub(crate) mod procfs;
