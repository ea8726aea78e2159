// SPDX-License-Identifier: MIT OR Apache-2.0

//! Draws `pmi top` on a terminal, and reads its keys.

use std::io;
use std::time::Duration;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::grouping::Grouping;
use crate::ui::output;
use crate::ui::table::Table;
use crate::ui::terminal::{style, Terminal};

const TABS: [(Grouping, char, &str); 3] = [
    (Grouping::Function, 'f', "functions"),
    (Grouping::Process, 'p', "processes"),
    (Grouping::Vm, 'v', "VMs"),
];

/// One interval's samples, in each grouping, so that a key needs no new ones.
pub struct Snapshot {
    pub summary: String,
    pub warning: Option<String>,
    pub tables: [Table; 3],
}

pub struct Screen {
    pub terminal: Terminal,
    /// The user has asked to browse the interval that is being sampled.
    pub wants_browser: bool,
    grouping: Grouping,
    snapshot: Option<Snapshot>,
    first_row: usize,
    paused: bool,
}

impl Screen {
    pub fn new(grouping: Grouping) -> io::Result<Self> {
        let mut screen = Self {
            terminal: Terminal::new()?,
            wants_browser: false,
            grouping,
            snapshot: None,
            first_row: 0,
            paused: false,
        };
        screen.draw()?;
        Ok(screen)
    }

    pub fn show(&mut self, snapshot: Snapshot) -> io::Result<()> {
        if !self.paused {
            self.snapshot = Some(snapshot);
        }
        self.draw()
    }

    /// Acts on what has been typed. Returns false once the user has asked to leave.
    pub fn take_keys(&mut self) -> io::Result<bool> {
        while event::poll(Duration::ZERO)? {
            match event::read()? {
                Event::Key(key) if key.kind == KeyEventKind::Press => {
                    let control = key.modifiers.contains(KeyModifiers::CONTROL);
                    match key.code {
                        KeyCode::Char('c') if control => return Ok(false),
                        KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(false),
                        KeyCode::Char('l') if control => self.terminal.clear()?,
                        KeyCode::Char(' ') => self.paused = !self.paused,
                        KeyCode::Enter => self.wants_browser = true,
                        KeyCode::Down => self.first_row += 1,
                        KeyCode::Up => self.first_row = self.first_row.saturating_sub(1),
                        KeyCode::Char(letter) => self.choose(letter.to_ascii_lowercase()),
                        _ => {}
                    }
                }
                _ => {}
            }
            self.draw()?;
        }
        Ok(true)
    }

    fn choose(&mut self, letter: char) {
        if let Some(&(grouping, ..)) = TABS.iter().find(|tab| tab.1 == letter) {
            (self.grouping, self.first_row) = (grouping, 0);
        }
    }

    pub fn draw(&mut self) -> io::Result<()> {
        let mut keys = Vec::new();
        for (grouping, letter, name) in TABS {
            let tab = Span::raw(format!(" {letter} {name} "));
            keys.push(if grouping == self.grouping {
                tab.reversed()
            } else {
                tab
            });
        }
        let browse = if self.wants_browser {
            "(soon)"
        } else {
            "browse"
        };
        let pause = if self.paused { "resume" } else { "pause" };
        keys.push(format!("  space {pause}   up/down scroll   enter {browse}   q quit").into());

        let mut lines = vec![Line::raw("pmi top: waiting for the first samples")];
        if let Some(snapshot) = &self.snapshot {
            let table = &snapshot.tables[self.grouping as usize];
            self.first_row = self.first_row.min(table.rows.len().saturating_sub(1));
            let mut texts = table.lines();
            lines = vec![
                Line::raw(&snapshot.summary),
                Line::raw(output::printable(snapshot.warning.as_deref().unwrap_or(""))),
                Line::raw(texts.next().unwrap_or_default()).bold(),
            ];
            let rows = texts.zip(&table.rows).skip(self.first_row);
            let shown = rows.take(self.terminal.size()?.height.into());
            lines.extend(shown.map(|(text, row)| Line::styled(text, style(row.heat))));
        }
        self.terminal.draw(|frame| {
            let parts = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]);
            let [body, footer] = parts.areas(frame.area());
            frame.render_widget(Paragraph::new(lines), body);
            frame.render_widget(Line::from(keys), footer);
        })?;
        Ok(())
    }
}
