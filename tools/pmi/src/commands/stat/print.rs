// SPDX-License-Identifier: MIT OR Apache-2.0

//! Prints `pmi stat`'s results as a table, as JSON or as CSV.

use anyhow::Result;
use pmi_counting::metrics::Unit;
use pmi_counting::{Scope, Status};

use super::results::{label, CountRow, Kind, MetricRow, Results};
use crate::commands::measure::Sink;
use crate::ui::output;
use crate::ui::table::{grouped, percent, Align, Table};

const CSV_TITLES: &str =
    "type,time,cgroup,vm,pid,cluster,cpu,kind,name,value,raw,running_percent,status";

pub enum Format {
    Table,
    Json,
    Csv,
    /// The fields of `perf stat -x`, with this between them.
    Separated(String),
}

pub struct Printer {
    sink: Sink,
    format: Format,
    is_first: bool,
}

impl Printer {
    pub fn new(sink: Sink, format: Format) -> Self {
        Self {
            sink,
            format,
            is_first: true,
        }
    }

    pub fn print(&mut self, results: &Results) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_first);
        match &self.format {
            Format::Separated(separator) => self.sink.lines(separated(results, separator)),
            Format::Json => self.sink.json(results),
            Format::Table => self.sink.lines(
                (!is_first)
                    .then(String::new)
                    .into_iter()
                    .chain(table(results)),
            ),
            Format::Csv => self.sink.lines(
                is_first
                    .then(|| csv_titles(results))
                    .into_iter()
                    .chain(csv(results)),
            ),
        }?;
        if !self
            .sink
            .is_read_by_user(matches!(self.format, Format::Table))
        {
            for crossing in &results.alarms {
                output::note(crossing.sentence(results.time));
            }
        }
        Ok(())
    }
}

fn table(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    for counts in results.counts.chunk_by(|a, b| a.scope == b.scope) {
        let scope = &counts[0].scope;
        let metrics = || results.metrics.iter().filter(|row| row.scope == *scope);
        let mut table = Table::default();
        table.column("Value", Align::Right);
        table.column("Event or metric", Align::Left);
        table.column("", Align::Left);
        counts
            .iter()
            .for_each(|row| table.row(0.0, count_cells(row)));
        metrics().for_each(|row| table.row(0.0, vec![metric_value(row), row.metric.clone()]));

        if results.counts.iter().all(|row| row.scope == *scope) {
            for (seconds, name) in [
                (results.user_seconds, "user"),
                (results.system_seconds, "system"),
            ] {
                if let Some(seconds) = seconds {
                    table.row(0.0, vec![format!("{seconds:.3} s"), format!("{name} time")]);
                }
            }
        }

        let mut when = match results.kind {
            Kind::Interval => format!("At {:.3} s", results.time),
            Kind::Total => format!("In {:.3} s", results.seconds),
        };
        when.extend(
            results
                .spread_percent
                .map(|spread| format!(" ± {}", percent(spread))),
        );
        when.extend(
            results
                .runs
                .map(|runs| format!(", the mean of {runs} runs")),
        );
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(match label(scope) {
            label if label.is_empty() => format!("{when}:"),
            label => format!("{when}, {label}:"),
        });
        lines.extend(table.lines().skip(1).map(|line| format!("  {line}")));
        if results.kind == Kind::Total {
            lines.extend(metrics().filter_map(|row| Some(format!("Hint: {}", row.hint.as_ref()?))));
        }
    }
    lines.extend(
        results
            .alarms
            .iter()
            .map(|crossing| output::printable(&crossing.sentence(results.time))),
    );
    lines
}

fn count_cells(row: &CountRow) -> Vec<String> {
    let value = match (row.value, row.status) {
        (Some(value), _) if row.is_clock => format!("{:.3} ms", value as f64 / 1e6),
        (Some(value), _) => grouped(value),
        (None, Status::Unsupported) => "not supported".into(),
        (None, _) => "not counted".into(),
    };
    let mut notes = Vec::new();
    notes.extend(
        row.spread_percent
            .map(|spread| format!("± {}", percent(spread))),
    );
    if let (Some(raw), Some(share @ ..100.0)) = (row.raw, row.running_percent) {
        notes.push(format!(
            "scaled from {} in {} of the time",
            grouped(raw),
            percent(share)
        ));
    }
    if row.status == Status::Partial {
        notes.push("without the CPUs that lack it".into());
    }
    vec![value, row.event.clone(), notes.join(", ")]
}

