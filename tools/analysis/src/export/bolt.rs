// SPDX-License-Identifier: MIT OR Apache-2.0

//! BOLT's fdata, in its form without branch records.

use std::io::Write;

use anyhow::{ensure, Result};
use rustc_hash::FxHashMap;

use super::counts::Counts;
use super::text::one_line;
use crate::profile::Profile;
use crate::report::Selection;
use crate::symbols::{is_stub, Binding};

/// Writes the samples of the selection's hottest file, and returns that file's path.
pub fn bolt(profile: &Profile, selection: &Selection, mut out: impl Write) -> Result<String> {
    let Counts { dso, binary, at } = Counts::of_hottest(profile, selection)?;
    // BOLT looks for "cycles" or "instructions" in this name, to know what a count means.
    let event = match profile.about.events[selection.event].code as u16 {
        pmi_events::CYCLES => "cycles".into(),
        pmi_events::INSTRUCTIONS => "instructions".into(),
        code => format!("r{code:x}"),
    };
    writeln!(out, "no_lbr {event}")?;

    let mut locals: FxHashMap<&str, u32> = FxHashMap::default();
    let mut written = false;
    for symbol in binary.symbols.all().iter().filter(|s| !is_stub(&s.name)) {
        let mut name = one_line(&symbol.name)
            .replace('\\', "\\\\")
            .replace(' ', "\\ ");
        // It numbers the local symbols of one name, in order of address.
        if symbol.binding == Binding::Local {
            let number = locals.entry(&symbol.name).or_default();
            *number += 1;
            name = format!("{name}/{number}");
        }
        for (address, count) in at.range(symbol.start..symbol.end) {
            writeln!(out, "1 {name} {:x} {count}", address - symbol.start)?;
            written = true;
        }
    }
    ensure!(
        written,
        "{dso} names none of its sampled functions; BOLT needs it unstripped"
    );
    Ok(dso.to_string())
}
