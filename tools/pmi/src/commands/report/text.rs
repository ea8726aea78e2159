// SPDX-License-Identifier: MIT OR Apache-2.0

//! A report for people to read.

use std::io::{self, Write};
use std::path::Path;

use pmi_analysis::report::{file_name, Key, Metric, Report, Row, Value};
use pmi_analysis::tree::Node;
use pmi_analysis::{About, Profile};

use super::operations;
use super::view::View;
use crate::ui::output::printable;
use crate::ui::table::{grouped, percent, Align, Table};

/// Under each row, calls beyond this many are left to --json.
const NEIGHBOURS_SHOWN: usize = 8;

/// A deeper node of a tree is indented no further, and shows its depth instead.
const DEEPEST_INDENT: usize = 32;

/// What the reader should know before trusting the rows.
pub fn header(out: &mut impl Write, profile: &Profile, path: &Path) -> io::Result<()> {
    let about = &profile.about;
    let seconds = about.duration() as f64 / 1e9;
    let subject = about.program().unwrap_or("samples".into());
    let mut lines = vec![format!("{}: {seconds:.3} s of {subject}", path.display())];
    lines.push(losses(profile));
    lines.push(match (about.is_exact(), about.mean_skid()) {
        (true, _) => {
            "PCs are exact, from SPE. Misses count samples; latencies are mean cycles.".into()
        }
        (_, Some(skid)) => format!(
            "Skid: samples land {skid:.0} events late on average. Trust functions more than lines."
        ),
        (_, None) => "PCs are not exact, and may be late. Trust functions more than lines.".into(),
    });
    lines.extend(cut_stacks(about));
    lines.extend(about.blind_spots().into_iter().map(String::from));
    if profile.has_guests() {
        lines.push(String::from(match about.splits_guests {
            true => "Guests: split from the host by a guest-only counter.",
            false => {
                "Guests: the split from the host is rough, as no counter was spare to count it."
            }
        }));
    }
    lines.extend(
        about
            .warnings
            .iter()
            .map(|warning| format!("Warning: {warning}")),
    );
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "# {}", printable(line)))
}

/// A line for each reason why stacks stop short of their root.
fn cut_stacks(about: &About) -> Vec<String> {
    let depth = about
        .stack_depth()
        .map_or("their limit".into(), |depth| format!("{depth} frames"));
    let broken = about.truncated - about.too_deep - about.unreadable;
    let reasons = [
        (
            about.too_deep,
            &*depth,
            "; record with a larger --stack-depth",
        ),
        (about.unreadable, "memory that could not be read", ""),
        (broken, "code without a frame pointer", ""),
    ];
    let lines = reasons
        .into_iter()
        .filter(|reason| reason.0 > 0)
        .map(|(count, place, advice)| {
            let share = percent(100.0 * count as f64 / about.samples as f64);
            format!(
                "Stacks: {} ({share}) were cut at {place}, and hang under [truncated]{advice}.",
                grouped(count)
            )
        });
    lines.collect()
}

pub fn losses(profile: &Profile) -> String {
    let about = &profile.about;
    let share = |part: u64, whole: u64| match part {
        0 => "none".to_owned(),
        _ => format!(
            "{} ({})",
            grouped(part),
            percent(100.0 * part as f64 / whole.max(1) as f64)
        ),
    };
    let lost = match about.lost {
        Some(lost) => share(lost, lost.saturating_add(about.samples + about.skipped)),
        None => "unknown".to_owned(),
    };
    let mut line = format!(
        "Lost: {lost}. Throttled: {}",
        share(about.throttled, about.samples)
    );
    if about.throttled > 0 {
        line += ", weighted by their longer periods";
    }
    line + "."
}

pub fn report(out: &mut impl Write, view: &View, report: &Report) -> io::Result<()> {
    writeln!(out, "\n# {}", totals(view.profile, report.event))?;
    match (report.samples, report.rows.is_empty()) {
        (0, _) if view.profile.about.skipped > 0 => writeln!(
            out,
            "# No sample is within --time; `pmi script` prints their times."
        ),
        (0, _) => writeln!(out, "# Record for longer, or with a shorter period (-c)."),
        (_, true) => writeln!(out, "# No row passes the filters."),
        _ => table(view, report).print(out),
    }
}

