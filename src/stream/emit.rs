// SPDX-License-Identifier: GPL-2.0

//! The one way from any source into a ring. It keeps the accounts, and wakes the reader.
//!
//! Each overflow or poll is counted once, and is then either filtered or emitted. All of this is
//! safe in an NMI.

use super::{
    buffer::{Accounts, CpuBuffer},
    config::MAX_EVENTS,
    plan::Plan,
};
use crate::{
    ring::{record::Sample, Appended, Writer},
    sys::{memory::RingMemory, time},
};
use kernel::sync::Arc;

/// The writing end of one CPU's buffer. Dropping it tells the reader of any last loss.
pub(crate) struct Emitter {
    ring: Writer<Arc<RingMemory>>,
    pub(crate) buffer: Arc<CpuBuffer>,
    pub(crate) plan: Arc<Plan>,
}

impl Emitter {
    /// A buffer has one emitter at a time.
    pub(crate) fn new(plan: &Arc<Plan>, buffer: &Arc<CpuBuffer>) -> Self {
        let wake_size = plan.config.wake_size.into();
        Self {
            ring: Writer::new(buffer.memory.clone(), buffer.cpu, wake_size),
            buffer: buffer.clone(),
            plan: plan.clone(),
        }
    }

    #[inline(always)]
    pub(crate) fn accounts(&self) -> &Accounts {
        &self.buffer.accounts
    }

    /// Counts an overflow, and returns its sequence number.
    #[inline(always)]
    pub(crate) fn count_overflow(&self) -> u32 {
        self.accounts().overflows.add(1) as u32
    }

    /// Accounts for an overflow that gives no sample.
    pub(crate) fn filter(&self) {
        self.accounts().filtered.add(1);
    }

    /// Writes a sample of event `index`, with any details that follow it, or counts it as lost.
    pub(crate) fn emit(&mut self, index: usize, record: &[u64], time: u64) {
        let appended = self.ring.append(record, time);
        match appended {
            Appended::Lost => self.accounts().lost.add(1),
            _ => self.accounts().samples[index % MAX_EVENTS].add(1),
        };
        if appended == Appended::Filling {
            self.plan.opener.bell.ring_soon();
        }
    }

    /// Counts an overflow and emits a sample without details, if the ring has nothing to decide.
    /// Otherwise it changes nothing. `sample` is given the sequence number.
    #[inline(always)]
    pub(crate) fn try_emit(&mut self, index: usize, sample: impl FnOnce(u32) -> Sample) -> bool {
        let accounts = &self.buffer.accounts;
        self.ring.try_append_with(
            #[inline(always)]
            || {
                accounts.samples[index % MAX_EVENTS].add(1);
                sample(accounts.overflows.add(1) as u32).words()
            },
        )
    }

    /// The sequence number that the next overflow will have.
    #[inline(always)]
    pub(crate) fn next_sequence(&self) -> u32 {
        self.accounts().overflows.get().wrapping_add(1) as u32
    }

    /// As [`Self::try_emit`], for a whole `record` that has [`Self::next_sequence`].
    #[inline(always)]
    pub(crate) fn try_emit_record(&mut self, index: usize, record: &[u64]) -> bool {
        let fits = self.ring.try_append(record);
        if fits {
            self.count_overflow();
            self.accounts().samples[index % MAX_EVENTS].add(1);
        }
        fits
    }

    /// Has [`Self::try_emit`] take at most `words` more, whatever the limit was before.
    pub(crate) fn limit_room(&mut self, words: u64) {
        self.ring.limit_room(words);
    }
}

impl Drop for Emitter {
    fn drop(&mut self) {
        self.ring.flush(time::monotonic_ns());
    }
}
