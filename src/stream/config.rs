// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Validates what a stream is asked to do.

use super::rate::Rate;
use crate::abi::*;

pub(crate) const MAX_EVENTS: usize = PMI_MAX_EVENTS as usize;

const CONFIG_FLAGS: u32 = PMI_CONFIG_ON_EXEC
    | PMI_CONFIG_FREQUENCY
    | PMI_CONFIG_JITTER
    | PMI_CONFIG_STACKS
    | PMI_CONFIG_SPLIT_GUESTS
    | PMI_CONFIG_CHAINS
    | PMI_CONFIG_USER_STACKS
    | PMI_CONFIG_GUESTS
    | PMI_CONFIG_PATIENT;
pub(crate) const EXCLUDE_LEVELS: u32 = PMI_EVENT_EXCLUDE_USER | PMI_EVENT_EXCLUDE_KERNEL;
pub(crate) const EXCLUDE_WORLDS: u32 = PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_GUEST;

/// The bytes of the largest sample, apart from its return addresses and a copy of the stack.
const FIXED_BYTES: u32 = (size_of::<pmi_sample>()
    + size_of::<pmi_detail>()
    + (MAX_EVENTS - 1) * 8
    + size_of::<pmi_chain>()
    + size_of::<pmi_guest>()) as u32;
const COPY_BYTES: u32 = size_of::<pmi_user_stack>() as u32 + PMI_MAX_STACK_COPY;
const _: () = assert!(FIXED_BYTES + PMI_MAX_CHAIN_DEPTH * 8 + COPY_BYTES == PMI_MAX_EXTENDED_SIZE);
const _: () = assert!(3 * PMI_MAX_EXTENDED_SIZE <= PMI_MIN_COPYING_RING);

/// The request breaks a rule of the ABI.
#[derive(Debug, PartialEq)]
pub(crate) struct Invalid;

fn require(rule: bool) -> Result<(), Invalid> {
    rule.then_some(()).ok_or(Invalid)
}

fn or_default(value: &mut u32, default: u32) -> u32 {
    if *value == 0 {
        *value = default;
    }
    *value
}

/// A bit for each CPU, as the ABI has it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct CpuSet(pub(crate) [u64; PMI_MAX_CPUS as usize / 64]);

impl CpuSet {
    pub(crate) fn insert(&mut self, cpu: u32) {
        if let Some(word) = self.0.get_mut(cpu as usize / 64) {
            *word |= 1 << (cpu % 64);
        }
    }

    pub(crate) fn contains(&self, cpu: u32) -> bool {
        let word = self.0.get(cpu as usize / 64);
        word.is_some_and(|word| word >> (cpu % 64) & 1 != 0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = u32> {
        (0..PMI_MAX_CPUS).filter(move |&cpu| self.contains(cpu))
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut set = Self::default();
        cpus.into_iter().for_each(|cpu| set.insert(cpu));
        set
    }
}

/// A valid request, with its defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    wire: pmi_config,
    sampled: usize,
    /// Whether the user chose the CPUs, so that none may be left out.
    pub(crate) names_cpus: bool,
}

impl core::ops::Deref for Config {
    type Target = pmi_config;

    fn deref(&self) -> &pmi_config {
        &self.wire
    }
}

impl Config {
    pub(crate) fn new(wire: pmi_config, page_size: u32, present: CpuSet) -> Result<Self, Invalid> {
        let is_sampled = |event: &&pmi_event| event.flags & PMI_EVENT_COMPANION == 0;
        let events = wire.events.get(..wire.nr_events as usize).ok_or(Invalid)?;
        let mut config = Self {
            wire,
            sampled: events.iter().take_while(is_sampled).count(),
            names_cpus: CpuSet(wire.cpus) != CpuSet::default(),
        };
        config.wire.size = size_of::<pmi_config>() as u32;
        require(wire.flags & !CONFIG_FLAGS == 0)?;
        config.fill_source()?;
        config.check_events()?;
        config.fill_target(present)?;
        config.fill_sizes(page_size)?;
        Ok(config)
    }

    fn fill_source(&mut self) -> Result<(), Invalid> {
        if self.source == PMI_SOURCE_OVERFLOW {
            return Ok(());
        }
        // A poll sees a PC from outside, and nothing of the task or its counters.
        require(self.source == PMI_SOURCE_PCSR && self.nr_events == 1 && self.window == 0)?;
        require(self.nr_pids == 0 && self.cgroup == 0)?;
        require(!self.has(PMI_CONFIG_STACKS | PMI_CONFIG_GUESTS))?;
        self.wire.flags |= PMI_CONFIG_FREQUENCY;
        Ok(())
    }

