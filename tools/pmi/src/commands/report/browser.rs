// SPDX-License-Identifier: MIT OR Apache-2.0

//! Browses a profile on a terminal.

use std::io;

use pmi_analysis::annotate::Annotation;
use pmi_analysis::report::{Filter, Key, Selection};
use pmi_analysis::tree::Direction;
use pmi_analysis::Profile;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::pages::{Action, Page, Tab};
use super::{annotation, text};
use crate::ui::output::printable;
use crate::ui::terminal::{style, Terminal};

const TABS: [(Tab, &str); 6] = [
    (Tab::Rows, "functions"),
    (Tab::Tree(Direction::TopDown), "top-down"),
    (Tab::Tree(Direction::BottomUp), "bottom-up"),
    (Tab::Threads, "threads"),
    (Tab::Libraries, "libraries"),
    (Tab::Vms, "VMs"),
];
const HELP: &str =
    "enter annotate or narrow  left/right fold  / search  n next  e event  esc back  q quit";

/// One thing that the user has looked at. Esc returns to the one before.
struct Visit {
    selection: Selection,
    tab: usize,
    /// Of an annotation, if the page is one.
    title: Option<String>,
    page: Page,
    /// The first visible line that is on the screen.
    top: usize,
}

pub struct Browser {
    keys: Vec<Key>,
    here: Visit,
    earlier: Vec<Visit>,
    query: String,
    is_typing: bool,
    /// Shown in place of the help until the next key.
    message: Option<String>,
    /// How many lines the page had when it was last drawn.
    height: usize,
}

impl Visit {
    fn new(profile: &Profile, selection: Selection, tab: usize, keys: &[Key]) -> Self {
        let page = Page::of_tab(profile, &selection, TABS[tab].0, keys);
        Self {
            selection,
            tab,
            title: None,
            page,
            top: 0,
        }
    }
}

impl Browser {
    pub fn new(profile: &Profile, selection: Selection, keys: &[Key]) -> Self {
        let here = Visit::new(profile, selection, 0, keys);
        let problem = || {
            profile
                .problems()
                .into_iter()
                .next()
                .map(|problem| problem.message)
        };
        Self {
            keys: keys.into(),
            here,
            earlier: Vec::new(),
            query: String::new(),
            is_typing: false,
            message: profile.about.warnings.first().cloned().or_else(problem),
            height: 1,
        }
    }

    /// Takes over the terminal until the user leaves.
    pub fn run(mut self, profile: &Profile) -> io::Result<()> {
        let mut terminal = Terminal::new()?;
        self.draw(&mut terminal, profile)?;
        while self.handle(&mut terminal, profile, event::read()?)? {}
        Ok(())
    }

