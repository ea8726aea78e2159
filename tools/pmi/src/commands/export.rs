// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi export`: a recording in another tool's format.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{ensure, Result};
use pmi_analysis::export;
use pmi_analysis::report::Selection;
use pmi_analysis::Profile;

use crate::commands::report::input::{conclude, Filters, Symbols};
use crate::commands::report::target;
use crate::ui::output;

/// Convert a recording for another tool
#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// The recording or perf.data; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    /// Where to write; a file that is there becomes FILE.old [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// perf.data, for perf report and perf script
    Perf,
    /// One line for each stack, for flame-graph tools
    Folded,
    /// For go tool pprof, and stores of profiles
    Pprof,
    /// For the Firefox Profiler
    Firefox,
    /// For clang -fprofile-sample-use; of the hottest program, or the one given with --dso
    Llvm,
    /// For llvm-bolt -data; of the hottest program, or the one given with --dso
    Bolt,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.format;
    let path = args
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"));
    let is_binary = matches!(format, Format::Perf | Format::Pprof);
    ensure!(
        !(is_binary && path.is_none() && io::stdout().is_terminal()),
        "this format is not text; give a file with -o"
    );
    let keeps_order = matches!(format, Format::Perf | Format::Firefox);
    let profile = args.symbols.open(&args.input, &args.filters, keeps_order)?;
    let selection = args.filters.selection(&profile)?;
    let events = args.filters.events(&profile)?;
    if events.len() > 1 && !matches!(format, Format::Perf) {
        let event = &profile.about.events[selection.event].name;
        output::note(format_args!(
            "exporting {event}; choose another event with -e"
        ));
    }

    let fill = |out: &mut dyn Write| {
        write(format, &profile, &selection, events, out)?;
        Ok(out.flush()?)
    };
    let written = match path {
        Some(path) => target::write(path, &[&args.input], fill),
        None => fill(&mut output::stdout()),
    };
    let status = conclude(&[&profile]);
    written.map(|()| status)
}

fn write(
    format: Format,
    profile: &Profile,
    selection: &Selection,
    events: std::ops::Range<usize>,
    out: &mut dyn Write,
) -> Result<()> {
    let name_the_file = |dso| output::note(format_args!("this profile is for {dso}"));
    match format {
        Format::Perf => export::perf(profile, selection, events, out),
        Format::Folded => export::folded(profile, selection, out),
        Format::Pprof => export::pprof(profile, selection, out),
        Format::Firefox => export::firefox(profile, selection, out),
        Format::Llvm => export::llvm(profile, selection, out).map(name_the_file),
        Format::Bolt => export::bolt(profile, selection, out).map(name_the_file),
    }
}
