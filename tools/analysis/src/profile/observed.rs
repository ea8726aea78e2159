// SPDX-License-Identifier: MIT OR Apache-2.0

//! One sample, whichever recorder took it.

use pmi_client::{Guest, Operation, StackEnd, Words};
use pmi_recording::{Sample, State};

use super::entry::Mode;

/// The fields are those of [`Sample`]. `W` iterates over 64-bit words.
pub(super) struct Observed<W> {
    pub event: u8,
    pub mode: Mode,
    pub state: State,
    pub cpu: u16,
    pub time: u64,
    pub pc: u64,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub period: u64,
    pub cgroup: Option<u32>,
    pub vmid: Option<u16>,
    pub skid: u16,
    pub is_throttled: bool,
    /// Why the stack stops short of its root, if it does.
    pub cut: Option<StackEnd>,
    /// How far a return address is past a byte of its call.
    pub call_size: u8,
    /// Where it opened, and its length.
    pub window: Option<(u64, u32)>,
    pub counts: W,
    pub kernel_stack: W,
    pub user_stack: W,
    pub kernel_link: Option<u64>,
    pub user_link: Option<u64>,
    pub guest: Option<Guest>,
    pub operation: Option<Operation>,
}

impl<W: Default> Observed<W> {
    /// A sample of which nothing else is known.
    pub fn bare(event: u8, mode: Mode, time: u64, pc: u64, period: u64) -> Self {
        Self {
            event,
            mode,
            state: State::Running,
            cpu: 0,
            time,
            pc,
            pid: None,
            tid: None,
            period,
            cgroup: None,
            vmid: None,
            skid: 0,
            is_throttled: false,
            cut: None,
            call_size: 4,
            window: None,
            counts: W::default(),
            kernel_stack: W::default(),
            user_stack: W::default(),
            kernel_link: None,
            user_link: None,
            guest: None,
            operation: None,
        }
    }
}

impl<'a> From<&Sample<'a>> for Observed<Words<'a>> {
    fn from(sample: &Sample<'a>) -> Self {
        Self {
            event: sample.event as u8,
            mode: sample.mode.into(),
            state: State::Running,
            cpu: sample.cpu as u16,
            time: sample.time,
            pc: sample.pc,
            pid: sample.pid,
            tid: sample.tid,
            period: sample.period.into(),
            cgroup: sample.cgroup,
            vmid: sample.vmid,
            skid: sample.skid,
            is_throttled: sample.throttled(),
            cut: (sample.stack_end.filter(|&end| end != StackEnd::Root))
                .or(sample.truncated().then_some(StackEnd::Depth)),
            call_size: if sample.aarch32() { 2 } else { 4 },
            window: sample.window.map(|window| (window.pc, window.length)),
            counts: sample.counts.clone(),
            kernel_stack: sample.kernel_stack.clone(),
            user_stack: sample.user_stack.clone(),
            kernel_link: sample.kernel_link,
            user_link: sample.user_link,
            guest: sample.guest(),
            operation: sample.operation(),
        }
    }
}
