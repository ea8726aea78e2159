// SPDX-License-Identifier: GPL-2.0

//! One CPU's part of a stream: the ring and the accounts, which its source and its readers share.

use super::config::{Config, MAX_EVENTS};
use crate::{
    abi::pmi_stats,
    atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    ring::{self, Storage},
    sys::memory::RingMemory,
};
use kernel::{prelude::*, sync::Arc};

/// A count that has one writer, and so needs no atomic addition.
#[derive(Default)]
pub(crate) struct Tally(AtomicU64);

impl Tally {
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Returns the new count.
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) -> u64 {
        let value = self.get().wrapping_add(amount);
        self.0.store(value, Relaxed);
        value
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    pub(crate) overflows: Tally,
    /// For each event.
    pub(crate) samples: [Tally; MAX_EVENTS],
    pub(crate) lost: Tally,
    pub(crate) filtered: Tally,
    pub(crate) throttled: Tally,
    /// Overflows that arm-pmu's handler got to before ours.
    pub(crate) relayed: Tally,
}

pub(crate) struct CpuBuffer {
    pub(crate) cpu: u32,
    pub(crate) memory: Arc<RingMemory>,
    pub(crate) accounts: Accounts,
    /// Whether a handler of ours is on this CPU's line, and serves what is not relayed.
    pub(crate) has_handler: AtomicBool,
    warnings: AtomicU32,
    /// The head at the last tick. What lies before it has waited long enough.
    overdue: AtomicU64,
    wake_size: u64,
}

impl CpuBuffer {
    pub(crate) fn new(cpu: u32, config: &Config) -> Result<Arc<Self>> {
        let buffer = Self {
            cpu,
            memory: Arc::new(RingMemory::new(config.ring_size as usize)?, GFP_KERNEL)?,
            accounts: Accounts::default(),
            has_handler: AtomicBool::new(false),
            warnings: AtomicU32::new(0),
            overdue: AtomicU64::new(0),
            wake_size: config.wake_size.into(),
        };
        Ok(Arc::new(buffer, GFP_KERNEL)?)
    }

    /// A buffer for each of the stream's CPUs, in their order.
    pub(crate) fn for_each_cpu(config: &Config) -> Result<KVec<Arc<Self>>> {
        let mut buffers = KVec::new();
        for cpu in config.cpus() {
            buffers.push(Self::new(cpu, config)?, GFP_KERNEL)?;
        }
        Ok(buffers)
    }

    pub(crate) fn warn(&self, warning: u32) {
        self.warnings.fetch_or(warning, Relaxed);
    }

    /// Makes whatever the ring holds now worth waking a reader for.
    pub(crate) fn mark_overdue(&self) {
        self.overdue
            .store(self.memory.head().load(Relaxed), Relaxed);
    }

    pub(crate) fn wants_reader(&self) -> bool {
        let fill = ring::fill(&*self.memory);
        let overdue = self
            .overdue
            .load(Relaxed)
            .wrapping_sub(self.memory.tail().load(Relaxed));
        fill >= self.wake_size || (1..=fill).contains(&overdue)
    }

    pub(crate) fn add_to(&self, stats: &mut pmi_stats) {
        let add = |sum: &mut u64, count: u64| *sum = sum.wrapping_add(count);
        let accounts = &self.accounts;
        let (relayed, overflows) = (accounts.relayed.get(), accounts.overflows.get());
        add(&mut stats.overflows, overflows);
        if self.has_handler.load(Relaxed) {
            add(&mut stats.direct, overflows.saturating_sub(relayed));
        }
        for samples in &accounts.samples {
            add(&mut stats.samples, samples.get());
        }
        add(&mut stats.lost, accounts.lost.get());
        add(&mut stats.filtered, accounts.filtered.get());
        add(&mut stats.throttled, accounts.throttled.get());
        stats.warnings |= self.warnings.load(Relaxed);
    }
}
