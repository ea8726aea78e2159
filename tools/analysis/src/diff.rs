// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sets two reports side by side.

use std::collections::BTreeMap;

use crate::report::{Report, Value};

/// A row's part in one recording.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Share {
    /// How many samples landed there.
    pub samples: u64,
    /// Their events.
    pub weight: u64,
    /// Of the recording's events.
    pub percent: f64,
}

/// A row of either report, or of both.
#[derive(Debug)]
#[non_exhaustive]
pub struct Change {
    /// One for each key.
    pub values: Vec<Value>,
    /// In the first recording.
    pub before: Share,
    /// In the second.
    pub after: Share,
}

impl Change {
    /// The change in its share, in percentage points.
    pub fn points(&self) -> f64 {
        self.after.percent - self.before.percent
    }

    /// The change in its events, in percent; `None` for a new row.
    pub fn growth(&self) -> Option<f64> {
        let (before, after) = (self.before.weight as f64, self.after.weight as f64);
        (self.before.weight > 0).then(|| 100.0 * (after - before) / before)
    }
}

/// Joins two reports with the same keys. The largest change of share comes first.
pub fn compare(before: &Report, after: &Report) -> Vec<Change> {
    let mut changes = BTreeMap::new();
    for (report, is_after) in [(before, false), (after, true)] {
        for row in &report.rows {
            // From one run to the next, a VM keeps nothing but its name.
            let values = row.values.iter().map(|value| match value {
                Value::Vm(_) => Value::Text(value.to_string().into()),
                other => other.clone(),
            });
            let values: Vec<Value> = values.collect();
            let change = changes.entry(values.clone()).or_insert(Change {
                values,
                before: Share::default(),
                after: Share::default(),
            });
            let share = match is_after {
                false => &mut change.before,
                true => &mut change.after,
            };
            share.samples += row.samples;
            share.weight += row.weight;
            share.percent = report.percent(share.weight);
        }
    }
    let mut changes: Vec<Change> = changes.into_values().collect();
    changes.sort_by(|a, b| b.points().abs().total_cmp(&a.points().abs()));
    changes
}
