// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a session asks of each producer of samples.

use std::os::fd::BorrowedFd;

use pmi_recording::{Metadata, Totals};

use crate::Result;

/// Whole records in the device's format, from one CPU, in one or two slices.
pub type Batch<'a> = [&'a [u8]; 2];

/// A producer of samples, such as the module or perf events.
pub trait Source {
    /// Adds its events, and how it samples them, to a recording's metadata. Its samples number
    /// their events from the first that it adds.
    fn describe(&mut self, metadata: &mut Metadata);

    /// Starts sampling, or arms it for a command's exec.
    fn start(&mut self) -> Result<()>;

    /// Stops sampling. What was taken can still be drained.
    fn stop(&mut self) -> Result<()>;

    /// These become ready when there is enough to drain, or when the source has ended.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;

    /// Whether it has stopped by itself, because its targets have exited.
    fn has_ended(&mut self) -> Result<bool>;

    /// Asks the next drain to give what is only begun, too. That comes once a second, and where a
    /// file ends.
    fn hold_nothing_back(&mut self) {}

    /// Calls `take` once with all that is waiting, and then frees it.
    fn drain(&mut self, take: &mut dyn FnMut(&[Batch]) -> Result<()>) -> Result<()>;

    /// Its accounts so far. They balance once it has been stopped and drained.
    fn totals(&self) -> Result<Totals>;
}
