// SPDX-License-Identifier: MIT OR Apache-2.0

//! Functions by address.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// How widely a symbol is visible. Among aliases, the first kind here names the function.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Binding {
    Global,
    Local,
    Weak,
}

/// A function, under the name that the linker knows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symbol {
    pub start: u64,
    pub end: u64,
    pub name: Box<str>,
    pub binding: Binding,
    /// False for a label, whose `end` is only a bound: it lasts until the next symbol.
    pub sized: bool,
    /// The source file of a local function.
    pub source: Option<Rc<str>>,
}

impl Symbol {
    /// A global function of known size.
    pub fn new(Range { start, end }: Range<u64>, name: &str) -> Self {
        Self {
            start,
            end,
            name: name.into(),
            binding: Binding::Global,
            sized: true,
            source: None,
        }
    }

    pub fn is_global(&self) -> bool {
        self.binding == Binding::Global
    }
}

/// Functions in order of address, one for each start.
#[derive(Debug, Default)]
pub(crate) struct Table {
    symbols: Vec<Symbol>,
    /// By start: what tells apart the functions that share a name.
    origins: OnceCell<FxHashMap<u64, Rc<str>>>,
}

impl Table {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        // Aliases are ranked as perf ranks them, so that the two tools agree on names.
        fn rank(s: &Symbol) -> impl Ord + '_ {
            let underscores = s.name.bytes().take_while(|&byte| byte == b'_').count();
            let length = Reverse(s.name.len());
            (!s.sized, s.binding, underscores, length, &s.name)
        }
        symbols.sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| rank(a).cmp(&rank(b))));

        let mut kept: Vec<Symbol> = Vec::with_capacity(symbols.len());
        for symbol in symbols {
            if let Some(last) = kept.last_mut().filter(|last| symbol.start < last.end) {
                if last.start == symbol.start || (last.sized && !symbol.sized) {
                    continue;
                }
                if last.sized && symbol.end < last.end {
                    continue;
                }
                last.end = symbol.start;
            }
            if symbol.start < symbol.end {
                kept.push(symbol);
            }
        }
        Self {
            symbols: kept,
            origins: OnceCell::new(),
        }
    }

    pub fn with(mut self, more: Vec<Symbol>) -> Self {
        self.symbols.extend(more);
        Self::new(self.symbols)
    }

    pub fn find(&self, address: u64) -> Option<&Symbol> {
        let after = self
            .symbols
            .partition_point(|symbol| symbol.start <= address);
        self.symbols[..after]
            .last()
            .filter(|found| address < found.end)
    }

    pub fn all(&self) -> &[Symbol] {
        &self.symbols
    }

    /// If other functions have the name of `symbol`: its source file, with a number if need be.
    /// Unlike its address, those survive a rebuild.
    pub fn origin(&self, symbol: &Symbol) -> Option<Rc<str>> {
        let origins = self.origins.get_or_init(|| self.tell_apart());
        origins.get(&symbol.start).cloned()
    }

    fn tell_apart(&self) -> FxHashMap<u64, Rc<str>> {
        let mut counts: FxHashMap<&str, u32> = FxHashMap::default();
        for symbol in &self.symbols {
            *counts.entry(&symbol.name).or_default() += 1;
        }
        let mut groups: FxHashMap<_, Vec<u64>> = FxHashMap::default();
        for symbol in self.symbols.iter().filter(|s| counts[&*s.name] > 1) {
            groups
                .entry((&symbol.name, &symbol.source))
                .or_default()
                .push(symbol.start);
        }
        let mut origins = FxHashMap::default();
        for ((_, source), starts) in groups {
            for (number, &start) in (1..).zip(&starts) {
                let origin = match (source, starts.len()) {
                    (None, 1) => continue,
                    (Some(source), 1) => source.clone(),
                    (Some(source), _) => format!("{source} #{number}").into(),
                    (None, _) => format!("#{number}").into(),
                };
                origins.insert(start, origin);
            }
        }
        origins
    }
}

/// Whether `name` marks a place for the tools, such as `$x` or a section's start.
pub(super) fn is_marker(name: &str) -> bool {
    let is_bound = name.ends_with("_text_start") || name.ends_with("_text_end");
    name.is_empty()
        || name.starts_with('$')
        || name.starts_with(".L")
        || (name.starts_with("__") && is_bound)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol(name: &str, start: u64, end: u64, sized: bool) -> Symbol {
        Symbol {
            sized,
            ..Symbol::new(start..end, name)
        }
    }

    #[test]
    fn labels_aliases_and_gaps() {
        let table = Table::new(vec![
            symbol("__read", 0x10, 0x20, true),
            symbol("read", 0x10, 0x20, true),
            symbol("inner_label", 0x18, 0x100, false),
            symbol("label", 0x30, 0x100, false),
            symbol("next", 0x40, 0x44, true),
        ]);
        let name = |address| table.find(address).map(|symbol| &*symbol.name);
        assert_eq!(name(0xf), None);
        assert_eq!(name(0x1c), Some("read"));
        assert_eq!(name(0x20), None);
        assert_eq!(name(0x3f), Some("label"));
        assert_eq!(name(0x40), Some("next"));
        assert_eq!(name(0x44), None);
    }
}
