// SPDX-License-Identifier: MIT OR Apache-2.0

//! The lines of /proc/kallsyms for one piece of the kernel.
//!
//! The image has some hundred thousand, in order of address. They are searched where they lie,
//! because to parse them all would take longer than many a recording.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use pmi_recording::{KernelSymbol, KernelSymbols};

/// kallsyms has no sizes, so a table's last function reaches to the next symbol, or this far.
const MAX_LAST_FUNCTION: u64 = 64 << 10;

/// The functions of the image, of a module or of a BPF program; none for code that was unloaded.
#[derive(Default)]
pub(super) struct Table {
    /// Without its text.
    pub(super) head: KernelSymbols,
    /// In order of address. Lines of data may lie between those of functions.
    text: String,
    /// Where each line is in it, with its newline.
    lines: Vec<Range<usize>>,
    /// The pages whose functions were given out.
    pub(super) given: HashSet<u64>,
}

/// A line's address as it is written, and the rest.
#[inline]
fn fields(line: &str) -> (&[u8], &[u8]) {
    let bytes = line.as_bytes();
    // All of a real kernel's have 16 digits.
    let length = match bytes.get(16) {
        Some(b' ') if bytes[0] == b'f' => 16,
        _ => line.find(' ').unwrap_or(0),
    };
    (&bytes[..length], &bytes[length..])
}

fn address_of(line: &str) -> u64 {
    u64::from_str_radix(&line[..fields(line).0.len()], 16).unwrap_or(0)
}

/// A test for lines. Their addresses have no leading zero, so they compare as their digits do.
fn lies_below(address: u64) -> impl Fn(&str) -> bool {
    let wanted = format!("{address:x}").into_bytes();
    move |line| {
        let digits = fields(line).0;
        (digits.len(), digits) < (wanted.len(), &wanted)
    }
}

impl Table {
    pub(super) fn new(text: String) -> Self {
        let mut start = 0;
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let lines = ends.map(|end| std::mem::replace(&mut start, end)..end);
        Self {
            lines: lines.collect(),
            text,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.head.start < range.end && range.start < self.head.end
    }

    fn line(&self, place: &Range<usize>) -> &str {
        &self.text[place.clone()]
    }

    /// Those of `lines` that are of code, without mapping symbols.
    fn functions<'a>(
        &'a self,
        lines: &'a [Range<usize>],
    ) -> impl DoubleEndedIterator<Item = &'a str> {
        let lines = lines.iter().map(|place| self.line(place));
        lines.filter(|line| match fields(line).1 {
            [b' ', b'T' | b't' | b'W' | b'w', b' ', first, ..] => *first != b'$',
            _ => false,
        })
    }

    /// How many lines lie below `address`.
    fn below(&self, address: u64) -> usize {
        let is_below = lies_below(address);
        (self.lines).partition_point(|place| is_below(self.line(place)))
    }

    fn piece<'a>(&self, lines: impl Iterator<Item = &'a str>) -> KernelSymbols {
        KernelSymbols {
            text: lines.collect(),
            ..self.head.clone()
        }
    }

    pub(super) fn whole(&self) -> KernelSymbols {
        self.piece(self.functions(&self.lines))
    }

    /// The functions that have code in `page`, under all their names.
    pub(super) fn within(&self, page: &Range<u64>) -> KernelSymbols {
        let (before, after) = self.lines.split_at(self.below(page.start + 1));
        let mut earlier = self.functions(before).rev().peekable();
        let running_in = earlier.peek().map(|&line| fields(line).0);
        let is_running_in = |line: &&str| Some(fields(line).0) == running_in;
        let names: Vec<_> = earlier.take_while(is_running_in).collect();
        let is_inside = lies_below(page.end);
        let inside = after.iter().take_while(|place| is_inside(self.line(place)));
        let inside = self.functions(&after[..inside.count()]);
        self.piece(names.into_iter().rev().chain(inside))
    }

    /// Enough of the image to line up a vmlinux with it: up to its first ordinary global function.
    pub(super) fn opening(&self) -> KernelSymbols {
        let is_ordinary = |line: &&str| {
            let symbol = KernelSymbol::parse(line);
            symbol.is_some_and(|symbol| symbol.global && !symbol.name.starts_with('_'))
        };
        let all = || self.functions(&self.lines);
        let at_start = all().take_while(|line| address_of(line) == self.head.start);
        self.piece(at_start.chain(all().find(is_ordinary)))
    }
}

