// SPDX-License-Identifier: MIT OR Apache-2.0

//! Functions by address.

use std::cmp::Reverse;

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
}

impl Symbol {
    pub fn is_global(&self) -> bool {
        self.binding == Binding::Global
    }
}

/// Functions in order of address, one for each start.
#[derive(Debug, Default)]
pub(crate) struct Table(Vec<Symbol>);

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
        Self(kept)
    }

    pub fn find(&self, address: u64) -> Option<&Symbol> {
        let after = self.0.partition_point(|symbol| symbol.start <= address);
        self.0[..after].last().filter(|found| address < found.end)
    }

    pub fn all(&self) -> &[Symbol] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol(name: &str, start: u64, end: u64, sized: bool) -> Symbol {
        Symbol {
            start,
            end,
            name: name.into(),
            binding: Binding::Global,
            sized,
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
