// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi stat`: counts events, and derives metrics from them.

mod alarms;
mod print;
pub mod results;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{ensure, Result};
use pmi_client::cgroup::Hierarchy;
use pmi_counting::{metrics, Counters, Machine, Request, Snapshot, Subject};

use crate::commands::measure::{self, Intervals, Moment, Run, Session, Target};
use crate::ui::output;
use alarms::Watch;
use print::{Format, Printer};
use results::{Kind, Results};

/// What is counted without -e, as far as the cores have it. It fits six counters.
const DEFAULT_EVENTS: [&str; 6] = [
    "cycles",
    "instructions",
    "l1d_cache",
    "l1d_cache_refill",
    "br_pred",
    "br_mis_pred",
];

/// Count events, and derive CPI and miss rates
#[derive(clap::Args)]
pub struct Args {
    /// Events and presets, each as EVENT[:ukhGH]
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// Load more event names from a JSON file or folder, in perf's or Arm's format
    #[arg(long, value_name = "FILE")]
    event_file: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Count each of these cgroups by itself
    #[arg(short = 'G', long, value_name = "PATH,...", value_delimiter = ',', conflicts_with_all = ["pid", "per_vm"])]
    cgroup: Vec<PathBuf>,
    /// Count each top-level cgroup by itself, or each that -G names
    #[arg(long, conflicts_with_all = ["pid", "per_vm"])]
    per_cgroup: bool,
    /// Count each running KVM guest by itself, with its VMM; :G leaves the VMM out
    #[arg(long)]
    per_vm: bool,
    /// Keep CPUs apart
    #[arg(short = 'A', long, alias = "no-aggr")]
    per_cpu: bool,
    /// Keep clusters apart
    #[arg(long)]
    per_cluster: bool,
    #[command(flatten)]
    intervals: Intervals,
    /// Report each interval in which this holds, such as 'l1d_cache_refill / seconds > 5M'
    #[arg(long, value_name = "EXPRESSION > LIMIT")]
    alarm: Vec<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    session: Session,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let machine = Machine::current()?;
    let catalog = machine.catalog(&args.event_file)?;
    let mut request = Request::default();
    let mut modes = "";
    if args.event.is_empty() {
        modes = measure::permitted_modes();
        request.specs = catalog.parse(
            &DEFAULT_EVENTS
                .map(|name| format!("{name}{modes}"))
                .join(","),
        )?;
        request.specs.retain(|spec| machine.can_count(spec));
    } else {
        request.specs = catalog.parse(&args.event.join(","))?;
    }
    let watch = Watch::new(&args.alarm, modes, &catalog, &machine, &mut request)?;
    machine.require_pmu()?;
    let derived = metrics::derive(&request.specs, |spec| machine.can_count(spec));
    request
        .pairs
        .extend(derived.iter().map(|metric| metric.pair));
    request.cpus = args.target.cpus()?;
    (request.per_cpu, request.per_cluster) = (args.per_cpu, args.per_cluster);

    let format = match (args.session.json, args.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Table,
    };
    let mut printer = Printer::new(args.session.sink()?, format);
    let run = Run::prepare(&args.session, &args.target.pid)?;
    request.subjects = subjects(&args, &run)?;
    let counters = Counters::open(&machine, &request)?;

    let results = |kind, (from, earlier): &(f64, Snapshot), (to, later): &(f64, Snapshot)| {
        let tallies = counters.tally(earlier, later);
        let mut results = Results::new(kind, *to, to - from, &machine);
        for tally in &tallies {
            results.add(tally, &request.specs, &derived);
            if kind == Kind::Interval || !args.intervals.are_on() {
                results
                    .alarms
                    .extend(watch.judge(tally, &derived, to - from));
            }
        }
        results
    };
    let mut last = (0.0, Snapshot::default());
    counters.start()?;
    let status = run.follow(&args.intervals, |moment, time| {
        if moment == Moment::End {
            measure::note_lost_cpus(&counters.stop()?);
        }
        let now = (time, counters.read()?);
        if args.intervals.are_on() {
            printer.print(&results(Kind::Interval, &last, &now))?;
        }
        if moment == Moment::End {
            let total = results(Kind::Total, &Default::default(), &now);
            printer.print(&total)?;
            total.caveats().into_iter().for_each(output::note);
        }
        last = now;
        Ok(())
    })?;
    if args.per_vm {
        note_new_vms(&args, &request.subjects)?;
    }
    Ok(status)
}

fn subjects(args: &Args, run: &Run) -> Result<Vec<Subject>> {
    if args.per_vm {
        let vms = chosen_vms(args)?;
        ensure!(
            !vms.is_empty(),
            "no KVM guest is running; start it first, and use sudo to see another user's"
        );
        return Ok(vms);
    }
    if args.cgroup.is_empty() && !args.per_cgroup {
        return Ok(vec![args.target.subject(run)?]);
    }
    let hierarchy = Hierarchy::find()?;
    let mut paths = args.cgroup.clone();
    if paths.is_empty() {
        paths.extend(hierarchy.list().into_iter().map(|(_, path)| path));
        paths.retain(|path| path.components().count() == 2);
        paths.sort();
        ensure!(
            !paths.is_empty(),
            "there is no cgroup below the root; use -a"
        );
    }
    let mut cgroups: Vec<Subject> = Vec::new();
    for path in paths {
        let cgroup = Subject::cgroup(&hierarchy, &path)?;
        if cgroups.iter().all(|old| old.scope() != cgroup.scope()) {
            cgroups.push(cgroup);
        }
    }
    Ok(cgroups)
}

fn chosen_vms(args: &Args) -> Result<Vec<Subject>> {
    let (mut vms, pids) = (Subject::vms()?, &args.target.pid);
    vms.retain(|vm| pids.is_empty() || vm.scope().pid.is_some_and(|pid| pids.contains(&pid)));
    Ok(vms)
}

fn note_new_vms(args: &Args, counted: &[Subject]) -> Result<()> {
    for vm in chosen_vms(args)? {
        if counted.iter().all(|old| old.scope().pid != vm.scope().pid) {
            let label = results::label(vm.scope());
            output::note(format_args!(
                "{label} started after pmi did, and was not counted"
            ));
        }
    }
    Ok(())
}
