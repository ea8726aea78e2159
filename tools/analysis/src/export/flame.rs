// SPDX-License-Identifier: MIT OR Apache-2.0

//! Draws stacks as an interactive SVG.

use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;

use anyhow::{ensure, Result};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, SearchColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use pmi_recording::State;

use super::folded::{stacks, Level};
use super::text::one_line;
use crate::profile::{Entry, Frame, Profile};
use crate::report::{file_name, percent, Key, Report, Selection};

type Rgb = [u8; 3];

/// For the files with the most events: red, violet, brown and pink. Olive is for all the others.
const FILES: [Rgb; 5] = [
    [235, 105, 95],
    [175, 145, 225],
    [195, 155, 120],
    [240, 175, 195],
    [185, 185, 125],
];
const KERNEL: Rgb = [240, 185, 60];
const GUEST: Rgb = [110, 165, 235];
const JIT: Rgb = [110, 200, 110];
const ASLEEP: Rgb = [60, 170, 165];
const WAITING: Rgb = [225, 95, 210];
const PROCESS: Rgb = [195, 195, 195];
/// The ends of inferno's scale for changes.
const GREW: Rgb = [255, 100, 100];
const SHRANK: Rgb = [100, 100, 255];
/// No frame has this colour, and black text is legible on it.
const MATCH: &str = "#00ffff";

/// Holds the place of a colour in the legend, as inferno takes only plain text. No name has it.
const SWATCH: &str = "\u{2028}";
/// inferno has one colour for each label, yet two programs can each have a `main`. So until the
/// picture is drawn, a label ends in its file's mark.
const FILE_MARKS: [char; FILES.len() - 1] = ['\x01', '\x02', '\x03', '\x04'];
/// inferno has no options for these. Its search button is almost invisible, and its boxes merge.
const STYLE: &str = "text#search { opacity:1; text-decoration:underline; }
#frames rect { stroke:black; stroke-opacity:0.25; stroke-width:0.6; }
</style>";

/// Draws one profile. Each program or library has a colour, which is paler where it is inlined.
pub fn flame_graph(profile: &Profile, selection: &Selection, out: impl Write) -> Result<()> {
    let files = hottest_files(profile, selection);
    let color = |[r, g, b]: Rgb| Color { r, g, b };
    let mut palette = PaletteMap::default();
    // The box under all others.
    palette.insert("", color(PROCESS));
    let (mut legend, mut has_inlined) = (BTreeSet::new(), false);
    let stacks = stacks(profile, selection, |label, level, entry| {
        if let Level::Function(frame) = level {
            let rank = files.iter().position(|file| *file == frame.dso);
            label.extend(rank.map(|rank| FILE_MARKS[rank]));
        }
        mark(label, level, entry);
        if palette.get(label).is_some() {
            return;
        }
        let key = match (level, entry.context.state) {
            (Level::Function(frame), _) => Some(shade(frame, &files)),
            (Level::Top, State::Asleep) => Some((ASLEEP, "asleep")),
            (Level::Top, State::Waiting) => Some((WAITING, "waiting for a CPU")),
            _ => None,
        };
        legend.extend(key.map(|(rgb, meaning)| (one_line(meaning), rgb)));
        let mut rgb = key.map_or(PROCESS, |(rgb, _)| rgb);
        if matches!(level, Level::Function(frame) if frame.is_inlined) {
            (rgb, has_inlined) = (rgb.map(|part| part / 2 + 120), true);
        }
        // Neighbours differ a little, and a function keeps its shade from one picture to the next.
        let lighter = (crc32fast::hash(label.as_bytes()) % 24) as u8;
        palette.insert(label, color(rgb.map(|part| part.saturating_add(lighter))));
    });

    let (event, unit) = event_and_unit(profile, selection);
    let mut options = Options::default();
    options.title = format!("Where the {event} went");
    options.subtitle = has_inlined.then(|| "(paler: inlined)".into());
    options.count_name = unit;
    options.palette_map = Some(&mut palette);
    let lines = stacks
        .iter()
        .map(|(stack, weight)| format!("{stack} {weight}"));
    draw(options, Vec::from_iter(legend), lines.collect(), out)
}

