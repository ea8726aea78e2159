// SPDX-License-Identifier: MIT OR Apache-2.0

//! How to read a recording.

use super::times::Times;
use crate::symbols::Sources;

/// What [`Profile::open`](super::Profile::open) keeps, and where it looks for names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where to look for names.
    pub sources: Sources,
    /// Keep each sample's time, for the views that need it. That costs memory for each sample.
    pub timeline: bool,
    /// Keep the data addresses that SPE gives. That costs memory for each.
    pub data: bool,
    /// Leave out the samples at other times.
    pub times: Option<Times>,
}
