// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the browser can show, each as a list of lines with a cursor.

use pmi_analysis::annotate::Annotation;
use pmi_analysis::report::{Filter, Key, Report, Row, Selection, Value};
use pmi_analysis::tree::{call_tree, Direction};
use pmi_analysis::Profile;

use super::view::View;
use super::{annotation, text};
use crate::ui::table::Table;

/// A tree leaves out the nodes below one part in this many, which would show as 0.00%.
const FINEST: u64 = 20_000;
/// The nodes of a top-down tree that have this percentage start out open.
const OPEN_FROM: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Rows,
    Tree(Direction),
    Threads,
    Libraries,
    Vms,
}

/// What Enter does on a line.
#[derive(Clone)]
pub enum Action {
    None,
    Annotate {
        function: String,
        dso: Option<String>,
    },
    Narrow(Filter),
}

pub struct Item {
    pub text: String,
    pub heat: f64,
    pub action: Action,
    depth: usize,
    is_open: bool,
}

#[derive(Default)]
pub struct Page {
    pub titles: String,
    /// In a tree, each is followed by its subtrees.
    pub items: Vec<Item>,
    /// The index of an item whose ancestors are all open.
    pub cursor: usize,
}

fn annotate(function: &Value, dso: Option<String>) -> Action {
    let function = match function {
        Value::Function {
            name,
            origin: Some(origin),
            ..
        } => format!("{name} ({origin})"),
        other => other.to_string(),
    };
    Action::Annotate { function, dso }
}

fn action(keys: &[Key], row: &Row) -> Action {
    let value = |wanted| {
        keys.iter()
            .position(|&key| key == wanted)
            .map(|at| &row.values[at])
    };
    if let Some(function) = value(Key::Symbol) {
        return annotate(function, value(Key::Dso).map(Value::to_string));
    }
    // Names of VMs need not be unique.
    let pid = row
        .vm()
        .and_then(|vm| vm.pid)
        .filter(|_| keys[0] == Key::Vm);
    let wanted = pid.map_or_else(|| row.values[0].to_string(), |pid| pid.to_string());
    Action::Narrow(Filter {
        key: keys[0],
        wanted: vec![wanted],
    })
}

impl Page {
    /// `keys` are those of the tab of rows.
    pub fn of_tab(profile: &Profile, selection: &Selection, tab: Tab, keys: &[Key]) -> Self {
        let keys = match tab {
            Tab::Tree(direction) => return Self::of_tree(profile, selection, direction),
            Tab::Rows => keys,
            Tab::Threads => &[Key::Tid, Key::Comm],
            Tab::Libraries => &[Key::Dso],
            Tab::Vms => &[Key::Vm],
        };
        let report = Report::new(profile, selection, keys, false);
        let view = View {
            profile,
            keys,
            totals: false,
            calls: false,
        };
        let mut page = Self::of_table(&text::table(&view, &report));
        for (item, row) in page.items.iter_mut().zip(&report.rows) {
            item.action = action(keys, row);
        }
        page
    }

    fn of_tree(profile: &Profile, selection: &Selection, direction: Direction) -> Self {
        let (_, whole) = profile.totals(selection.event);
        let nodes = call_tree(profile, selection, direction, whole / FINEST);
        let mut page = Self::of_table(&text::tree(&nodes, whole));
        for (item, node) in page.items.iter_mut().zip(&nodes) {
            item.action = annotate(&node.function, Some(node.dso.to_string()));
            item.depth = node.depth;
            item.is_open = direction == Direction::TopDown && node.total >= whole / 100 * OPEN_FROM;
        }
        page
    }

    /// The hot source lines, and under them the instructions.
    pub fn of_annotation(found: &Annotation) -> Self {
        let plain = |text: &str| Item {
            text: text.into(),
            heat: 0.0,
            action: Action::None,
            depth: 0,
            is_open: false,
        };
        let mut page = Self::of_table(&annotation::lines(found));
        if found.lines.is_empty() {
            page.titles = annotation::NO_LINES.into();
        }
        let code = Self::of_table(&annotation::instructions(found));
        page.items.extend([plain(""), plain(&code.titles)]);
        page.items.extend(code.items);
        page
    }

    fn of_table(table: &Table) -> Self {
        let mut lines = table.lines();
        let titles = lines.next().unwrap_or_default();
        let items = lines.zip(&table.rows).map(|(text, row)| Item {
            text,
            heat: row.heat,
            action: Action::None,
            depth: 0,
            is_open: false,
        });
        Self {
            titles,
            items: items.collect(),
            cursor: 0,
        }
    }

    /// The indices of the items that no closed node hides.
    pub fn visible(&self) -> Vec<usize> {
        let mut deepest = 0;
        let shown = self.items.iter().enumerate().filter(|(_, item)| {
            let is_shown = item.depth <= deepest;
            if is_shown {
                deepest = item.depth + usize::from(item.is_open);
            }
            is_shown
        });
        shown.map(|(index, _)| index).collect()
    }

    /// `+` for a closed node, `-` for an open one, and a space for a leaf.
    pub fn marker(&self, index: usize) -> char {
        let item = &self.items[index];
        match self
            .items
            .get(index + 1)
            .is_some_and(|next| next.depth > item.depth)
        {
            false => ' ',
            true if item.is_open => '-',
            true => '+',
        }
    }

    pub fn scroll(&mut self, lines: isize) {
        let visible = self.visible();
        let at = visible.partition_point(|&index| index < self.cursor);
        let at = at
            .saturating_add_signed(lines)
            .min(visible.len().saturating_sub(1));
        self.cursor = visible.get(at).copied().unwrap_or(0);
    }

    pub fn open(&mut self) {
        if let Some(item) = self.items.get_mut(self.cursor) {
            item.is_open = true;
        }
    }

    /// Closes the node at the cursor, or else moves to its parent.
    pub fn close(&mut self) {
        if self.items.is_empty() {
            return;
        }
        match self.marker(self.cursor) {
            '-' => self.items[self.cursor].is_open = false,
            _ => self.cursor = self.parent(self.cursor).unwrap_or(self.cursor),
        }
    }

    fn parent(&self, index: usize) -> Option<usize> {
        self.items[..index]
            .iter()
            .rposition(|item| item.depth < self.items[index].depth)
    }

    /// Goes to the first item that holds `text` in any case, from `skip` past the cursor and
    /// round the end. Returns whether there is one.
    pub fn find(&mut self, text: &str, skip: usize) -> bool {
        let (text, count) = (text.to_lowercase(), self.items.len());
        let mut order = (0..count).map(|step| (self.cursor + skip + step) % count);
        let Some(found) = order.find(|&at| self.items[at].text.to_lowercase().contains(&text))
        else {
            return false;
        };
        self.cursor = found;
        let mut at = found;
        while let Some(parent) = self.parent(at) {
            self.items[parent].is_open = true;
            at = parent;
        }
        true
    }
}
