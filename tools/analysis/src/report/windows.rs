// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ratios of events for one function, from the windows that lay inside it.

use pmi_counting::metrics::{self, Derived};
use pmi_events::{Catalog, Spec};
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

/// One of the metrics of `pmi stat`.
#[derive(Debug)]
pub struct Metric(Derived);

impl Metric {
    /// Those that the windows of `event` give.
    pub fn available(about: &About, event: usize) -> Vec<Self> {
        if !about.has_windows || event != 0 {
            return Vec::new();
        }
        let catalog = Catalog::default();
        let spec = |event: &Event| {
            let mut spec = catalog.parse_one(&format!("r{:x}", event.code)).ok()?;
            (spec.exclude_user, spec.exclude_kernel) = (event.exclude_user, event.exclude_kernel);
            (spec.exclude_host, spec.exclude_guest) = (event.exclude_host, event.exclude_guest);
            Some(spec)
        };
        let specs: Option<Vec<Spec>> = about.window_events().map(spec).collect();
        let derived = metrics::derive(&specs.unwrap_or_default(), |_| true);
        derived.into_iter().map(Self).collect()
    }

    /// Such as `cpi` or `l1d_miss_ratio`.
    pub fn name(&self) -> &'static str {
        self.0.metric.name
    }

    /// Its value, unless the windows have too little to give one.
    pub fn of(&self, windows: &Windows) -> Option<f64> {
        let count = |index: usize| windows.counts.get(index).copied();
        let (above, below) = self.0.pair;
        metrics::quotient(count(above), count(below)).map(|value| self.0.metric.value(value))
    }
}

impl About {
    /// The events of [`Windows::counts`].
    pub fn window_events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().take(1).chain(&self.companions)
    }
}