/// Draws the later profile, in red where a frame's own share grew and in blue where it shrank.
pub fn flame_graph_of_change(
    [before, after]: [(&Profile, &Selection); 2],
    out: impl Write,
) -> Result<()> {
    let [old, new] = [before, after].map(|(profile, selection)| stacks(profile, selection, mark));
    let [old_total, new_total] =
        [before, after].map(|(profile, selection)| u128::from(profile.totals(selection.event).1));
    let gone = old.keys().filter(|stack| !new.contains_key(*stack));
    let lines = new.keys().chain(gone.clone()).map(|stack| {
        let scaled =
            u128::from(old.get(stack).copied().unwrap_or(0)) * new_total / old_total.max(1);
        format!("{stack} {scaled} {}", new.get(stack).unwrap_or(&0))
    });

    let (event, unit) = event_and_unit(after.0, after.1);
    let mut options = Options::default();
    options.title = format!("How the shares of {event} changed");
    let vanished = percent(gone.map(|stack| old[stack]).sum(), old_total as u64);
    options.subtitle = Some(match vanished < 1.0 {
        true => "(widths are of the later recording)".into(),
        false => {
            format!("(widths are of the later recording; {vanished:.0}% of the earlier is gone)")
        }
    });
    options.count_name = unit;
    let legend = vec![("grew".into(), GREW), ("shrank".into(), SHRANK)];
    draw(
        options,
        legend,
        lines.filter(|_| !new.is_empty()).collect(),
        out,
    )
}

fn event_and_unit(profile: &Profile, selection: &Selection) -> (String, String) {
    let event = &profile.about.events[selection.event];
    let name = one_line(&event.name);
    match event.is_clock() {
        true => (format!("{name} time"), "ns".into()),
        false => (name.clone(), name),
    }
}

/// Gives different labels to what must have different boxes. inferno does not show `_[k]` or `_[i]`.
fn mark(label: &mut String, level: Level, entry: &Entry) {
    label.push_str(match (level, entry.context.state) {
        (Level::Function(frame), _) if frame.is_guest => frame.start.map_or("", |_| " [guest]"),
        (Level::Function(frame), _) if frame.is_kernel => "_[k]",
        (Level::Function(frame), _) if frame.is_inlined => "_[i]",
        (Level::Top, State::Asleep) => "[asleep]",
        (Level::Top, State::Waiting) => "[waiting for a CPU]",
        (Level::Top, State::Unknown) => "[unknown state]",
        _ => "",
    });
}

/// The user files that get a colour of their own.
fn hottest_files(profile: &Profile, selection: &Selection) -> Vec<Rc<str>> {
    let mut rows = Report::new(profile, selection, &[Key::Dso], profile.about.has_stacks).rows;
    rows.sort_by_key(|row| std::cmp::Reverse((row.total, row.weight)));
    let paths = rows.iter().map(|row| row.values[0].to_string());
    let files = paths.filter(|path| path.starts_with('/'));
    files.take(FILES.len() - 1).map(Rc::from).collect()
}

fn shade<'a>(frame: &Frame, files: &'a [Rc<str>]) -> (Rgb, &'a str) {
    match files.iter().position(|file| *file == frame.dso) {
        _ if frame.is_guest => (GUEST, "guests"),
        _ if frame.is_kernel => (KERNEL, "kernel"),
        _ if frame.is_jit => (JIT, "JIT"),
        Some(rank) => (FILES[rank], file_name(&files[rank])),
        None => (FILES[FILES.len() - 1], "other code"),
    }
}

fn draw(
    mut options: Options,
    legend: Vec<(String, Rgb)>,
    lines: Vec<String>,
    mut out: impl Write,
) -> Result<()> {
    ensure!(!lines.is_empty(), "there is no sample to draw");
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.search_color = MATCH.parse::<SearchColor>().map_err(anyhow::Error::msg)?;
    let keys = legend
        .iter()
        .map(|(meaning, _)| format!("{SWATCH} {meaning}"));
    let parts: Vec<String> = keys.chain(options.subtitle.take()).collect();
    options.subtitle = Some(parts.join(" \u{a0} "));
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    let mut svg = String::from_utf8(svg)?
        .replace(FILE_MARKS, "")
        .replacen("</style>", STYLE, 1);
    for (_, [r, g, b]) in legend {
        let swatch = format!("<tspan fill=\"rgb({r},{g},{b})\">&#x2588;&#x2588;</tspan>");
        svg = svg.replacen(SWATCH, &swatch, 1);
    }
    Ok(out.write_all(svg.as_bytes())?)
}
