// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps the kernel's symbols as its code comes and goes, and gives out those that samples need.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::ops::Range;

use pmi_recording::{KernelSymbol, KernelSymbols};

use crate::build_id;
use crate::clock::{now, SECOND};
use crate::pages::PAGE;

/// kallsyms has no sizes, so a table's last function reaches to the next symbol, or this far.
const MAX_LAST_FUNCTION: u64 = 64 << 10;

/// Each live module's name and address.
type Modules = BTreeSet<(String, String)>;

/// The functions of the image, of a module or of a BPF program; none for code that was unloaded.
#[derive(Default)]
struct Table {
    /// Without its text.
    head: KernelSymbols,
    text: String,
    /// Each function's address and line, by address.
    lines: Vec<(u64, Range<usize>)>,
    /// The pages whose functions were given out.
    given: HashSet<u64>,
}

impl Table {
    fn push(&mut self, address: u64, line: &str) {
        let start = self.text.len();
        self.text.extend([line, "\n"]);
        self.lines.push((address, start..self.text.len()));
    }

    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.head.start < range.end && range.start < self.head.end
    }

    fn piece<'a>(&self, lines: impl IntoIterator<Item = &'a (u64, Range<usize>)>) -> KernelSymbols {
        let text = lines
            .into_iter()
            .map(|(_, line)| &self.text[line.clone()])
            .collect();
        KernelSymbols {
            text,
            ..self.head.clone()
        }
    }

    /// The functions that have code in `page`, under all their names.
    fn within(&self, page: &Range<u64>) -> KernelSymbols {
        let below = |address| self.lines.partition_point(|line| line.0 < address);
        let running_in = self.lines[..below(page.start + 1)].last();
        let first = below(running_in.map_or(page.start, |line| line.0));
        self.piece(&self.lines[first..below(page.end)])
    }

    /// Enough of the image to line up a vmlinux with it: up to its first ordinary global function.
    fn opening(&self) -> KernelSymbols {
        let is_ordinary = |(_, line): &&(u64, Range<usize>)| {
            let symbol = KernelSymbol::parse(&self.text[line.clone()]);
            symbol.is_some_and(|symbol| symbol.global && !symbol.name.starts_with('_'))
        };
        let at_start = self
            .lines
            .iter()
            .take_while(|line| line.0 == self.head.start);
        self.piece(at_start.chain(self.lines.iter().find(is_ordinary)))
    }
}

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
                self.outbox.push(table.piece(&table.lines));
            } else if table.head.module.is_none() && table.head.time == 0 {
                self.outbox.push(table.opening());
            }
        }
    }

    fn add(&mut self, table: Table) {
        if !self.trims {
            self.outbox.push(table.piece(&table.lines));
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
        let mut table = Table::default();
        table.head.module = Some(module.into());
        (table.head.time, table.head.start, table.head.end) = (time, code.start, code.end);
        if let Some(name) = name {
            table.push(
                code.start,
                &format!("{:x} t {name}\t[{module}]", code.start),
            );
        }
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
                self.outbox.push(table.within(&page));
            }
        }
    }

    /// Drops the code that was unloaded well before `time`. The mark of its removal is given out
    /// first, if anything that it overrides was.
    pub(crate) fn settle(&mut self, time: u64) {
        let is_old_removal =
            |table: &Table| table.lines.is_empty() && table.head.time + SECOND < time;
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

fn modules() -> Modules {
    let text = fs::read_to_string("/proc/modules").unwrap_or_default();
    let live = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, _, _, _, "Live", address, ..] => Some((name.into(), address.into())),
        _ => None,
    };
    text.lines().filter_map(live).collect()
}

fn read_tables() -> Vec<Table> {
    let bytes = fs::read("/proc/kallsyms").unwrap_or_default();
    let mut tables = split(&String::from_utf8_lossy(&bytes));
    for Table { head, .. } in &mut tables {
        head.build_id = build_id::of_notes(&match &head.module {
            None => "/sys/kernel/notes".into(),
            Some(name) => format!("/sys/module/{name}/notes/.note.gnu.build-id"),
        });
    }
    tables
}

/// Makes a table for the image and one for each module.
fn split(text: &str) -> Vec<Table> {
    let mut tables: BTreeMap<_, Table> = BTreeMap::new();
    let mut others = Vec::new();
    for line in text.lines() {
        let Some(KernelSymbol {
            address, module, ..
        }) = KernelSymbol::parse(line)
        else {
            let address = line.split(' ').next();
            others.extend(address.and_then(|hex| u64::from_str_radix(hex, 16).ok()));
            continue;
        };
        // BPF programs lie scattered among the modules, so each is a table of its own.
        let key = (module, (module == Some("bpf")).then_some(address));
        tables.entry(key).or_default().push(address, line);
    }
    for table in tables.values_mut() {
        table.lines.sort_by_key(|line| line.0);
        others.push(table.lines[0].0);
    }
    others.sort_unstable();
    let close = |((module, _), mut table): ((Option<&str>, _), Table)| {
        let (first, last) = (table.lines[0].0, table.lines[table.lines.len() - 1].0);
        let next = others.get(others.partition_point(|&address| address <= last));
        table.head.module = module.map(String::from);
        table.head.start = first;
        table.head.end = last
            .saturating_add(MAX_LAST_FUNCTION)
            .min(*next.unwrap_or(&u64::MAX));
        table
    };
    tables.into_iter().map(close).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_gets_a_table_that_ends_at_the_next_symbol() {
        let text = "9000 T first\n9100 t last\n9200 D data\n\
            2040 t late\t[a]\n2000 t early\t[a]\n2000 t $x\t[a]\n3000 T only\t[b]\n3100 b zero\t[b]\n";
        let tables: Vec<_> = split(text).iter().map(|t| t.piece(&t.lines)).collect();
        let found: Vec<_> = tables
            .iter()
            .map(|t| {
                (
                    t.module.as_deref(),
                    t.start,
                    t.end,
                    t.symbols().map(|s| s.name).collect(),
                )
            })
            .collect();
        let expected = [
            (None, 0x9000, 0x9200, vec!["first", "last"]),
            (Some("a"), 0x2000, 0x3000, vec!["early", "late"]),
            (Some("b"), 0x3000, 0x3100, vec!["only"]),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn hidden_addresses_make_no_table() {
        assert!(split("0000000000000000 T first\n0000000000000000 t f\t[a]\n").is_empty());
    }

    #[test]
    fn a_page_gets_the_function_that_runs_into_it_and_those_that_start_in_it() {
        let text = "1000 T before\n1f00 T long\n1f00 t alias\n2800 t inside\n3000 t after\n";
        let piece = split(text)[0].within(&(0x2000..0x3000));
        let names: Vec<_> = piece.symbols().map(|symbol| symbol.name).collect();
        assert_eq!(names, ["long", "alias", "inside"]);
    }
}
