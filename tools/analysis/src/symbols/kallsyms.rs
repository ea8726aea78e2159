// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a table from a copy of /proc/kallsyms, a System.map or the output of nm.

use std::ops::Range;

use super::table::{is_marker, Binding, Symbol, Table};

/// Where the text gives no size: past this, an address is more likely in code that is not listed.
const LONGEST_FUNCTION: u64 = 1 << 20;

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').split(['\r', '\n'])
}

pub(crate) fn table(text: &str) -> Table {
    Table::new(lines(text).filter_map(function).collect())
}

/// From the first function that is in no module to the start of the last.
pub(crate) fn image(text: &str) -> Range<u64> {
    let own = lines(text).filter(|line| !line.trim_ascii_end().ends_with(']'));
    let starts = own.filter_map(function).map(|symbol| symbol.start);
    let (first, last) = starts.fold((u64::MAX, 0), |(a, b), at| (a.min(at), b.max(at)));
    first..last
}

/// Reads `ADDRESS [SIZE] TYPE NAME [[MODULE]]`. A demangled name can hold spaces.
fn function(line: &str) -> Option<Symbol> {
    fn field(text: &str) -> Option<(&str, &str)> {
        text.trim_ascii_start().split_once([' ', '\t'])
    }
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (address, rest) = field(line)?;
    let (size, (kind, rest)) = match field(rest)? {
        (size, rest) if size.len() > 1 => (hex(size)?, field(rest)?),
        kind_and_rest => (0, kind_and_rest),
    };
    let binding = match kind {
        "T" | "i" => Binding::Global,
        "t" | "w" | "W" => Binding::Local,
        _ => return None,
    };
    // kallsyms puts a tab before the module, and `nm -l` before the source line.
    let name = rest.trim_ascii().split('\t').next()?;
    let name = match name.rsplit_once(" [") {
        Some((name, module)) if module.ends_with(']') && !module.contains([' ', ':']) => name,
        _ => name,
    };
    // Hidden addresses are all zero.
    let start = hex(address).filter(|&address| address != 0 && !is_marker(name))?;
    let end = start.saturating_add(if size > 0 { size } else { LONGEST_FUNCTION });
    Some(Symbol {
        binding,
        sized: size > 0,
        ..Symbol::new(start..end, name.trim_ascii_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "ffff8000800100a0 T __entry_text_start\nffff8000800100a0 t first\n\
                         ffff8000800100c0 t second\t[module]\n";

    #[test]
    fn a_function_ends_at_the_next() {
        let table = table(CLEAN);
        let name = |low: u64| table.find(0xffff_8000_8001_0000 + low).map(|s| &*s.name);
        let names = [0x9c, 0xa0, 0xbc, 0xc0, 0x20_0000].map(name);
        assert_eq!(
            names,
            [None, Some("first"), Some("first"), Some("second"), None]
        );
    }

    #[test]
    fn spelling_makes_no_difference() {
        for text in [
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n")),
            CLEAN.replace('\n', "\r"),
            CLEAN.replace("ffff", "  FFFF").replace("a0", "A0"),
            CLEAN.replace('\t', "   "),
            CLEAN.lines().rev().collect::<Vec<_>>().join("\n"),
            format!("# guest\n         U missing\n{CLEAN}"),
        ] {
            assert_eq!(table(&text).all(), table(CLEAN).all(), "{text}");
        }
    }
}
