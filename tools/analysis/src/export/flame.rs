// SPDX-License-Identifier: MIT OR Apache-2.0

//! Draws stacks as an interactive SVG.

use std::io::Write;
use std::rc::Rc;

use anyhow::{ensure, Result};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, SearchColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::stacks;
use super::text::one_line;
use crate::profile::{Frame, Profile};
use crate::report::{file_name, Key, Report, Selection};

type Shade = (&'static str, [u8; 3]);

/// For the files with the most events. The last is for all the others.
const FILES: [Shade; 5] = [
    ("red", [235, 105, 95]),
    ("violet", [175, 145, 225]),
    ("brown", [195, 155, 120]),
    ("pink", [240, 175, 195]),
    ("olive", [185, 185, 125]),
];
const KERNEL: Shade = ("amber", [240, 185, 60]);
const GUEST: Shade = ("blue", [110, 165, 235]);
const JIT: Shade = ("green", [110, 200, 110]);
const PROCESS: [u8; 3] = [195, 195, 195];
/// No frame has this colour, and black text is legible on it.
const MATCH: &str = "#00ffff";

/// Draws one profile. Each program or library has a colour, which is paler where it is inlined.
pub fn flame_graph(profile: &Profile, selection: &Selection, out: impl Write) -> Result<()> {
    let files = hottest_files(profile, selection);
    let mut palette = PaletteMap::default();
    let mut legend: Vec<String> = Vec::new();
    let stacks = stacks(profile, selection, |label, frame| {
        if palette.get(label).is_some() {
            return;
        }
        let mut rgb = PROCESS;
        if let Some(frame) = frame {
            let ((name, base), meaning) = shade(frame, &files);
            rgb = base.map(|part| {
                if frame.is_inlined {
                    part / 2 + 120
                } else {
                    part
                }
            });
            let key = one_line(&format!("{name}: {meaning}"));
            if !legend.contains(&key) {
                legend.push(key);
            }
        }
        // Neighbours differ a little, and a function keeps its shade from one picture to the next.
        let [r, g, b] =
            rgb.map(|part| part.saturating_add((crc32fast::hash(label.as_bytes()) % 24) as u8));
        palette.insert(label, Color { r, g, b });
    });
    legend.sort();

    let event = one_line(&profile.about.events[selection.event].name);
    let mut options = Options::default();
    options.title = format!("Where the {event} went");
    options.subtitle = Some(format!("{}; pale: inlined", legend.join(", ")));
    options.count_name = event;
    options.palette_map = Some(&mut palette);
    let lines = stacks
        .iter()
        .map(|(stack, weight)| format!("{stack} {weight}"));
    draw(options, lines.collect(), out)
}

/// Draws the later profile, in red where a frame's own share grew and in blue where it shrank.
pub fn flame_graph_of_change(
    [before, after]: [(&Profile, &Selection); 2],
    out: impl Write,
) -> Result<()> {
    let [old, new] =
        [before, after].map(|(profile, selection)| stacks(profile, selection, |_, _| {}));
    let [old_total, new_total] =
        [before, after].map(|(profile, selection)| u128::from(profile.totals(selection.event).1));
    let gone = old.keys().filter(|stack| !new.contains_key(*stack));
    let lines = new.keys().chain(gone).map(|stack| {
        let scaled =
            u128::from(old.get(stack).copied().unwrap_or(0)) * new_total / old_total.max(1);
        format!("{stack} {scaled} {}", new.get(stack).unwrap_or(&0))
    });

    let event = one_line(&after.0.about.events[after.1.event].name);
    let mut options = Options::default();
    options.title = format!("How the shares of {event} changed");
    options.subtitle =
        Some("widths are those of the later recording; red: grew, blue: shrank".into());
    options.count_name = event;
    draw(options, lines.filter(|_| !new.is_empty()).collect(), out)
}

/// The user files that get a colour of their own.
fn hottest_files(profile: &Profile, selection: &Selection) -> Vec<Rc<str>> {
    let mut rows = Report::new(profile, selection, &[Key::Dso], profile.about.has_stacks).rows;
    rows.sort_by_key(|row| std::cmp::Reverse((row.total, row.weight)));
    let paths = rows.iter().map(|row| row.values[0].to_string());
    let files = paths.filter(|path| path.starts_with('/'));
    files.take(FILES.len() - 1).map(Rc::from).collect()
}

fn shade<'a>(frame: &Frame, files: &'a [Rc<str>]) -> (Shade, &'a str) {
    match files.iter().position(|file| *file == frame.dso) {
        _ if frame.is_guest => (GUEST, "guests"),
        _ if frame.is_kernel => (KERNEL, "kernel"),
        _ if frame.is_jit => (JIT, "JIT"),
        Some(rank) => (FILES[rank], file_name(&files[rank])),
        None => (FILES[FILES.len() - 1], "other code"),
    }
}

fn draw(mut options: Options, lines: Vec<String>, mut out: impl Write) -> Result<()> {
    ensure!(!lines.is_empty(), "there is no sample to draw");
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.search_color = MATCH.parse::<SearchColor>().map_err(anyhow::Error::msg)?;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    // inferno has no option for its search button, which it draws almost invisible.
    let svg = String::from_utf8(svg)?.replacen("opacity:0.1;", "opacity:1;", 1);
    Ok(out.write_all(svg.as_bytes())?)
}
