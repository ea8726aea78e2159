// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi annotate`: one function's hot lines and instructions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pmi_analysis::annotate::{Annotation, Heat};
use serde_json::{json, Value as Json};

use crate::commands::report::annotation::{self, share};
use crate::commands::report::habits::Habits;
use crate::commands::report::input::{conclude, Filters, Symbols};
use crate::commands::report::{json, operations};
use crate::ui::output::{self, printable};

/// Show a function's hot source lines and instructions
#[derive(clap::Args)]
pub struct Args {
    /// The function [default: the hottest]
    function: Option<String>,
    /// The same, as perf spells it
    #[arg(
        short = 's',
        value_name = "FUNCTION",
        hide = true,
        conflicts_with = "function"
    )]
    perf_function: Option<String>,
    /// The recording or perf.data; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    /// Look for source files here, if they have moved since the build
    #[arg(long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The output is always text, with source lines.
    #[arg(long, aliases = ["stdio2", "source", "print-line", "show-nr-samples"], short = 'l', short_alias = 'n', hide = true)]
    #[arg(overrides_with = "stdio")]
    stdio: bool,
    #[command(flatten)]
    habits: Habits,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let profile = args.symbols.open(&args.input, &args.filters, false)?;
    let selection = args.filters.selection(&profile)?;
    let (name, source_dir) = (
        args.function.as_deref().or(args.perf_function.as_deref()),
        args.source_dir.as_deref(),
    );
    let annotation = Annotation::new(&profile, &selection, name, source_dir);
    let status = conclude(&[&profile]);
    let annotation = annotation?;
    if let Some(reason) = &annotation.missing_code {
        output::note(format_args!(
            "cannot disassemble {}: {reason}; see --sysroot, --vmlinux and --guest-symbols",
            printable(&annotation.function)
        ));
    }

    let mut out = output::stdout();
    match args.json {
        true => json::print(&mut out, &document(&annotation), true)?,
        false => print(&mut out, &annotation)?,
    }
    out.flush()?;
    Ok(status)
}

fn print(out: &mut impl Write, annotation: &Annotation) -> io::Result<()> {
    writeln!(out, "# {}", annotation::title(annotation))?;
    let exactness = match annotation.is_exact {
        true => "PCs are exact, from SPE.",
        false => "Skid moves a sample to an instruction after the one that caused it.",
    };
    writeln!(out, "# {exactness}\n")?;
    match annotation.lines.is_empty() {
        true => writeln!(out, "# {}", annotation::NO_LINES)?,
        false => annotation::lines(annotation).print(out)?,
    }
    writeln!(out)?;
    annotation::instructions(annotation).print(out)
}

fn document(annotation: &Annotation) -> Json {
    let operations = |heat: Heat| {
        annotation
            .is_exact
            .then(|| operations::fields(&heat.operations))
    };
    let lines = annotation.lines.iter().map(|line| {
        json!({
            "file": &*line.position.file,
            "line": line.position.line,
            "source": line.text,
            "samples": line.heat.samples,
            "percent": share(annotation, line.heat),
            "operations": operations(line.heat),
        })
    });
    let instructions = annotation.instructions.iter().map(|instruction| {
        let position = instruction.position.as_ref();
        json!({
            "address": format!("{:#x}", instruction.address),
            "text": instruction.text,
            "file": position.map(|position| &*position.file),
            "line": position.map(|position| position.line),
            "inlined": instruction.inlined.as_deref(),
            "samples": instruction.heat.samples,
            "percent": share(annotation, instruction.heat),
            "operations": operations(instruction.heat),
        })
    });
    json!({
        "symbol": &*annotation.function,
        "dso": &*annotation.dso,
        "samples": annotation.heat.samples,
        "weight": annotation.heat.weight,
        "exact_pcs": annotation.is_exact,
        "operations": operations(annotation.heat),
        "lines": lines.collect::<Json>(),
        "instructions": instructions.collect::<Json>(),
    })
}
