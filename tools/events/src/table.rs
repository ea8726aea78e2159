// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the tables under `data/`. A test holds them to the kernel's, line by line.

/// Each event's number, name and description.
pub(crate) fn rows(text: &str) -> impl Iterator<Item = (u16, &str, &str)> {
    text.lines().filter_map(|line| {
        let (code, rest) = line.strip_prefix("0x")?.split_once(' ')?;
        let (name, description) = rest.split_once(' ')?;
        Some((u16::from_str_radix(code, 16).ok()?, name, description))
    })
}