    fn check_events(&self) -> Result<(), Invalid> {
        require(self.sampled > 0)?;
        // Companions and windows are measured between the samples of one event.
        require(self.sampled == 1 || (self.companions() == 0 && self.window == 0))?;
        require(self.window <= PMI_MAX_PERIOD)?;
        for (index, event) in self.events().iter().enumerate() {
            require(event.code <= 0xffff)?;
            require(event.flags & !(EXCLUDE_LEVELS | EXCLUDE_WORLDS | PMI_EVENT_COMPANION) == 0)?;
            require(!event.flags & EXCLUDE_LEVELS != 0 && !event.flags & EXCLUDE_WORLDS != 0)?;
            if index < self.sampled {
                self.rate(index, event.period)?;
            } else {
                require(event.flags & PMI_EVENT_COMPANION != 0 && event.period == 0)?;
            }
        }
        let mut unused = self.wire.events.iter().skip(self.events().len());
        require(unused.all(|event| *event == pmi_event::default()))
    }

    fn fill_target(&mut self, present: CpuSet) -> Result<(), Invalid> {
        let count = self.nr_pids as usize;
        let (pids, unused) = self.wire.pids.split_at_checked(count).ok_or(Invalid)?;
        require(pids.iter().all(|pid| (1..=i32::MAX as u32).contains(pid)))?;
        require(unused.iter().all(|&pid| pid == 0))?;
        require(count > 0 || !self.has(PMI_CONFIG_ON_EXEC))?;
        if !self.names_cpus {
            self.wire.cpus = present.0;
        }
        require(self.cpus().all(|cpu| present.contains(cpu)))
    }

    fn fill_sizes(&mut self, page_size: u32) -> Result<(), Invalid> {
        let (stacks, chains) = (self.has(PMI_CONFIG_STACKS), self.has(PMI_CONFIG_CHAINS));
        let copies = self.has(PMI_CONFIG_USER_STACKS);
        let wire = &mut self.wire;
        let ring = or_default(&mut wire.ring_size, PMI_DEFAULT_RING_SIZE);
        require(ring.is_power_of_two() && (page_size..=PMI_MAX_RING_SIZE).contains(&ring))?;
        require(or_default(&mut wire.wake_size, ring / 4) <= ring / 2)?;
        require(or_default(&mut wire.max_overhead, PMI_DEFAULT_OVERHEAD) <= 100)?;
        require(!copies || (chains && ring >= PMI_MIN_COPYING_RING))?;
        // A ring must hold three of the largest sample.
        let fitting = (ring / 3).saturating_sub(FIXED_BYTES) / 8;
        let (default, most) = match (stacks, chains) {
            (false, _) => return require(wire.stack_depth == 0 && !chains),
            (true, false) => (PMI_DEFAULT_STACK_DEPTH, PMI_MAX_STACK_DEPTH),
            (true, true) => (PMI_DEFAULT_CHAIN_DEPTH, PMI_MAX_CHAIN_DEPTH),
        };
        require(or_default(&mut wire.stack_depth, default.min(fitting)) <= most.min(fitting))
    }

    /// The words that any of the stream's samples fits in.
    pub(crate) fn sample_words(&self) -> usize {
        let copies = self.has(PMI_CONFIG_USER_STACKS);
        ((FIXED_BYTES + if copies { COPY_BYTES } else { 0 }) / 8 + self.stack_depth) as usize
    }

    pub(crate) fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The sampled events, then the companions.
    pub(crate) fn events(&self) -> &[pmi_event] {
        self.wire
            .events
            .get(..self.nr_events as usize)
            .unwrap_or(&[])
    }

    pub(crate) fn sampled(&self) -> usize {
        self.sampled
    }

    pub(crate) fn companions(&self) -> usize {
        self.events().len().saturating_sub(self.sampled)
    }

    pub(crate) fn pids(&self) -> &[u32] {
        self.wire.pids.get(..self.nr_pids as usize).unwrap_or(&[])
    }

    pub(crate) fn cpus(&self) -> impl Iterator<Item = u32> {
        CpuSet(self.wire.cpus).iter()
    }

    /// What `period` asks of sampled event `index`.
    pub(crate) fn rate(&self, index: usize, period: u64) -> Result<Rate, Invalid> {
        let (rate, limit) = if self.has(PMI_CONFIG_FREQUENCY) {
            (Rate::Hertz(period as u32), PMI_MAX_FREQUENCY)
        } else {
            (Rate::Period(period as u32), PMI_MAX_PERIOD)
        };
        require(index < self.sampled && (1..=limit.into()).contains(&period))?;
        Ok(rate)
    }
}