/// Makes a table for the image and one for each module.
pub(super) fn split(mut text: String) -> Vec<Table> {
    // The image comes first, and only a module's lines have a tab.
    let before_tab = &text[..text.find('\t').unwrap_or(text.len())];
    let modules = text.split_off(before_tab.rfind('\n').map_or(0, |end| end + 1));
    let mut lines: Vec<_> = modules
        .lines()
        .map(|line| (address_of(line), line))
        .collect();
    lines.sort_by_key(|line| line.0);

    let mut texts = BTreeMap::from([((None, None), text)]);
    for &(address, line) in &lines {
        if let Some(name) = KernelSymbol::parse(line).and_then(|symbol| symbol.module) {
            // BPF programs lie scattered among the modules, so each is a table of its own.
            let key = (Some(name), (name == "bpf").then_some(address));
            texts.entry(key).or_default().extend([line, "\n"]);
        }
    }
    let close = |((module, _), text): ((Option<&str>, _), String)| {
        let mut table = Table::new(text);
        let first = table.functions(&table.lines).next().map(address_of)?;
        let last = table.functions(&table.lines).next_back().map(address_of);
        // Hidden addresses are all zero.
        let last = last.filter(|&last| last != 0)?;
        let own = table.lines.get(table.below(last.saturating_add(1)));
        let own = own.map(|place| address_of(table.line(place)));
        let other = lines.get(lines.partition_point(|line| line.0 <= last));
        let bounds = own.into_iter().chain(other.map(|line| line.0));
        table.head.module = module.map(String::from);
        table.head.start = first;
        table.head.end = bounds.fold(last.saturating_add(MAX_LAST_FUNCTION), u64::min);
        Some(table)
    };
    texts.into_iter().filter_map(close).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_gets_a_table_that_ends_at_the_next_symbol() {
        let text = "9000 T first\n9100 t last\n9200 D data\n\
            2040 t late\t[a]\n2000 t early\t[a]\n2000 t $x\t[a]\n3000 T only\t[b]\n3100 b zero\t[b]\n";
        let tables: Vec<_> = split(text.into()).iter().map(Table::whole).collect();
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
        assert!(split("0000000000000000 T first\n0000000000000000 t f\t[a]\n".into()).is_empty());
    }

    #[test]
    fn a_page_gets_the_function_that_runs_into_it_and_those_that_start_in_it() {
        let text = "1000 T before\n1f00 T long\n1f00 t alias\n2800 t inside\n3000 t after\n";
        let piece = split(text.into())[0].within(&(0x2000..0x3000));
        let names: Vec<_> = piece.symbols().map(|symbol| symbol.name).collect();
        assert_eq!(names, ["long", "alias", "inside"]);
    }

    #[test]
    fn the_search_agrees_with_reading_every_line() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut text, mut address) = (String::from("1000 T first\n"), 0x1000);
            for _ in 0..random.usize(0..60) {
                address += 0x100 * random.u64(0..4);
                let kind = random.choice(["T", "t", "D"]).unwrap();
                text += &format!("{address:x} {kind} {}\n", "x".repeat(random.usize(1..40)));
            }
            let all: Vec<_> = text.lines().filter_map(KernelSymbol::parse).collect();
            let start = 0x100 * random.u64(0x10..0x90);
            let before = all
                .iter()
                .map(|s| s.address)
                .filter(|&at| at <= start)
                .max();
            let wanted = before.unwrap()..start + 0x400;
            let expected = all.iter().filter(|s| wanted.contains(&s.address));
            let piece = split(text.clone())[0].within(&(start..wanted.end));
            let line = |s: &KernelSymbol| (s.address, s.name.to_owned());
            assert!(
                piece.symbols().map(|s| line(&s)).eq(expected.map(line)),
                "{text}"
            );
        }
    }
}
