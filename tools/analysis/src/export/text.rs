// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps users' text from breaking a format.

/// Replaces what is not printable. An escape would not do, since these formats give `\` and `{`
/// meanings of their own.
pub(super) fn one_line(text: &str) -> String {
    text.replace(pmi_recording::is_unprintable, "\u{fffd}")
}
