// SPDX-License-Identifier: MIT OR Apache-2.0

//! LLVM's text sample profile, for `clang -fprofile-sample-use`.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use anyhow::{bail, ensure, Result};

use super::counts::Counts;
use super::text::one_line;
use crate::profile::Profile;
use crate::report::Selection;
use crate::symbols::dwarf::RelativeFrame;

/// Writes the samples of the selection's hottest file, and returns that file's path.
pub fn llvm(profile: &Profile, selection: &Selection, mut out: impl Write) -> Result<String> {
    const ADVICE: &str = "build it with -g, or -gline-tables-only -fdebug-info-for-profiling";
    let Counts { dso, binary, at } = Counts::of_hottest(profile, selection)?;
    let dwarf = match binary.dwarf() {
        Some(Ok(dwarf)) => dwarf,
        Some(Err(error)) => bail!("{dso} has line tables that cannot be read: {error:#}"),
        None => bail!("{dso} has no line tables; {ADVICE}"),
    };

    let mut functions: BTreeMap<String, (Body, u64)> = BTreeMap::new();
    for symbol in binary.symbols.all() {
        let extent = symbol.start..symbol.end;
        if at.range(extent.clone()).next().is_none() {
            continue;
        }
        ensure!(
            binary.elf.code(&extent).is_some(),
            "{dso} is corrupt: {} is larger than its code",
            one_line(&symbol.name)
        );
        // Instructions without samples matter too: they tell the compiler what is cold.
        let step = if binary.elf.is_arm64 { 4 } else { 2 };
        for address in extent.step_by(step) {
            let count = at.get(&address).copied().unwrap_or(0);
            let frames = dwarf.relative_frames(address).unwrap_or_default();
            let Some(outermost) = frames.first() else {
                continue;
            };
            let (body, entries) = functions.entry(outermost.name.clone()).or_default();
            body.add(&frames, count);
            if address == symbol.start {
                *entries += count;
            }
        }
    }
    ensure!(
        !functions.is_empty(),
        "no sampled function of {dso} has lines; {ADVICE}"
    );

    for (name, (body, entries)) in &functions {
        writeln!(out, "{}:{}:{entries}", one_line(name), body.total)?;
        body.write(&mut out, 1)?;
    }
    Ok(dso.to_string())
}

/// A basic block's share of a line.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Spot {
    offset: u16,
    discriminator: u32,
}

impl Spot {
    fn of(frame: &RelativeFrame) -> Self {
        Self {
            offset: frame.offset,
            discriminator: base_discriminator(frame.discriminator),
        }
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.offset),
            discriminator => write!(f, "{}.{discriminator}", self.offset),
        }
    }
}

/// LLVM packs three numbers into a discriminator, and profiles are keyed by the first. A set low
/// bit stands for zero. Otherwise five bits follow, then a flag that says if seven more do.
fn base_discriminator(packed: u32) -> u32 {
    let low = (packed >> 1) & 0x1f;
    match (packed & 1, packed & 0x40) {
        (1, _) => 0,
        (_, 0) => low,
        _ => (((packed >> 7) & 0x7f) << 5) | low,
    }
}

#[derive(Default)]
struct Body {
    total: u64,
    lines: BTreeMap<Spot, u64>,
    inlined: BTreeMap<(Spot, String), Body>,
}

impl Body {
    fn add(&mut self, frames: &[RelativeFrame], count: u64) {
        self.total += count;
        match frames {
            [] => {}
            // A line's count stands for how often it ran, however many instructions it has.
            [innermost] => {
                let line = self.lines.entry(Spot::of(innermost)).or_default();
                *line = count.max(*line);
            }
            [caller, callee, ..] => {
                let call = (Spot::of(caller), callee.name.clone());
                self.inlined
                    .entry(call)
                    .or_default()
                    .add(&frames[1..], count);
            }
        }
    }

    fn write(&self, out: &mut impl Write, depth: usize) -> io::Result<()> {
        for (spot, count) in &self.lines {
            writeln!(out, "{:depth$}{spot}: {count}", "")?;
        }
        for ((spot, name), body) in &self.inlined {
            writeln!(
                out,
                "{:depth$}{spot}: {}:{}",
                "",
                one_line(name),
                body.total
            )?;
            body.write(out, depth + 1)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::base_discriminator;

    #[test]
    fn the_first_of_the_packed_numbers_is_kept() {
        let bases = [0, 1, 2, 0x3e, 0xc2, 0x402, 0x11].map(base_discriminator);
        assert_eq!(bases, [0, 0, 1, 31, 33, 1, 0]);
    }
}
