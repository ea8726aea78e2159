// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lines up rows of text in columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::ui::output;

/// From this percentage a row is red.
pub const HOT: f64 = 5.0;
/// From this one it is green.
pub const WARM: f64 = 0.5;
/// One long name must not push every other row's next column off the screen.
const WIDEST_PADDING: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Default)]
pub struct Table {
    pub titles: Vec<(String, Align)>,
    pub rows: Vec<Line>,
}

pub struct Line {
    pub cells: Vec<String>,
    /// The percentage that decides its colour.
    pub heat: f64,
}

impl Table {
    pub fn column(&mut self, title: &str, align: Align) {
        self.titles.push((output::printable(title), align));
    }

    /// Missing cells at the end are blank.
    pub fn row(&mut self, heat: f64, cells: Vec<String>) {
        let cells = cells.iter().map(|cell| output::printable(cell)).collect();
        self.rows.push(Line { cells, heat });
    }

    /// The titles, and then each row, without line ends.
    pub fn lines(&self) -> impl Iterator<Item = String> + '_ {
        let titles: Vec<String> = self.titles.iter().map(|title| title.0.clone()).collect();
        let mut widths: Vec<usize> = titles.iter().map(|title| title.width()).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell.width().min(WIDEST_PADDING).max(*width);
            }
        }
        let line = move |cells: &[String]| {
            let mut line = String::new();
            for ((cell, width), (_, align)) in cells.iter().zip(&widths).zip(&self.titles) {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line += &match align {
                    Align::Left => format!("{cell}{padding}  "),
                    Align::Right => format!("{padding}{cell}  "),
                };
            }
            line.trim_end().to_owned()
        };
        let first = line(&titles);
        std::iter::once(first).chain(self.rows.iter().map(move |row| line(&row.cells)))
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        const BOLD: &str = "1";
        const RED: &str = "31";
        const GREEN: &str = "32";
        let colour = output::wants_colour();
        let styles = self.rows.iter().map(|row| match row.heat {
            HOT.. => Some(RED),
            WARM.. => Some(GREEN),
            _ => None,
        });
        for (line, style) in self.lines().zip(std::iter::once(Some(BOLD)).chain(styles)) {
            match style.filter(|_| colour) {
                Some(style) => writeln!(out, "\x1b[{style}m{line}\x1b[0m")?,
                None => writeln!(out, "{line}")?,
            }
        }
        Ok(())
    }
}

pub fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

/// 1234567 as "1,234,567".
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
