// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi report`: where a recording's events went.

pub mod annotation;
pub mod browser;
mod calls;
pub mod habits;
pub mod input;
pub mod json;
pub mod operations;
mod pages;
pub mod target;
pub mod text;
pub mod view;

use std::cmp::Reverse;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{ensure, Result};
use pmi_analysis::report::{Key, Report, Selection};
use pmi_analysis::tree::call_tree;
use pmi_analysis::{export, Options, Profile};

use self::browser::Browser;
use self::calls::Calls;
use self::habits::Habits;
use self::input::{Filters, Symbols};
use self::view::{distinct, Cut, View};
use crate::ui::output;

const KEYS: &str =
    "Group by: symbol, line, address, dso, comm, pid, tid, cpu, cluster, mode, state, \
                    vm, cgroup; with SPE also data, cacheline [default: comm,dso,symbol, and state after `record --off-cpu`]";

/// Show where the events of a recording went
#[derive(clap::Args)]
pub struct Args {
    /// The recording or perf.data; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    #[arg(
        long,
        short = 's',
        alias = "sort",
        value_name = "KEY,...",
        value_delimiter = ','
    )]
    #[arg(help = KEYS)]
    by: Vec<Key>,
    /// Show each function's callers and callees, from `pmi record -g`; with `caller` or `callee`,
    /// the whole tree top-down or bottom-up, such as -g graph,0.5,caller
    #[arg(short = 'g', long, value_name = "HOW", num_args = 0..=1, value_parser = Calls::parse)]
    #[arg(default_missing_value = "neighbours")]
    call_graph: Option<Calls>,
    /// Rank functions by their totals, which include all that they call
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    #[arg(long, hide = true)]
    no_children: bool,
    #[arg(long, hide = true, overrides_with = "inline")]
    no_inline: bool,
    /// The number of samples is always shown.
    #[arg(short = 'n', long, hide = true)]
    show_nr_samples: bool,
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
    /// Print text, also on a terminal
    #[arg(long)]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long, hide = true, conflicts_with_all = ["stdio", "json"])]
    tui: bool,
    #[command(flatten)]
    habits: Habits,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let calls = args.call_graph.unwrap_or(Calls::None);
    ensure!(
        calls != Calls::Neighbours
            || args.by.is_empty()
            || args.by.iter().any(|key| key.is_of_code()),
        "-g follows calls from code to code; add symbol to --by"
    );
    let is_on_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(
        is_on_terminal || !args.tui,
        "the browser needs a terminal; leave out --tui"
    );
    let mut options = Options::default();
    options.data = args.by.iter().any(|key| key.is_of_data());
    let needs_data = options.data;
    let profile = args
        .symbols
        .open_with(&args.input, &args.filters, options)?;
    ensure!(
        profile.about.is_exact() || !needs_data,
        "only SPE gives data addresses; record with --source spe"
    );
    let keys = match (&args.by[..], profile.about.off_cpu) {
        ([], None) => vec![Key::Comm, Key::Dso, Key::Symbol],
        ([], Some(_)) => vec![Key::Comm, Key::State, Key::Dso, Key::Symbol],
        (given, _) => distinct(given),
    };
    if calls != Calls::None && !profile.about.has_stacks {
        output::note("this recording has no stacks, so no callers; make one with `pmi record -g`");
    }

    let mut selection = args.filters.selection(&profile)?;
    selection.inline = args.inline;
    if let Some(path) = &args.flamegraph {
        target::write(path, &[&args.input], |out| {
            export::flame_graph(&profile, &selection, out)
        })?;
        output::note(format_args!(
            "drew {}; open it in a browser",
            path.display()
        ));
    }

    // Flags that shape the printed text ask for that text.
    let wants_text = args.stdio
        || args.json
        || args.flamegraph.is_some()
        || args.cut.is_given()
        || args.call_graph.is_some()
        || args.children;
    if args.tui || (is_on_terminal && !wants_text && profile.about.samples > 0) {
        Browser::new(&profile, selection, &keys).run(&profile)?;
    } else {
        print(&args, &profile, selection, &keys, calls)?;
    }
    Ok(input::conclude(&[&profile]))
}

fn print(
    args: &Args,
    profile: &Profile,
    mut selection: Selection,
    keys: &[Key],
    calls: Calls,
) -> Result<()> {
    let view = View {
        profile,
        keys,
        totals: args.children || calls == Calls::Neighbours,
        calls: calls == Calls::Neighbours,
    };
    let (mut reports, mut trees) = (Vec::new(), Vec::new());
    for event in args.filters.events(profile)? {
        selection.event = event;
        let mut report = Report::new(profile, &selection, keys, view.totals);
        if args.children {
            report.rows.sort_by_key(|row| Reverse(row.total));
        }
        args.cut.apply_to(&mut report);
        if let Calls::Tree {
            direction,
            threshold,
        } = calls
        {
            let percent = args.cut.min_percent.unwrap_or(threshold);
            let least = (report.weight as f64 * percent / 100.0).ceil() as u64;
            let mut tree = call_tree(profile, &selection, direction, least);
            tree.truncate(args.cut.limit.unwrap_or(usize::MAX));
            trees.push(tree);
        }
        reports.push(report);
    }

    let mut out = output::stdout();
    if args.json {
        let mut document = json::document(&view, &reports);
        if !trees.is_empty() {
            document["tree"] = json::trees(profile, &reports, &trees);
        }
        json::print(&mut out, &document, true)?;
    } else {
        text::header(&mut out, profile, &args.input)?;
        for (index, report) in reports.iter().enumerate() {
            text::report(&mut out, &view, report)?;
            if let Some(tree) = trees.get(index).filter(|tree| !tree.is_empty()) {
                writeln!(out)?;
                text::tree(tree, report.weight).print(&mut out)?;
            }
        }
    }
    Ok(out.flush()?)
}
