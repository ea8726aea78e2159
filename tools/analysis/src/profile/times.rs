// SPDX-License-Identifier: MIT OR Apache-2.0

//! The parts of a recording's time to look at, as perf spells them.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{anyhow, Error};

const NANOSECONDS: u64 = 1_000_000_000;

/// `FROM,TO` in seconds on the samples' clock, where either may be left out; `A%-B%`; or `P%/N`
/// for the Nth slice of P percent. Several are joined by spaces, and percentages also by commas.
#[derive(Clone, Debug, PartialEq)]
pub struct Times(Spans);

#[derive(Clone, Debug, PartialEq)]
enum Spans {
    Clock(Vec<RangeInclusive<u64>>),
    Percent(Vec<(f64, f64)>),
}

impl Times {
    /// Whether [`Times::resolve`] needs the samples' times.
    pub fn is_relative(&self) -> bool {
        matches!(self.0, Spans::Percent(_))
    }

    /// The spans in nanoseconds, in order. For percentages it calls `list`, which is to pass each
    /// sample's time to its argument.
    pub fn resolve(&self, list: impl FnOnce(&mut dyn FnMut(u64))) -> Vec<RangeInclusive<u64>> {
        let mut spans = self.unordered(list);
        spans.sort_by_key(|span| *span.start());
        spans
    }

    fn unordered(&self, list: impl FnOnce(&mut dyn FnMut(u64))) -> Vec<RangeInclusive<u64>> {
        let percentages = match &self.0 {
            Spans::Clock(spans) => return spans.clone(),
            Spans::Percent(spans) => spans,
        };
        let (mut first, mut last) = (u64::MAX, 0);
        list(&mut |time| (first, last) = (first.min(time), last.max(time)));
        let length = last.saturating_sub(first) as f64;
        let at = |percent: f64| first.saturating_add((length * percent / 100.0).round() as u64);
        // A sample on a boundary belongs to the later slice, so slices add up to the whole.
        let span = |&(from, to): &(f64, f64)| match to < 100.0 {
            true => at(from)..=at(to).saturating_sub(1),
            false => at(from)..=last,
        };
        percentages.iter().map(span).collect()
    }
}

/// Digit by digit, since a float would round the nanoseconds of a long uptime.
fn nanoseconds(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction: u64 = format!("{fraction:0<9}").get(..9)?.parse().ok()?;
    let whole: u64 = format!("0{whole}").parse().ok()?;
    whole.checked_mul(NANOSECONDS)?.checked_add(fraction)
}

fn clock_span(text: &str) -> Option<RangeInclusive<u64>> {
    let (from, to) = text.split_once(',').unwrap_or((text, ""));
    let end = if to.is_empty() {
        u64::MAX
    } else {
        nanoseconds(to)?
    };
    Some(nanoseconds(from)?..=end).filter(|span| !span.is_empty())
}

fn percent_span(text: &str) -> Option<(f64, f64)> {
    let percent = |text: &str| text.trim_end_matches('%').parse::<f64>().ok();
    let (from, to) = match text.split_once('-') {
        Some((from, to)) => (percent(from)?, percent(to)?),
        None => {
            let (size, number) = text.split_once('/').unwrap_or((text, "1"));
            let (size, number) = (percent(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
    };
    (0.0 <= from && from < to && to <= 100.0).then_some((from, to))
}

impl FromStr for Times {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let spans = if text.contains('%') {
            let parts = text.split([',', ' ']).filter(|part| !part.is_empty());
            parts
                .map(percent_span)
                .collect::<Option<_>>()
                .map(Spans::Percent)
        } else {
            let text = text.trim().replace(", ", ",");
            text.split(' ')
                .map(clock_span)
                .collect::<Option<_>>()
                .map(Spans::Clock)
        };
        spans.filter(|_| !text.trim().is_empty()).map(Self).ok_or_else(|| {
            anyhow!("give FROM,TO in seconds as `pmi script` prints them, or A%-B%, the earlier first")
        })
    }
}
