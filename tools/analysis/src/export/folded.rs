// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks as lines of text, and the flame graph that is drawn from them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{ensure, Result};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::text::one_line;
use crate::profile::{Detail, Frame, Profile};
use crate::report::{file_name, Selection};

/// Writes `process;outermost;...;innermost events`, once for each distinct stack.
pub fn folded(profile: &Profile, selection: &Selection, mut out: impl Write) -> Result<()> {
    for line in lines(profile, selection, |_, _| {}) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

/// Draws an interactive SVG, with user code in red, the kernel in amber and guests in blue.
pub fn flame_graph(profile: &Profile, selection: &Selection, out: impl Write) -> Result<()> {
    let mut palette = PaletteMap::default();
    let lines = lines(profile, selection, |label, frame| {
        if palette.get(label).is_none() {
            palette.insert(label, colour(label, frame));
        }
    });
    ensure!(!lines.is_empty(), "there is no sample to draw");

    let event = one_line(&profile.about.events[selection.event].name);
    let mut options = Options::default();
    options.title = format!("Where the {event} went");
    options.subtitle = Some("red: user code, amber: kernel, blue: guests, grey: processes".into());
    options.count_name = event;
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?;
    Ok(())
}

fn lines(
    profile: &Profile,
    selection: &Selection,
    mut on_label: impl FnMut(&str, Option<&Frame>),
) -> Vec<String> {
    let mut stacks: BTreeMap<String, u64> = BTreeMap::new();
    for (_, entry) in selection.entries(profile).filter(|(_, e)| e.weight > 0) {
        let mut stack = match profile.vm(entry.context.process) {
            Some(vm) => field(&format!("VM {}", vm.name)),
            None => field(profile.machine.name(entry.context.comm)),
        };
        on_label(&stack, None);
        let frames: Vec<Frame> = profile.stack_frames(entry, Detail::Inlined).collect();
        for frame in frames.iter().rev() {
            let label = label(frame);
            on_label(&label, Some(frame));
            stack.push(';');
            stack.push_str(&label);
        }
        *stacks.entry(stack).or_default() += entry.weight;
    }
    let lines = stacks
        .into_iter()
        .map(|(stack, weight)| format!("{stack} {weight}"));
    lines.collect()
}

/// Flame-graph tools know the suffixes `_[k]` for the kernel and `_[i]` for inlined code.
fn label(frame: &Frame) -> String {
    let name = match frame.is_unknown() {
        true => field(&format!(
            "[{}]",
            file_name(&frame.dso).trim_matches(['[', ']'])
        )),
        false => field(&frame.function),
    };
    let suffix = match frame {
        Frame {
            is_guest: true,
            start: Some(_),
            ..
        } => " [guest]",
        Frame { is_guest: true, .. } => "",
        Frame {
            is_kernel: true, ..
        } => "_[k]",
        Frame {
            is_inlined: true, ..
        } => "_[i]",
        _ => "",
    };
    name + suffix
}

/// Readers split at `;`, skip lines that start with `#`, and take a final number for a count.
fn field(name: &str) -> String {
    let mut name = one_line(name).trim().replace(';', ":");
    if let Some(space) = name.rfind(' ') {
        if name[space + 1..]
            .chars()
            .all(|c| c.is_ascii_digit() || c == '.')
        {
            name.replace_range(space..=space, "_");
        }
    }
    match name.is_empty() || name.starts_with('#') {
        true => format!("_{name}"),
        false => name,
    }
}

fn colour(label: &str, frame: Option<&Frame>) -> Color {
    // Neighbours differ a little, and a function keeps its shade from one picture to the next.
    let shade = (crc32fast::hash(label.as_bytes()) % 48) as u8;
    let (r, g, b) = match frame {
        None => (190, 190, 190),
        Some(frame) if frame.is_guest => (100 + shade, 160 + shade, 240),
        Some(frame) if frame.is_kernel => (240, 170 + shade, 50 + shade),
        Some(_) => (240, 100 + shade, 85 + shade),
    };
    Color { r, g, b }
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn a_name_cannot_become_syntax() {
        assert_eq!(field("a;b\nc"), "a:b\u{fffd}c");
        assert_eq!(field("worker 12"), "worker_12");
        assert_eq!(field("# note"), "_# note");
        assert_eq!(field(" "), "_");
        assert_eq!(field("f(int, int)"), "f(int, int)");
    }
}
