// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps the kernel's symbols as its code comes and goes, and gives out those that samples need.

mod table;

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use pmi_recording::KernelSymbols;

use crate::build_id;
use crate::clock::{now, SECOND};
use crate::pages::PAGE;
use table::{split, Table};

/// Each live module's name and address.
type Modules = BTreeSet<(String, String)>;

pub(crate) struct Kallsyms {
    /// In order of arrival.
    tables: Vec<Table>,
    /// Whether tables are given out page by page, and not whole.
    trims: bool,
    modules: Modules,
    /// When `modules` was read.
    checked: u64,
    /// What the sink has yet to get.
    pub(crate) outbox: Vec<KernelSymbols>,
}

impl Kallsyms {
    /// Reads every table.
    pub(crate) fn read(trims: bool) -> Self {
        let mut kallsyms = Self {
            checked: now(),
            modules: modules(),
            tables: read_tables(),
            trims,
            outbox: Vec::new(),
        };
        kallsyms.start_over();
        kallsyms
    }

    /// Forgets what was given out, for a new file.
    pub(crate) fn start_over(&mut self) {
        for table in &mut self.tables {
            table.given.clear();
            if !self.trims {
                self.outbox.push(table.whole());
            } else if table.head.module.is_none() && table.head.time == 0 {
                self.outbox.push(table.opening());
            }
        }
    }

    fn add(&mut self, table: Table) {
        if !self.trims {
            self.outbox.push(table.whole());
        }
        self.tables.push(table);
    }

    /// Takes in code that the kernel made at `time`, such as a BPF program, or without a `name`
    /// its removal.
    pub(crate) fn generated(
        &mut self,
        time: u64,
        code: Range<u64>,
        module: &str,
        name: Option<&str>,
    ) {
        let line = name.map(|name| format!("{:x} t {name}\t[{module}]\n", code.start));
        let mut table = Table::new(line.unwrap_or_default());
        table.head.module = Some(module.into());
        (table.head.time, table.head.start, table.head.end) = (time, code.start, code.end);
        self.add(table);
    }

    /// Takes in the modules loaded since the last call. If there are any, it returns a time at
    /// which they were absent.
    pub(crate) fn look_for_modules(&mut self) -> Option<u64> {
        let time = std::mem::replace(&mut self.checked, now());
        let before = std::mem::replace(&mut self.modules, modules());
        let new: Vec<_> = self
            .modules
            .difference(&before)
            .map(|module| module.0.clone())
            .collect();
        if new.is_empty() {
            return None;
        }
        for mut table in read_tables() {
            if table
                .head
                .module
                .as_ref()
                .is_some_and(|name| new.contains(name))
            {
                table.head.time = time;
                self.add(table);
            }
        }
        Some(time)
    }

    /// Gives out the functions of the page at `address`, as of `time`.
    pub(crate) fn sampled(&mut self, address: u64, time: u64) {
        if !self.trims {
            return;
        }
        let page = address..address.saturating_add(PAGE);
        for table in &mut self.tables {
            if table.overlaps(&page) && table.head.time <= time && table.given.insert(address) {
                let piece = table.within(&page);
                match self.outbox.last_mut() {
                    Some(last) if last.table() == piece.table() => last.text += &piece.text,
                    _ => self.outbox.push(piece),
                }
            }
        }
    }

    /// Drops the code that was unloaded well before `time`. The mark of its removal is given out
    /// first, if anything that it overrides was.
    pub(crate) fn settle(&mut self, time: u64) {
        let is_old_removal = |table: &Table| table.is_empty() && table.head.time + SECOND < time;
        while let Some(index) = self.tables.iter().position(is_old_removal) {
            let removal = self.tables.remove(index).head;
            let mut was_given = false;
            self.tables.retain(|table| {
                let is_gone = table.head.start == removal.start && table.head.time < removal.time;
                was_given |= is_gone && !table.given.is_empty();
                !is_gone
            });
            if was_given {
                self.outbox.push(removal);
            }
        }
    }
}

/// A module's names can be any bytes, and must not cost the others theirs.
fn text_of(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn modules() -> Modules {
    let text = text_of("/proc/modules");
    let live = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, _, _, _, "Live", address, ..] => Some((name.into(), address.into())),
        _ => None,
    };
    text.lines().filter_map(live).collect()
}

fn read_tables() -> Vec<Table> {
    let mut tables = split(text_of("/proc/kallsyms"));
    for Table { head, .. } in &mut tables {
        head.build_id = build_id::of_notes(&match &head.module {
            None => "/sys/kernel/notes".into(),
            Some(name) => format!("/sys/module/{name}/notes/.note.gnu.build-id"),
        });
    }
    tables
}
