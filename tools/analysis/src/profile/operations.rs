// SPDX-License-Identifier: MIT OR Apache-2.0

//! What became of the operations that SPE sampled.

use pmi_client::{Operation, OperationKind};

/// Numbers of sampled operations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Operations {
    /// Loads.
    pub loads: u64,
    /// Stores.
    pub stores: u64,
    /// Branches.
    pub branches: u64,
    /// Those that refilled the first data cache.
    pub l1_misses: u64,
    /// Those that missed the last cache.
    pub llc_misses: u64,
    /// Those that walked the page tables.
    pub tlb_misses: u64,
    /// Branches that were mispredicted.
    pub mispredictions: u64,
    /// Those that have a latency, and its sum.
    timed: u64,
    cycles: u64,
}

impl Operations {
    /// The mean latency in cycles, if any has one.
    pub fn latency(&self) -> Option<f64> {
        (self.timed > 0).then(|| self.cycles as f64 / self.timed as f64)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.branches += other.branches;
        self.l1_misses += other.l1_misses;
        self.llc_misses += other.llc_misses;
        self.tlb_misses += other.tlb_misses;
        self.mispredictions += other.mispredictions;
        self.timed += other.timed;
        self.cycles += other.cycles;
    }
}

impl From<&Operation> for Operations {
    fn from(operation: &Operation) -> Self {
        let is = |kind| u64::from(operation.kind == kind);
        Self {
            loads: is(OperationKind::Load),
            stores: is(OperationKind::Store),
            branches: is(OperationKind::Branch),
            l1_misses: operation.missed_l1().into(),
            llc_misses: operation.missed_llc().into(),
            tlb_misses: operation.missed_tlb().into(),
            mispredictions: operation.was_mispredicted().into(),
            timed: operation.latency.is_some().into(),
            cycles: operation.latency.unwrap_or(0).into(),
        }
    }
}
