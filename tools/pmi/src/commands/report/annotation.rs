// SPDX-License-Identifier: MIT OR Apache-2.0

//! One function's lines and instructions, as tables.

use pmi_analysis::annotate::{Annotation, Heat, Position};
use pmi_analysis::report::file_name;

use crate::ui::output::printable;
use crate::ui::table::{grouped, percent, Align, Table};

pub const NO_LINES: &str = "No source lines: they need a build with -g, or its debug file.";

/// As a percentage of the function's events.
pub fn share(annotation: &Annotation, heat: Heat) -> f64 {
    100.0 * heat.weight as f64 / annotation.heat.weight.max(1) as f64
}

fn place(position: &Position) -> String {
    format!("{}:{}", file_name(&position.file), position.line)
}

pub fn title(annotation: &Annotation) -> String {
    let (function, dso) = (&annotation.function, &annotation.dso);
    printable(&format!(
        "{function} in {dso}: {} samples",
        grouped(annotation.heat.samples)
    ))
}

pub fn lines(annotation: &Annotation) -> Table {
    let mut table = Table::default();
    table.column("Percent", Align::Right);
    table.column("Line", Align::Left);
    table.column("Source", Align::Left);
    for line in &annotation.lines {
        let share = share(annotation, line.heat);
        let text = line
            .text
            .as_deref()
            .unwrap_or("(not found; see --source-dir)");
        table.row(
            share,
            vec![
                percent(share),
                place(&line.position),
                text.replace('\t', " "),
            ],
        );
    }
    table
}

pub fn instructions(annotation: &Annotation) -> Table {
    let mut table = Table::default();
    table.column("Percent", Align::Right);
    table.column("Address", Align::Right);
    table.column("Instruction", Align::Left);
    table.column("Line", Align::Left);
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
            (instruction.heat.samples > 0)
                .then(|| percent(share))
                .unwrap_or_default(),
            format!("{:#x}", instruction.address),
            instruction.text.clone().unwrap_or("unknown".into()),
            origin.unwrap_or_default(),
        ];
        table.row(share, cells);
    }
    table
}
