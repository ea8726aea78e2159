// SPDX-License-Identifier: GPL-2.0

//! A limit on what all streams together may have.

use crate::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

#[derive(Clone)]
pub(crate) struct Quota {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// A part of a quota, until this is dropped.
pub(crate) struct Claim(Arc<AtomicUsize>, usize);

impl Quota {
    pub(crate) fn new(limit: usize) -> Result<Self> {
        let used = Arc::new(AtomicUsize::new(0), GFP_KERNEL)?;
        Ok(Self { used, limit })
    }

    pub(crate) fn claim(&self, amount: usize) -> Option<Claim> {
        let add = |used: usize| used.checked_add(amount).filter(|&sum| sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Claim(self.used.clone(), amount))
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
