// SPDX-License-Identifier: MIT OR Apache-2.0

//! Takes the kernel's functions from /proc/kallsyms, and those of modules as they are loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::{build_id, now};
use crate::{KernelSymbol, KernelSymbols};

/// kallsyms has no sizes, so a table's last function reaches to the next symbol, or this far.
const MAX_LAST_FUNCTION: u64 = 64 << 10;

/// Each live module's name and address.
type Modules = BTreeSet<(String, String)>;

pub(super) struct Kallsyms {
    modules: Modules,
    /// When `modules` was read.
    checked: u64,
}

impl Kallsyms {
    /// Reads every table.
    pub(super) fn read() -> (Self, Vec<KernelSymbols>) {
        (
            Self {
                checked: now(),
                modules: modules(),
            },
            read_tables(),
        )
    }

    /// The tables of the modules loaded since the last call.
    pub(super) fn new_modules(&mut self) -> Vec<KernelSymbols> {
        let time = std::mem::replace(&mut self.checked, now());
        let before = std::mem::replace(&mut self.modules, modules());
        let new: Vec<_> = self
            .modules
            .difference(&before)
            .map(|(name, _)| name)
            .collect();
        if new.is_empty() {
            return Vec::new();
        }
        let tables = read_tables().into_iter();
        let tables = tables.filter(|table| table.module.as_ref().is_some_and(|m| new.contains(&m)));
        tables
            .map(|table| KernelSymbols { time, ..table })
            .collect()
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

fn read_tables() -> Vec<KernelSymbols> {
    let bytes = fs::read("/proc/kallsyms").unwrap_or_default();
    let mut tables = split(&String::from_utf8_lossy(&bytes));
    for table in &mut tables {
        table.build_id = match &table.module {
            None => build_id::of_notes("/sys/kernel/notes"),
            Some(name) => {
                build_id::of_notes(&format!("/sys/module/{name}/notes/.note.gnu.build-id"))
            }
        };
    }
    tables
}

/// Makes a table for the image and one for each module.
fn split(text: &str) -> Vec<KernelSymbols> {
    let mut tables = BTreeMap::new();
    let mut others = Vec::new();
    for line in text.lines() {
        let Some(KernelSymbol {
            address, module, ..
        }) = KernelSymbol::parse(line)
        else {
            others.extend(
                line.split_once(' ')
                    .and_then(|(a, _)| u64::from_str_radix(a, 16).ok()),
            );
            continue;
        };
        // BPF programs lie scattered among the modules, so each is a table of its own.
        let key = (module, (module == Some("bpf")).then_some(address));
        let table = tables.entry(key).or_insert_with(|| KernelSymbols {
            module: module.map(String::from),
            start: address,
            ..KernelSymbols::default()
        });
        (table.start, table.end) = (table.start.min(address), table.end.max(address));
        table.text.extend([line, "\n"]);
    }
    others.extend(tables.values().map(|table| table.start));
    others.sort_unstable();
    let close = |table: KernelSymbols| {
        let next = others.get(others.partition_point(|&address| address <= table.end));
        let end = table
            .end
            .saturating_add(MAX_LAST_FUNCTION)
            .min(*next.unwrap_or(&u64::MAX));
        KernelSymbols { end, ..table }
    };
    tables.into_values().map(close).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_gets_a_table_that_ends_at_the_next_symbol() {
        let text = "9000 T first\n9100 t last\n9200 D data\n\
            2040 t late\t[a]\n2000 t early\t[a]\n2000 t $x\t[a]\n3000 T only\t[b]\n3100 b zero\t[b]\n";
        let tables = split(text);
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
            (Some("a"), 0x2000, 0x3000, vec!["late", "early"]),
            (Some("b"), 0x3000, 0x3100, vec!["only"]),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn hidden_addresses_make_no_table() {
        assert_eq!(
            split("0000000000000000 T first\n0000000000000000 t f\t[a]\n"),
            []
        );
    }
}
