// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps users' text from breaking a format.

/// Replaces what would end a line or steer a terminal, or is not allowed in XML.
pub(super) fn one_line(text: &str) -> String {
    let unsafe_char = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    text.replace(unsafe_char, "\u{fffd}")
}
