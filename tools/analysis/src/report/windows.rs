// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ratios of events for one function, from the windows that lay inside it.

use pmi_recording::Event;

use crate::profile::About;

/// What was counted in some windows.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Windows {
    /// How many there were.
    pub count: u64,
    /// The sampled event, and then each companion. Empty without windows.
    pub counts: Vec<u64>,
}

impl Windows {
    pub(super) fn add(&mut self, windows: u64, counts: &[u64]) {
        self.count += windows;
        self.counts.resize(counts.len(), 0);
        for (sum, &count) in self.counts.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }
}

/// A ratio of two counts. None is defined until the counting crate has the formulas.
#[derive(Debug)]
pub enum Metric {}

impl Metric {
    /// Those that the windows of an event give.
    pub fn available(_: &About, _: usize) -> Vec<Self> {
        Vec::new()
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        match *self {}
    }

    /// Its value.
    pub fn of(&self, _: &Windows) -> Option<f64> {
        match *self {}
    }
}

impl About {
    /// The events of [`Windows::counts`].
    pub fn window_events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().take(1).chain(&self.companions)
    }
}
