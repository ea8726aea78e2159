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

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Json,
    Csv,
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
        match self.format {
            Format::Json => self.sink.json(results),
            Format::Table => self.sink.lines(
                (!is_first)
                    .then(String::new)
                    .into_iter()
                    .chain(table(results)),
            ),
            Format::Csv => self.sink.lines(
                is_first
                    .then(|| CSV_TITLES.to_owned())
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

        let when = match results.kind {
            Kind::Interval => format!("At {:.3} s", results.time),
            Kind::Total => format!("In {:.3} s", results.seconds),
        };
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
        (Some(value), _) => grouped(value),
        (None, Status::Unsupported) => "not supported".into(),
        (None, _) => "not counted".into(),
    };
    let mut notes = Vec::new();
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

fn csv(results: &Results) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or(String::new(), |value| value.to_string())
    }
    let line = |scope: &Scope, kind: &str, name: &str, values: [String; 4]| {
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
        [&start[..], &values].concat().join(",")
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
        line(&row.scope, "count", &row.event, values)
    });
    let metrics = (results.metrics.iter())
        .map(|row| line(&row.scope, "metric", &row.metric, only(row.value)));
    let alarms = (results.alarms.iter())
        .map(|row| line(&row.scope, "alarm", &row.alarm, only(Some(row.value))));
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
