// SPDX-License-Identifier: MIT OR Apache-2.0

//! Averages the totals of several runs, for `pmi stat -r`.

use super::results::Results;

/// The mean, and its standard error as a percentage of it. A value that any run lacks has neither.
fn mean(values: impl Iterator<Item = Option<f64>>) -> (Option<f64>, Option<f64>) {
    let Some(values) = values.collect::<Option<Vec<f64>>>() else {
        return (None, None);
    };
    let n = values.len() as f64;
    let mean = values.iter().sum::<f64>() / n;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let percent = 100.0 * (squares / (n - 1.0) / n).sqrt() / mean;
    (Some(mean), percent.is_finite().then_some(percent))
}

/// Makes `last` the mean of itself and the `earlier` runs.
pub fn average(last: &mut Results, earlier: &[Results]) {
    let of =
        |own, value: &dyn Fn(&Results) -> Option<f64>| mean(earlier.iter().map(value).chain([own]));
    last.runs = Some(earlier.len() + 1);
    let seconds;
    (seconds, last.spread_percent) = of(Some(last.seconds), &|run| Some(run.seconds));
    last.seconds = seconds.unwrap_or(last.seconds);
    last.time = last.seconds;
    last.user_seconds = of(last.user_seconds, &|run| run.user_seconds).0;
    last.system_seconds = of(last.system_seconds, &|run| run.system_seconds).0;

    let (float, whole) = (|n: u64| n as f64, |mean: f64| mean.round() as u64);
    for (index, row) in last.counts.iter_mut().enumerate() {
        let (value, spread) = of(row.value.map(float), &|run| {
            run.counts.get(index)?.value.map(float)
        });
        (row.value, row.spread_percent) = (value.map(whole), spread);
        row.raw = of(row.raw.map(float), &|run| {
            run.counts.get(index)?.raw.map(float)
        })
        .0
        .map(whole);
        row.running_percent = of(row.running_percent, &|run| {
            run.counts.get(index)?.running_percent
        })
        .0;
        let statuses = earlier
            .iter()
            .filter_map(|run| Some(run.counts.get(index)?.status));
        row.status = statuses.fold(row.status, Ord::max);
    }
    for (index, row) in last.metrics.iter_mut().enumerate() {
        row.value = of(row.value, &|run| run.metrics.get(index)?.value).0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_standard_error_of_the_mean() {
        assert_eq!(
            mean([Some(90.0), Some(110.0)].into_iter()),
            (Some(100.0), Some(10.0))
        );
        assert_eq!(mean([Some(5.0)].into_iter()), (Some(5.0), None));
        assert_eq!(mean([Some(5.0), None].into_iter()), (None, None));
    }
}
