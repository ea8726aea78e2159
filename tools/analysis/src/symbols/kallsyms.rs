// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a table from a copy of /proc/kallsyms, a System.map or the output of nm.

use pmi_recording::parse_kallsyms;

use super::table::{Binding, Symbol, Table};

/// The text gives no sizes. Past this, an address is more likely in code that it does not list.
const LONGEST_FUNCTION: u64 = 1 << 20;

pub(crate) fn table(text: &str) -> Table {
    let functions = parse_kallsyms(text).filter(|symbol| !is_marker(symbol.name));
    let symbols = functions.map(|symbol| Symbol {
        start: symbol.address,
        end: symbol.address.saturating_add(LONGEST_FUNCTION),
        name: symbol.name.into(),
        binding: if symbol.global {
            Binding::Global
        } else {
            Binding::Local
        },
        sized: false,
    });
    Table::new(symbols.collect())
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
            CLEAN.lines().rev().collect::<Vec<_>>().join("\n"),
            format!("# guest\n         U missing\n{CLEAN}"),
        ] {
            assert_eq!(table(&text).all(), table(CLEAN).all(), "{text}");
        }
    }
}
