// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi report`: where a recording's events went.

pub mod input;
pub mod json;
pub mod target;
pub mod text;
pub mod view;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{ensure, Result};
use pmi_analysis::export;
use pmi_analysis::report::{Key, Report};

use self::input::{Filters, Symbols};
use self::view::{distinct, Cut, View};
use crate::ui::output;

const KEYS: &str =
    "Group by: symbol, line, address, dso, comm, pid, cpu, cluster, mode, vm, cgroup";

/// Show where the events of a recording went
#[derive(clap::Args)]
pub struct Args {
    /// The recording
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    #[arg(
        long,
        short = 's',
        alias = "sort",
        value_name = "KEY,...",
        value_delimiter = ','
    )]
    #[arg(default_value = "comm,dso,symbol", help = KEYS)]
    by: Vec<Key>,
    /// Show each function's callers and callees, from `pmi record -g`
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// Give inlined functions rows of their own
    #[arg(long)]
    inline: bool,
    #[command(flatten)]
    cut: Cut,
    /// Also draw the stacks as a flame graph
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let keys = distinct(&args.by);
    ensure!(
        !args.call_graph || keys.iter().any(|key| key.is_of_code()),
        "-g follows calls from code to code; add symbol to --by"
    );
    let profile = args.symbols.open(&args.input, false)?;
    if args.call_graph && !profile.about.has_stacks {
        output::note("this recording has no stacks, so no callers; make one with `pmi record -g`");
    }

    let mut selection = args.filters.selection(&profile)?;
    selection.inline = args.inline;
    if let Some(path) = &args.flamegraph {
        target::write(path, &args.input, |out| {
            export::flame_graph(&profile, &selection, out)
        })?;
        output::note(format_args!(
            "drew {}; open it in a browser",
            path.display()
        ));
    }

    let mut reports = Vec::new();
    for event in args.filters.events(&profile)? {
        selection.event = event;
        let mut report = Report::new(&profile, &selection, &keys, args.call_graph);
        args.cut.apply_to(&mut report);
        reports.push(report);
    }
    let view = View {
        profile: &profile,
        keys: &keys,
        calls: args.call_graph,
    };
    print(&view, &args.input, &reports, args.json)?;
    Ok(input::conclude(&[&profile]))
}

fn print(view: &View, path: &Path, reports: &[Report], json: bool) -> Result<()> {
    let mut out = output::stdout();
    if json {
        writeln!(out, "{:#}", json::document(view, reports))?;
    } else {
        text::header(&mut out, view.profile, path)?;
        for report in reports {
            text::report(&mut out, view, report)?;
        }
    }
    Ok(out.flush()?)
}