pub fn totals(profile: &Profile, event: usize) -> String {
    let (samples, weight) = profile.totals(event);
    let event = &profile.about.events[event];
    let weight = match event.is_clock() {
        true => format!("{} s", seconds(weight)),
        false => format!("{} events", grouped(weight)),
    };
    let (samples, event) = (grouped(samples), printable(&event.name));
    format!("{samples} samples of {event}, for {weight}")
}

fn seconds(nanoseconds: u64) -> String {
    format!("{:.3}", nanoseconds as f64 / 1e9)
}

pub fn title(key: Key) -> (&'static str, Align) {
    match key {
        Key::Symbol => ("Function", Align::Left),
        Key::Line => ("Line", Align::Left),
        Key::Address => ("Address", Align::Right),
        Key::Dso => ("Object", Align::Left),
        Key::Comm => ("Command", Align::Left),
        Key::Pid => ("PID", Align::Right),
        Key::Tid => ("TID", Align::Right),
        Key::Cpu => ("CPU", Align::Right),
        Key::Cluster => ("Cluster", Align::Left),
        Key::Mode => ("Mode", Align::Left),
        Key::State => ("State", Align::Left),
        Key::Data => ("Data", Align::Left),
        Key::Cacheline => ("Cache line", Align::Left),
        Key::Vm => ("VM", Align::Left),
        Key::Cgroup => ("Cgroup", Align::Left),
        other => (other.name(), Align::Left),
    }
}

/// Paths lose their folders here; --json has them whole.
pub fn cell(key: Key, value: &Value) -> String {
    match (key, value) {
        (Key::Dso | Key::Line, Value::Text(path)) => file_name(path).to_owned(),
        (
            _,
            Value::Function {
                name,
                origin,
                guest,
            },
        ) => {
            let origin = origin.as_ref().map(|origin| format!(" ({origin})"));
            let guest = if *guest && !name.starts_with("[guest") {
                " [guest]"
            } else {
                ""
            };
            format!("{name}{}{guest}", origin.unwrap_or_default())
        }
        _ => value.to_string(),
    }
}

pub fn table(view: &View, report: &Report) -> Table {
    let metrics = Metric::available(&view.profile.about, report.event);
    let has_windows = view.profile.about.has_windows && report.event == 0;
    let has_vms = view.keys.contains(&Key::Vm);
    // Beside other keys, a row is mostly all of one mode.
    let splits = view.keys == [Key::Vm];

    let mut table = Table::default();
    let mut numbers = vec![if view.totals { "Self" } else { "Percent" }];
    numbers.extend(view.totals.then_some("Total"));
    let is_timed = view.profile.about.off_cpu.is_some();
    numbers.extend(is_timed.then_some("Seconds"));
    numbers.push("Samples");
    numbers.extend(
        ["Guest user", "Guest kernel", "Host"]
            .iter()
            .filter(|_| splits),
    );
    let (is_exact, has_lines) = (
        view.profile.about.is_exact(),
        view.keys.contains(&Key::Cacheline),
    );
    numbers.extend(operations::TITLES.iter().filter(|_| is_exact));
    numbers.extend(["Stores", "Threads", "CPUs"].iter().filter(|_| has_lines));
    numbers.extend(has_windows.then_some("Windows"));
    numbers.extend(metrics.iter().map(|metric| metric.name()));
    if has_vms {
        numbers.extend((!view.keys.contains(&Key::Pid)).then_some("PID"));
        numbers.push("VMID");
    }
    numbers
        .iter()
        .for_each(|title| table.column(title, Align::Right));
    for (title, align) in view.keys.iter().map(|&key| title(key)) {
        table.column(title, align);
    }

    for row in &report.rows {
        let share = |weight| percent(report.percent(weight));
        let mut cells = vec![share(row.weight)];
        cells.extend(view.totals.then(|| share(row.total)));
        cells.extend(is_timed.then(|| seconds(row.weight)));
        cells.push(grouped(row.samples));
        if splits {
            cells.extend([row.guest_user, row.guest_kernel, row.host].map(share));
        }
        if is_exact {
            cells.extend(operations::cells(&row.operations));
        }
        if has_lines {
            let counts = [
                Some(row.sharing.threads()).filter(|&n| n > 0),
                row.sharing.cpus(),
            ];
            cells.push(grouped(row.operations.stores));
            cells.extend(counts.map(|count| count.map_or("no data".into(), |n| n.to_string())));
        }
        cells.extend(has_windows.then(|| grouped(row.windows.count)));
        cells.extend(metrics.iter().map(|metric| match metric.of(&row.windows) {
            Some(value) => format!("{value:.2}"),
            None => "no data".into(),
        }));
        if has_vms {
            let [pid, vmid] = vm_cells(row);
            cells.extend((!view.keys.contains(&Key::Pid)).then_some(pid));
            cells.push(vmid);
        }
        cells.extend(
            view.keys
                .iter()
                .zip(&row.values)
                .map(|(&key, value)| cell(key, value)),
        );
        table.row(report.percent(row.weight), cells);
        if view.calls {
            neighbours(&mut table, report, row);
        }
        if row.sharing.threads() > 1 {
            sharers(&mut table, row);
        }
    }
    table
}