    /// Acts on one event. Returns false once the user has asked to leave.
    pub fn handle(
        &mut self,
        terminal: &mut Terminal,
        profile: &Profile,
        event: Event,
    ) -> io::Result<bool> {
        if let Event::Key(KeyEvent {
            code,
            modifiers,
            kind: KeyEventKind::Press,
            ..
        }) = event
        {
            match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Char('c'), true) => return Ok(false),
                (KeyCode::Char('l'), true) => terminal.clear()?,
                (_, true) => {}
                _ if self.is_typing => self.type_query(code),
                (KeyCode::Char('q'), _) => return Ok(false),
                _ => self.press(profile, code),
            }
        }
        self.draw(terminal, profile)?;
        Ok(true)
    }

    fn type_query(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) => self.query.push(letter),
            KeyCode::Backspace => drop(self.query.pop()),
            KeyCode::Enter => self.search(0),
            KeyCode::Esc => self.is_typing = false,
            _ => {}
        }
    }

    fn search(&mut self, skip: usize) {
        self.is_typing = false;
        if !self.here.page.find(&self.query, skip) {
            self.message = Some(format!("nothing matches {}", self.query));
        }
    }

    fn press(&mut self, profile: &Profile, code: KeyCode) {
        self.message = None;
        let (page, tab) = (&mut self.here.page, self.here.tab);
        match code {
            KeyCode::Down | KeyCode::Char('j') => page.scroll(1),
            KeyCode::Up | KeyCode::Char('k') => page.scroll(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => page.scroll(self.height as isize),
            KeyCode::PageUp => page.scroll(-(self.height as isize)),
            KeyCode::Home => page.scroll(isize::MIN),
            KeyCode::End => page.scroll(isize::MAX),
            KeyCode::Right | KeyCode::Char('+') => page.open(),
            KeyCode::Left | KeyCode::Char('-') => page.close(),
            KeyCode::Char('/') => (self.is_typing, self.query) = (true, String::new()),
            KeyCode::Char('n') => self.search(1),
            KeyCode::Char(digit @ '1'..='6') => self.switch(profile, digit as usize - '1' as usize),
            KeyCode::Tab => self.switch(profile, (tab + 1) % TABS.len()),
            KeyCode::Char('e') => {
                let event = &mut self.here.selection.event;
                *event = (*event + 1) % profile.about.events.len();
                self.switch(profile, tab);
            }
            KeyCode::Enter => self.enter(profile),
            KeyCode::Esc | KeyCode::Backspace => {
                if let Some(visit) = self.earlier.pop() {
                    self.here = visit;
                }
            }
            _ => {}
        }
    }

    fn switch(&mut self, profile: &Profile, tab: usize) {
        if self.here.title.is_some() {
            self.earlier.pop();
        }
        self.here = Visit::new(profile, self.here.selection.clone(), tab, &self.keys);
    }

    fn enter(&mut self, profile: &Profile) {
        let item = self.here.page.items.get(self.here.page.cursor);
        let mut selection = self.here.selection.clone();
        let next = match item.map_or(Action::None, |item| item.action.clone()) {
            Action::None => return,
            Action::Narrow(filter) => {
                selection.filters.push(filter);
                Visit::new(profile, selection, 0, &self.keys)
            }
            Action::Annotate { function, dso } => {
                selection.filters.extend(dso.map(|dso| Filter {
                    key: Key::Dso,
                    wanted: vec![dso],
                }));
                let found = match Annotation::new(profile, &selection, Some(&function), None) {
                    Ok(found) => found,
                    Err(error) => return self.message = Some(format!("{error:#}")),
                };
                self.message = found
                    .missing_code
                    .as_ref()
                    .map(|why| format!("no instructions: {why}"));
                Visit {
                    selection: self.here.selection.clone(),
                    tab: self.here.tab,
                    title: Some(annotation::title(&found)),
                    page: Page::of_annotation(&found),
                    top: 0,
                }
            }
        };
        self.earlier.push(std::mem::replace(&mut self.here, next));
    }

    fn summary(&self, profile: &Profile) -> String {
        let selection = &self.here.selection;
        let mut line = text::totals(profile, selection.event);
        for Filter { key, wanted } in &selection.filters {
            line += &format!(", only {} {}", key.name(), wanted.join(","));
        }
        printable(&format!("{line}. {}", text::losses(profile)))
    }

    pub fn draw(&mut self, terminal: &mut Terminal, profile: &Profile) -> io::Result<()> {
        let tabs = TABS.iter().enumerate().map(|(index, (_, name))| {
            let tab = Span::raw(format!(" {} {name} ", index + 1));
            if index == self.here.tab {
                tab.reversed()
            } else {
                tab
            }
        });
        let mut lines = vec![
            Line::raw(self.summary(profile)),
            self.here
                .title
                .clone()
                .map_or_else(|| tabs.collect(), Line::raw),
            Line::raw(format!("  {}", self.here.page.titles)).bold(),
        ];
        let footer = match self.is_typing {
            true => format!("search: {}", self.query),
            false => self.message.clone().unwrap_or(HELP.into()),
        };

        self.height = usize::from(terminal.size()?.height)
            .saturating_sub(lines.len() + 1)
            .max(1);
        let Visit { page, top, .. } = &mut self.here;
        let visible = page.visible();
        let at = visible.partition_point(|&index| index < page.cursor);
        *top = (*top).clamp((at + 1).saturating_sub(self.height), at);
        lines.extend(visible.iter().skip(*top).take(self.height).map(|&index| {
            let item = &page.items[index];
            let line = Line::styled(
                format!("{} {}", page.marker(index), item.text),
                style(item.heat),
            );
            if index == page.cursor {
                line.reversed()
            } else {
                line
            }
        }));
        terminal.draw(|frame| {
            let parts = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]);
            let [body, bottom] = parts.areas(frame.area());
            frame.render_widget(Paragraph::new(lines), body);
            frame.render_widget(Line::raw(printable(&footer)), bottom);
        })?;
        Ok(())
    }
}