fn metric_value(row: &MetricRow) -> String {
    match (row.value, row.unit) {
        (None, _) => "no data".into(),
        (Some(share), Unit::Share) => percent(share * 100.0),
        (Some(value), _) => format!("{value:.3}"),
    }
}

/// The columns for threads and for the spread come last, and only where they are used.
fn csv_titles(results: &Results) -> String {
    let has_threads = results.counts.iter().any(|row| row.scope.tid.is_some());
    let threads = if has_threads { ",tid,comm" } else { "" };
    let spread = results.runs.map_or("", |_| ",spread_percent");
    format!("{CSV_TITLES}{threads}{spread}")
}

/// A line for each count: any time and labels, the value, its unit, the event, any spread, the
/// nanoseconds and the percentage of the time that it ran, and two empty fields for a metric.
fn separated(results: &Results, separator: &str) -> Vec<String> {
    let text = |text: &str| csv_text(&text.replace(separator, "_").replace([',', '"', ';'], "_"));
    let line = |row: &CountRow| {
        let scope = &row.scope;
        let mut fields = Vec::new();
        fields.extend((results.kind == Kind::Interval).then(|| format!("{:.9}", results.time)));
        fields.extend(scope.vm.iter().chain(&scope.cluster).map(|name| text(name)));
        fields.extend(
            scope
                .comm
                .iter()
                .zip(scope.tid)
                .map(|(comm, tid)| format!("{}-{tid}", text(comm))),
        );
        fields.extend(scope.cpu.map(|cpu| format!("CPU{cpu}")));
        fields.push(match (row.value, row.status) {
            (Some(value), _) if row.is_clock => format!("{:.2}", value as f64 / 1e6),
            (Some(value), _) => value.to_string(),
            (None, Status::Unsupported) => "<not supported>".into(),
            (None, _) => "<not counted>".into(),
        });
        fields.extend([
            if row.is_clock { "msec" } else { "" }.into(),
            text(&row.event),
        ]);
        fields.extend(scope.cgroup.as_deref().map(text));
        fields.extend(
            results
                .runs
                .map(|_| row.spread_percent.map_or(String::new(), percent)),
        );
        fields.push(row.running_time.to_string());
        fields.push(
            row.running_percent
                .map_or(String::new(), |share| format!("{share:.2}")),
        );
        fields.extend([String::new(), String::new()]);
        fields.join(separator)
    };
    results.counts.iter().map(line).collect()
}

fn csv(results: &Results) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or(String::new(), |value| value.to_string())
    }
    let line = |scope: &Scope, kind: &str, name: &str, values: [String; 4], spread: Option<f64>| {
        let start = [
            if results.kind == Kind::Total {
                "total"
            } else {
                "interval"
            }
            .into(),
            format!("{:.6}", results.time),
            cell(scope.cgroup.as_deref().map(csv_text)),
            cell(scope.vm.as_deref().map(csv_text)),
            cell(scope.pid),
            cell(scope.cluster.as_deref().map(csv_text)),
            cell(scope.cpu),
            kind.into(),
            csv_text(name),
        ];
        let mut end = Vec::new();
        if let Some((tid, comm)) = scope.tid.zip(scope.comm.as_deref()) {
            end.extend([tid.to_string(), csv_text(comm)]);
        }
        end.extend(results.runs.map(|_| cell(spread)));
        [&start[..], &values, &end].concat().join(",")
    };
    let only = |value| [cell(value), String::new(), String::new(), String::new()];
    let counts = results.counts.iter().map(|row| {
        let status = serde_json::json!(row.status);
        let values = [
            cell(row.value),
            cell(row.raw),
            cell(row.running_percent),
            cell(status.as_str()),
        ];
        line(&row.scope, "count", &row.event, values, row.spread_percent)
    });
    let metrics = (results.metrics.iter())
        .map(|row| line(&row.scope, "metric", &row.metric, only(row.value), None));
    let alarms = (results.alarms.iter())
        .map(|row| line(&row.scope, "alarm", &row.alarm, only(Some(row.value)), None));
    counts.chain(metrics).chain(alarms).collect()
}

/// Quotes `text`, and keeps a spreadsheet from taking it for a formula.
fn csv_text(text: &str) -> String {
    let mut text = output::printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    match text.contains([',', '"', ';']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}
