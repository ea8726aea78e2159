// SPDX-License-Identifier: GPL-2.0

//! What the two kinds of target have in common.

use crate::stream::source::Audit;

/// Running counters. Dropping this releases them.
pub(crate) trait Target: Send {
    /// Warns of counters that have stopped unasked. Returns whether more samples can come.
    fn inspect(&mut self) -> bool;

    /// The regular check: [`Self::inspect`], and whether the rates are being met.
    fn audit(&mut self) -> Audit;

    /// Has the running periods of event `index` end within `period` more events.
    fn hasten(&self, index: usize, period: u32);
}
