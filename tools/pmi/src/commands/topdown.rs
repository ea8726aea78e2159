// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi topdown`: from CPI, through the stall split, to the `pmi record` command to run next.

mod finding;
mod saved;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pmi_capture::source::{SpeFilter, SpeUnit};
use pmi_counting::metrics::Metric;
use pmi_counting::topdown::{self, Part, Pipeline};
use pmi_counting::{Counters, Machine, Request, Snapshot};
use pmi_events::Catalog;
use serde_json::{json, Value};

use crate::commands::measure::{self, Intervals, Run, Session, Sink, Target};
use crate::ui::output;
use crate::ui::table::{percent, Align, Table};
use finding::Finding;

/// Say why code is slow, and what to sample next
#[derive(clap::Args)]
pub struct Args {
    /// Analyse what `pmi stat --json` saved, and count nothing; - is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["all_cpus", "cpu", "pid", "tid", "command", "timeout"])]
    input: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    session: Session,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut sink = args.session.sink()?;
    if let Some(path) = &args.input {
        print(&args, &mut sink, "", &saved::analyse(path)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let machine = Machine::with_pmu()?;
    let pipelines: HashMap<&str, Pipeline> = (machine.clusters.iter())
        .filter_map(|cluster| Some((&*cluster.name, Pipeline::of(cluster.midr, cluster.slots)?)))
        .collect();
    let in_order = machine
        .clusters
        .iter()
        .filter_map(|c| pipelines.get(&*c.name).copied());
    let (catalog, modes) = (Catalog::default(), measure::permitted_modes());

    let mut request = Request::default();
    let mut indices: HashMap<u16, usize> = HashMap::new();
    for (above, below) in topdown::ratios(&in_order.collect::<Vec<_>>()) {
        for code in [above, below] {
            if *indices.entry(code).or_insert(request.specs.len()) == request.specs.len() {
                request.specs.push(catalog.spec(code, modes)?);
            }
        }
        request.pairs.push((indices[&above], indices[&below]));
    }
    request.cpus = args.target.cpus()?;
    request.per_cluster = true;
    let run = Run::prepare(&args.session, &args.target.tasks())?;
    request.subjects = vec![args.target.subject(&run)?];
    let counters = Counters::open(&machine, &request)?;

    measure::note_late_threads(&counters);
    counters.start()?;
    run.follow(&Intervals::default(), |_, _| {
        measure::note_lost_cpus(&counters.stop()?);
        let mut findings = Vec::new();
        for tally in counters.tally(&Snapshot::default(), &counters.read()?) {
            let cluster = tally.scope.cluster.clone().unwrap_or_default();
            let rate = |a, b| tally.quotient((*indices.get(&a)?, *indices.get(&b)?));
            if tally.counts.iter().any(|count| count.share() == Some(0.0)) {
                output::note(format_args!(
                    "{cluster}: the run was too short for every event to have a turn"
                ));
            }
            findings.push(Finding {
                analysis: topdown::analyse(pipelines.get(&*cluster).copied(), rate),
                cycles: tally.counts[indices[&pmi_events::CYCLES]].value(),
                cluster,
            });
        }
        print(&args, &mut sink, modes, &findings)
    })
}

fn print(args: &Args, sink: &mut Sink, modes: &str, findings: &[Finding]) -> Result<()> {
    let busiest = findings.iter().max_by_key(|finding| finding.cycles);
    let event = busiest.map_or(pmi_events::CYCLES, |finding| finding.analysis.next);
    let (name, has_spe) = (
        Catalog::default().spec(event, modes)?.name,
        !SpeUnit::all().is_empty(),
    );
    let next = next_command(args, &["-e", &name, "-g"]);
    let exact = (has_spe && args.input.is_none()).then(|| exact_flags(event, &name));
    let exact = exact.map(|[flag, value]| next_command(args, &[&flag, &value]));
    if args.session.json {
        let clusters: Vec<Value> = findings.iter().map(to_json).collect();
        return sink.json(&json!({ "clusters": clusters, "next": next, "next_exact": exact }));
    }
    let exact = exact.map(|command| format!("Or with SPE, for the exact instructions: {command}"));
    let last = [format!("Next: {next}")].into_iter().chain(exact);
    let last = last.map(|line| output::printable(&line));
    sink.lines(findings.iter().flat_map(describe).chain(last))
}

/// The flags with which SPE samples the event `code`, or else all operations.
fn exact_flags(code: u16, name: &str) -> [String; 2] {
    let colon = if name.contains(':') { "" } else { ":" };
    match SpeFilter::of_event(code) {
        Some(_) => ["-e".into(), format!("{name}{colon}p")],
        None => ["--source".into(), "spe".into()],
    }
}

fn next_command(args: &Args, flags: &[&str]) -> String {
    let words = ["pmi", "record"].iter().chain(flags);
    let mut words: Vec<String> = words.map(|&word| word.into()).collect();
    let Target {
        all_cpus,
        cpu,
        pid,
        tid,
    } = &args.target;
    if let Some(cpus) = cpu {
        words.extend(["-C".into(), cpus.clone()]);
    }
    if let Some((flag, ids)) = [("-p", pid), ("-t", tid)]
        .iter()
        .find(|(_, ids)| !ids.is_empty())
    {
        let ids: Vec<String> = ids.iter().map(u32::to_string).collect();
        words.extend([flag.to_string(), ids.join(",")]);
    } else if cpu.is_none()
        && (*all_cpus || (args.session.command.is_empty() && args.input.is_none()))
    {
        words.push("-a".into());
    }
    if args.input.is_some() {
        words.extend(["--".into(), "COMMAND".into()]);
    } else if !args.session.command.is_empty() {
        words.push("--".into());
        words.extend(
            args.session
                .command
                .iter()
                .map(|word| word.to_string_lossy().into_owned()),
        );
    }
    let quoted: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
    quoted.join(" ")
}

fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn to_json(
    Finding {
        cluster,
        cycles,
        analysis,
    }: &Finding,
) -> Value {
    let part = |(part, share): &(Part, Option<f64>)| json!({ "part": part, "share": share });
    let rate = |(metric, value): &(&Metric, _)| json!({ "metric": metric.name, "value": value });
    json!({
        "cluster": cluster,
        "cycles": cycles,
        "cpi": analysis.cpi,
        "split_of": if analysis.by_slots { "slots" } else { "cycles" },
        "split": analysis.parts.iter().map(part).collect::<Vec<_>>(),
        "largest": analysis.largest,
        "rates": analysis.rates.iter().map(rate).collect::<Vec<_>>(),
    })
}

fn part_name(part: Part) -> &'static str {
    match part {
        Part::FrontendBound => "front end",
        Part::BackendBound => "back end",
        Part::BadSpeculation => "bad speculation",
        _ => "retiring",
    }
}

fn describe(
    Finding {
        cluster,
        cycles,
        analysis,
    }: &Finding,
) -> Vec<String> {
    let cluster = output::printable(cluster);
    if *cycles == Some(0) {
        return vec![
            format!("{cluster}: no data; nothing ran there"),
            String::new(),
        ];
    }
    let or_no_data = |text: Option<String>| text.unwrap_or("no data".into());
    let mut table = Table::default();
    table.column("", Align::Left);
    table.column("", Align::Right);
    table.column("", Align::Left);
    let mut row = |cells: &[&str]| table.row(0.0, cells.iter().map(|&cell| cell.into()).collect());

    let cpi = or_no_data(analysis.cpi.map(|cpi| format!("{cpi:.2}")));
    row(&["Cycles per instruction", &cpi]);
    row(&[if analysis.by_slots {
        "Share of issue slots"
    } else {
        "Share of cycles stalled"
    }]);
    for &(part, share) in &analysis.parts {
        let share = or_no_data(share.map(|share| percent(share.clamp(0.0, 1.0) * 100.0)));
        let mark = if analysis.largest == Some(part) {
            "<- largest loss"
        } else {
            ""
        };
        row(&[&format!("  {}", part_name(part)), &share, mark]);
    }
    row(&["Misses per 1,000 instructions"]);
    for (metric, value) in &analysis.rates {
        row(&[
            &format!("  {}", metric.name),
            &or_no_data(value.map(|v| format!("{v:.2}"))),
        ]);
    }
    let rows = table.lines().skip(1).map(|line| format!("  {line}"));
    [format!("{cluster}:")]
        .into_iter()
        .chain(rows)
        .chain([String::new()])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::exact_flags;

    #[test]
    fn spe_is_suggested_for_the_event_if_it_can_select_that() {
        assert_eq!(
            exact_flags(3, "l1d_cache_refill"),
            ["-e", "l1d_cache_refill:p"]
        );
        assert_eq!(exact_flags(0x10, "br_mis_pred:u"), ["-e", "br_mis_pred:up"]);
        assert_eq!(exact_flags(0x11, "cycles"), ["--source", "spe"]);
    }
}
