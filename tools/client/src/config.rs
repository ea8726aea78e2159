// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says what a stream samples.

use crate::abi::{self, pmi_config, pmi_event};
use crate::{cpus, Error, Result};

/// A request for a stream. Whatever is left at its default takes the device's default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Sampled events, then those with `PMI_EVENT_COMPANION`.
    pub events: Vec<pmi_event>,
    /// Processes, with their threads and future children. Empty: every task.
    pub pids: Vec<u32>,
    /// Empty: every CPU that can sample.
    pub cpus: Vec<u32>,
    /// Keep only this cgroup v2 id and its descendants.
    pub cgroup: Option<u64>,
    /// Count from the target's next exec.
    pub on_exec: bool,
    /// Each event's period is a rate in hertz.
    pub frequency: bool,
    /// Vary each period by up to a quarter.
    pub jitter: bool,
    /// Walk frame pointers.
    pub stacks: bool,
    /// With `stacks`: add the link registers and why each stack ends, and allow deeper ones.
    pub chains: bool,
    /// With `chains`: copy the user's registers and stack, and do not walk it.
    pub user_stacks: bool,
    /// Say what a guest was running, and with `chains` walk its stack.
    pub guests: bool,
    /// Tell a guest from the host's code that enters and leaves it, with a counter that is spare.
    pub split_guests: bool,
    /// The most frames in a stack.
    pub stack_depth: Option<u32>,
    /// The length of a window, in the first event's events.
    pub window: Option<u32>,
    /// The share of a CPU that sampling may take, in percent.
    pub max_overhead: Option<u32>,
    /// Bytes a CPU: a power of two, at least a page.
    pub ring_size: Option<u32>,
    /// The fill at which a reader wakes.
    pub wake_size: Option<u32>,
    /// Wake a reader only at that fill and at a stop, and not also after 100 ms.
    pub patient: bool,
    /// Poll PC-sample registers, and take no overflows. The first event's period is in hertz.
    pub pcsr: bool,
}

impl Config {
    /// Samples the PMUv3 event `code` once in `period` events, everywhere.
    pub fn sampling(code: u32, period: u64) -> Self {
        Self {
            events: vec![pmi_event {
                code,
                flags: 0,
                period,
            }],
            ..Self::default()
        }
    }

    pub(crate) fn to_raw(&self) -> Result<pmi_config> {
        let limit = |what, asked: usize, limit: u32| match u32::try_from(asked) {
            Ok(asked) if asked <= limit => Ok(asked),
            _ => Err(Error::TooMany { what, asked, limit }),
        };
        let flag = |wanted, flag| if wanted { flag } else { 0 };
        let mut raw = pmi_config {
            size: size_of::<pmi_config>() as u32,
            flags: flag(self.on_exec, abi::PMI_CONFIG_ON_EXEC)
                | flag(self.frequency, abi::PMI_CONFIG_FREQUENCY)
                | flag(self.jitter, abi::PMI_CONFIG_JITTER)
                | flag(self.stacks, abi::PMI_CONFIG_STACKS)
                | flag(self.chains, abi::PMI_CONFIG_CHAINS)
                | flag(self.user_stacks, abi::PMI_CONFIG_USER_STACKS)
                | flag(self.guests, abi::PMI_CONFIG_GUESTS)
                | flag(self.patient, abi::PMI_CONFIG_PATIENT)
                | flag(self.split_guests, abi::PMI_CONFIG_SPLIT_GUESTS),
            source: if self.pcsr {
                abi::PMI_SOURCE_PCSR
            } else {
                abi::PMI_SOURCE_OVERFLOW
            },
            nr_events: limit("events", self.events.len(), abi::PMI_MAX_EVENTS)?,
            nr_pids: limit("processes", self.pids.len(), abi::PMI_MAX_PIDS)?,
            ring_size: self.ring_size.unwrap_or(0),
            wake_size: self.wake_size.unwrap_or(0),
            max_overhead: self.max_overhead.unwrap_or(0),
            stack_depth: self.stack_depth.unwrap_or(0),
            window: self.window.unwrap_or(0),
            cgroup: self.cgroup.unwrap_or(0),
            ..pmi_config::default()
        };
        raw.events[..self.events.len()].copy_from_slice(&self.events);
        raw.pids[..self.pids.len()].copy_from_slice(&self.pids);
        for &cpu in &self.cpus {
            limit("CPUs", cpu as usize + 1, abi::PMI_MAX_CPUS)?;
            raw.cpus[cpu as usize / 64] |= 1 << (cpu % 64);
        }
        Ok(raw)
    }
}

impl From<&pmi_config> for Config {
    fn from(raw: &pmi_config) -> Self {
        let given = |value| (value != 0).then_some(value);
        Self {
            events: raw
                .events
                .iter()
                .take(raw.nr_events as usize)
                .copied()
                .collect(),
            pids: raw
                .pids
                .iter()
                .take(raw.nr_pids as usize)
                .copied()
                .collect(),
            cpus: cpus::from_bitmap(&raw.cpus),
            cgroup: (raw.cgroup != 0).then_some(raw.cgroup),
            on_exec: raw.flags & abi::PMI_CONFIG_ON_EXEC != 0,
            frequency: raw.flags & abi::PMI_CONFIG_FREQUENCY != 0,
            jitter: raw.flags & abi::PMI_CONFIG_JITTER != 0,
            stacks: raw.flags & abi::PMI_CONFIG_STACKS != 0,
            chains: raw.flags & abi::PMI_CONFIG_CHAINS != 0,
            user_stacks: raw.flags & abi::PMI_CONFIG_USER_STACKS != 0,
            guests: raw.flags & abi::PMI_CONFIG_GUESTS != 0,
            split_guests: raw.flags & abi::PMI_CONFIG_SPLIT_GUESTS != 0,
            patient: raw.flags & abi::PMI_CONFIG_PATIENT != 0,
            stack_depth: given(raw.stack_depth),
            window: given(raw.window),
            max_overhead: given(raw.max_overhead),
            ring_size: given(raw.ring_size),
            wake_size: given(raw.wake_size),
            pcsr: raw.source == abi::PMI_SOURCE_PCSR,
        }
    }
}
