// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which rows of a report are shown, and what they mean.

use pmi_analysis::report::{Key, Report};
use pmi_analysis::Profile;

/// What the rows of a report mean.
pub struct View<'a> {
    pub profile: &'a Profile,
    pub keys: &'a [Key],
    /// Whether rows have the weight of all that they call.
    pub totals: bool,
    /// Whether they list their callers and callees.
    pub calls: bool,
}

/// How much of a ranking to print.
#[derive(clap::Args)]
pub struct Cut {
    /// Print only the first N rows
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Leave out what is below this percentage
    #[arg(long, alias = "percent-limit", value_name = "PERCENT", value_parser = percentage)]
    pub min_percent: Option<f64>,
}

impl Cut {
    pub fn is_given(&self) -> bool {
        self.limit.is_some() || self.min_percent.is_some()
    }

    pub fn apply<T>(&self, rows: &mut Vec<T>, percent: impl Fn(&T) -> f64) {
        rows.retain(|row| percent(row) >= self.min_percent.unwrap_or(0.0));
        rows.truncate(self.limit.unwrap_or(usize::MAX));
    }

    pub fn apply_to(&self, report: &mut Report) {
        let mut rows = std::mem::take(&mut report.rows);
        self.apply(&mut rows, |row| report.percent(row.weight.max(row.total)));
        report.rows = rows;
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|n| (0.0..=100.0).contains(n))
        .ok_or("give a number from 0 to 100")
}

/// `keys` without repeats, which would be the same JSON field twice.
pub fn distinct(keys: &[Key]) -> Vec<Key> {
    let first = |&(index, key): &(usize, &Key)| !keys[..index].contains(key);
    keys.iter()
        .enumerate()
        .filter(first)
        .map(|(_, &key)| key)
        .collect()
}
