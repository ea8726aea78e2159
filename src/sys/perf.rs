// SPDX-License-Identifier: GPL-2.0

//! Kernel counters: perf's way to reserve a piece of the PMU.
//!
//! A [`Counter`] is the owner's handle, in process context. When it overflows, an entry point makes
//! a token, [`InHandler`] or [`Called`]. Borrowing the token is the only way to the [`Loaded`]
//! event, to what it interrupted, and to this CPU's part of the counter's [`PerCpu`] state.

mod bookmark;
mod counter;
mod event;
mod handler;
mod loaded;
mod per_cpu;

pub(super) use bookmark::Bookmark;
pub(crate) use counter::{check_privilege, find_pmu, Attached, Counter, Request, Scope, Where};
pub(crate) use event::{Callback, Progress, RawEvent, RawRegisters, RawSample};
pub(crate) use handler::{Called, InHandler, Overflowed};
pub(crate) use loaded::Loaded;
pub(crate) use per_cpu::PerCpu;
