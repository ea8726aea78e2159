// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi diff`: what changed from one recording to another.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use pmi_analysis::diff::{compare, Change, Share};
use pmi_analysis::report::{Key, Report};
use pmi_analysis::{export, Profile};
use serde_json::{json, Value as Json};

use crate::commands::report::habits::Habits;
use crate::commands::report::input::{conclude, Filters, Symbols};
use crate::commands::report::view::{distinct, Cut};
use crate::commands::report::{json, target, text};
use crate::ui::output::{self, printable};
use crate::ui::table::{percent, Align, Table};

/// Compare two recordings
#[derive(clap::Args)]
pub struct Args {
    /// The earlier recording or perf.data; - is standard input
    #[arg(default_value = "pmi.data.old")]
    before: PathBuf,
    /// The later one
    #[arg(default_value = "pmi.data")]
    after: PathBuf,
    /// Group by these keys of `pmi report`
    #[arg(
        long,
        short = 's',
        alias = "sort",
        value_name = "KEY,...",
        value_delimiter = ','
    )]
    #[arg(default_value = "symbol")]
    by: Vec<Key>,
    #[command(flatten)]
    cut: Cut,
    /// Also draw the change as a flame graph
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    habits: Habits,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

struct Side<'a> {
    label: &'static str,
    path: &'a PathBuf,
    profile: &'a Profile,
    report: Report,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let keys = distinct(&args.by);
    ensure!(
        [&args.before, &args.after] != [Path::new("-"); 2],
        "only one of the two recordings can be standard input"
    );
    let old = args.symbols.open(&args.before, &args.filters, false)?;
    let new = args.symbols.open(&args.after, &args.filters, false)?;
    let mut selection = args.filters.selection(&old)?;
    let before = Side {
        label: "before",
        path: &args.before,
        profile: &old,
        report: Report::new(&old, &selection, &keys, false),
    };
    let earlier = selection.clone();
    selection.event = (new
        .about
        .find_same_event(&old.about.events[selection.event]))
    .with_context(|| format!("cannot compare with {}", args.after.display()))?;
    let after = Side {
        label: "after",
        path: &args.after,
        profile: &new,
        report: Report::new(&new, &selection, &keys, false),
    };
    if let Some(path) = &args.flamegraph {
        target::write(path, &[&args.before, &args.after], |out| {
            export::flame_graph_of_change([(&old, &earlier), (&new, &selection)], out)
        })?;
        output::note(format_args!(
            "drew {}; open it in a browser",
            path.display()
        ));
    }
    let mut changes = compare(&before.report, &after.report);
    args.cut.apply(&mut changes, |change| {
        change.before.percent.max(change.after.percent)
    });

    let mut out = output::stdout();
    if args.json {
        json::print(
            &mut out,
            &document(&keys, [&before, &after], &changes),
            true,
        )?;
    } else {
        for side in [&before, &after] {
            let path = printable(&side.path.to_string_lossy());
            let summary = text::totals(side.profile, side.report.event);
            writeln!(
                out,
                "# {:<6} {path}: {summary}. {}",
                side.label,
                text::losses(side.profile)
            )?;
        }
        table(&keys, &changes).print(&mut out)?;
    }
    out.flush()?;
    Ok(conclude(&[&old, &new]))
}

fn table(keys: &[Key], changes: &[Change]) -> Table {
    let mut table = Table::default();
    for title in ["Before", "After", "Points", "Events"] {
        table.column(title, Align::Right);
    }
    for (title, align) in keys.iter().map(|&key| text::title(key)) {
        table.column(title, align);
    }
    for change in changes {
        let growth = change
            .growth()
            .map_or("new".into(), |growth| format!("{growth:+.1}%"));
        let mut cells = vec![
            percent(change.before.percent),
            percent(change.after.percent),
        ];
        cells.extend([format!("{:+.2}", change.points()), growth]);
        cells.extend(
            keys.iter()
                .zip(&change.values)
                .map(|(&key, value)| text::cell(key, value)),
        );
        table.row(change.points().abs(), cells);
    }
    table
}

fn document(keys: &[Key], sides: [&Side; 2], changes: &[Change]) -> Json {
    let share = |s: Share| json!({"samples": s.samples, "weight": s.weight, "percent": s.percent});
    let row = |change: &Change| {
        let mut fields = json::keys(keys, &change.values);
        fields.insert("before".into(), share(change.before));
        fields.insert("after".into(), share(change.after));
        fields.insert("points".into(), json!(change.points()));
        fields.insert("growth_percent".into(), json!(change.growth()));
        Json::Object(fields)
    };
    let mut document = json!({"event": sides[0].profile.about.events[sides[0].report.event].name});
    for side in sides {
        document[side.label] = json!({
            "samples": side.report.samples,
            "weight": side.report.weight,
            "lost": side.profile.about.lost,
        });
    }
    document["rows"] = changes.iter().map(row).collect();
    document
}