/// `whole` is the weight that percentages refer to.
pub fn tree(nodes: &[Node], whole: u64) -> Table {
    let share = |weight: u64| 100.0 * weight as f64 / whole.max(1) as f64;
    let mut table = Table::default();
    table.column("Total", Align::Right);
    table.column("Self", Align::Right);
    table.column("Object", Align::Left);
    table.column("Calls", Align::Left);
    for node in nodes {
        let mut name = "  ".repeat(node.depth.min(DEEPEST_INDENT));
        if node.depth > DEEPEST_INDENT {
            name += &format!("{}: ", node.depth);
        }
        name += &cell(Key::Symbol, &node.function);
        let own = if node.own > 0 {
            percent(share(node.own))
        } else {
            String::new()
        };
        table.row(
            share(node.own),
            vec![
                percent(share(node.total)),
                own,
                file_name(&node.dso).into(),
                name,
            ],
        );
    }
    table
}

fn vm_cells(row: &Row) -> [String; 2] {
    let Some(vm) = row.vm() else {
        return ["-".into(), "-".into()];
    };
    let vmids: Vec<String> = vm.vmids.iter().map(u16::to_string).collect();
    let known = |text: String| {
        if text.is_empty() {
            "unknown".into()
        } else {
            text
        }
    };
    [
        vm.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        vmids.join(","),
    ]
    .map(known)
}

fn neighbours(table: &mut Table, report: &Report, row: &Row) {
    for (verb, calls) in [("from", &row.callers), ("calls", &row.callees)] {
        let shown = calls.iter().take(NEIGHBOURS_SHOWN).map(|call| {
            let share = percent(report.percent(call.weight));
            format!(
                "  {verb:<5} {share:>7} {}",
                cell(Key::Symbol, &call.function)
            )
        });
        list_below(table, &format!("  {verb:<5}"), shown, calls.len());
    }
}

fn sharers(table: &mut Table, row: &Row) {
    let users = row.sharing.users();
    let shown = users.iter().take(NEIGHBOURS_SHOWN).map(|user| {
        let (loads, stores) = (user.operations.loads, user.operations.stores);
        let (offset, tid, function) = (user.offset, user.tid, cell(Key::Symbol, user.function));
        format!("  +{offset:<2} thread {tid} in {function}: {loads} loads, {stores} stores")
    });
    list_below(table, " ", shown, users.len());
}

/// Puts the lines that are `shown`, of `all`, into the last column.
fn list_below(table: &mut Table, indent: &str, shown: impl Iterator<Item = String>, all: usize) {
    let more = all.checked_sub(NEIGHBOURS_SHOWN).filter(|&more| more > 0);
    for text in shown.chain(more.map(|more| format!("{indent} {more} more"))) {
        let mut cells = vec![String::new(); table.titles.len() - 1];
        cells.push(text);
        table.row(0.0, cells);
    }
}
