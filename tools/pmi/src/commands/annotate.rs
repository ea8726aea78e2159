// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi annotate`: one function's hot lines and instructions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pmi_analysis::annotate::{Annotation, Heat, Position};
use pmi_analysis::report::file_name;
use serde_json::{json, Value as Json};

use crate::commands::report::input::{conclude, Filters, Symbols};
use crate::ui::output::{self, printable};
use crate::ui::table::{grouped, percent, Align, Table};

/// Show a function's hot source lines and instructions
#[derive(clap::Args)]
pub struct Args {
    /// The function [default: the hottest]
    function: Option<String>,
    /// The recording
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    /// Look for source files here, if they have moved since the build
    #[arg(long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let profile = args.symbols.open(&args.input, false)?;
    let selection = args.filters.selection(&profile)?;
    let (name, source_dir) = (args.function.as_deref(), args.source_dir.as_deref());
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
        true => writeln!(out, "{:#}", document(&annotation))?,
        false => print(&mut out, &annotation)?,
    }
    out.flush()?;
    Ok(status)
}

fn share(annotation: &Annotation, heat: Heat) -> f64 {
    100.0 * heat.weight as f64 / annotation.heat.weight.max(1) as f64
}

fn place(position: &Position) -> String {
    format!("{}:{}", file_name(&position.file), position.line)
}

fn print(out: &mut impl Write, annotation: &Annotation) -> io::Result<()> {
    let (function, dso) = (printable(&annotation.function), printable(&annotation.dso));
    writeln!(
        out,
        "# {function} in {dso}: {} samples",
        grouped(annotation.heat.samples)
    )?;
    writeln!(
        out,
        "# Skid moves a sample to an instruction after the one that caused it.\n"
    )?;

    if annotation.lines.is_empty() {
        writeln!(
            out,
            "# No source lines: they need a build with -g, or its debug file."
        )?;
    } else {
        let mut lines = Table::default();
        lines.column("Percent", Align::Right);
        lines.column("Line", Align::Left);
        lines.column("Source", Align::Left);
        for line in &annotation.lines {
            let share = share(annotation, line.heat);
            let text = line
                .text
                .as_deref()
                .unwrap_or("(not found; see --source-dir)");
            lines.row(
                share,
                vec![
                    percent(share),
                    place(&line.position),
                    text.replace('\t', " "),
                ],
            );
        }
        lines.print(out)?;
    }
    writeln!(out)?;

    let mut code = Table::default();
    code.column("Percent", Align::Right);
    code.column("Address", Align::Right);
    code.column("Instruction", Align::Left);
    code.column("Line", Align::Left);
    let mut previous = None;
    for instruction in &annotation.instructions {
        let share = share(annotation, instruction.heat);
        let position = instruction.position.as_ref();
        let changed = position.filter(|_| previous != position);
        previous = position;
        let origin = changed.map(|position| match &instruction.inlined {
            Some(inlined) => format!("{} (inlined {inlined})", place(position)),
            None => place(position),
        });
        let cells = vec![
            if instruction.heat.samples > 0 {
                percent(share)
            } else {
                String::new()
            },
            format!("{:#x}", instruction.address),
            instruction.text.clone().unwrap_or("unknown".into()),
            origin.unwrap_or_default(),
        ];
        code.row(share, cells);
    }
    code.print(out)
}

fn document(annotation: &Annotation) -> Json {
    let lines = annotation.lines.iter().map(|line| {
        json!({
            "file": &*line.position.file,
            "line": line.position.line,
            "source": line.text,
            "samples": line.heat.samples,
            "percent": share(annotation, line.heat),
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
        })
    });
    json!({
        "symbol": &*annotation.function,
        "dso": &*annotation.dso,
        "samples": annotation.heat.samples,
        "weight": annotation.heat.weight,
        "lines": lines.collect::<Json>(),
        "instructions": instructions.collect::<Json>(),
    })
}
