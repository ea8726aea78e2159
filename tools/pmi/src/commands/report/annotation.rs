// SPDX-License-Identifier: MIT OR Apache-2.0

//! One function's lines and instructions, as tables.

use pmi_analysis::annotate::{Annotation, Heat, Position};
use pmi_analysis::report::file_name;

use super::operations;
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

/// A table that starts with the columns for a `Heat`.
fn heat_table(annotation: &Annotation) -> Table {
    let mut table = Table::default();
    let more = operations::TITLES.iter().filter(|_| annotation.is_exact);
    for title in ["Percent"].iter().chain(more) {
        table.column(title, Align::Right);
    }
    table
}

/// A row of that table. A place without samples has no numbers.
fn heat_row(table: &mut Table, annotation: &Annotation, heat: Heat, rest: &[String]) {
    let share = share(annotation, heat);
    let mut cells = vec![percent(share)];
    cells.extend(
        operations::cells(&heat.operations)
            .into_iter()
            .filter(|_| annotation.is_exact),
    );
    if heat.samples == 0 {
        cells.fill(String::new());
    }
    cells.extend_from_slice(rest);
    table.row(share, cells);
}

pub fn lines(annotation: &Annotation) -> Table {
    let mut table = heat_table(annotation);
    table.column("Line", Align::Left);
    table.column("Source", Align::Left);
    for line in &annotation.lines {
        let text = line
            .text
            .as_deref()
            .unwrap_or("(not found; see --source-dir)");
        let cells = [place(&line.position), text.replace('\t', " ")];
        heat_row(&mut table, annotation, line.heat, &cells);
    }
    table
}

pub fn instructions(annotation: &Annotation) -> Table {
    let mut table = heat_table(annotation);
    table.column("Address", Align::Right);
    table.column("Instruction", Align::Left);
    table.column("Line", Align::Left);
    let mut previous = None;
    for instruction in &annotation.instructions {
        let position = instruction.position.as_ref();
        let changed = position.filter(|_| previous != position);
        previous = position;
        let origin = changed.map(|position| match &instruction.inlined {
            Some(inlined) => format!("{} (inlined {inlined})", place(position)),
            None => place(position),
        });
        let cells = [
            format!("{:#x}", instruction.address),
            instruction.text.clone().unwrap_or("unknown".into()),
            origin.unwrap_or_default(),
        ];
        heat_row(&mut table, annotation, instruction.heat, &cells);
    }
    table
}
