// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi stat`: counts events, and derives metrics from them.

mod alarms;
mod defaults;
mod print;
mod repeat;
pub mod results;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{ensure, Result};
use pmi_client::cgroup::Hierarchy;
use pmi_client::process;
use pmi_counting::metrics::{self, Derived};
use pmi_counting::{Counters, Machine, Request, Snapshot, Subject};
use pmi_events::Spec;

use crate::commands::measure::{self, Intervals, Moment, Run, Session, Target};
use crate::ui::output;
use crate::ui::signals::Signals;
use alarms::Watch;
use print::{Format, Printer};
use results::{Kind, Results};

/// Count events, and derive CPI and miss rates
#[derive(clap::Args)]
pub struct Args {
    /// Events and presets, each as EVENT[:ukhGH]
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// Also count the outer caches and stalls; twice, instruction caches and TLBs; thrice, walks
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Run the command N times, and print the means and their spread
    #[arg(short, long, value_name = "N", requires = "command", value_parser = clap::value_parser!(u16).range(1..=1000))]
    #[arg(conflicts_with_all = ["interval_print", "alarm", "per_thread", "per_vm", "per_cgroup"])]
    repeat: Option<u16>,
    /// Load more event names from a JSON file or folder, in perf's or Arm's format
    #[arg(long, value_name = "FILE")]
    event_file: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Count each of these cgroups by itself
    #[arg(short = 'G', long, value_name = "PATH,...", value_delimiter = ',', conflicts_with_all = ["pid", "tid", "per_vm"])]
    cgroup: Vec<PathBuf>,
    /// Count each top-level cgroup by itself, or each that -G names
    #[arg(long, conflicts_with_all = ["pid", "tid", "per_vm"])]
    per_cgroup: bool,
    /// Count each running KVM guest by itself, with its VMM; :G leaves the VMM out
    #[arg(long, conflicts_with = "tid")]
    per_vm: bool,
    /// Count each thread of -p or -t by itself, with those that it starts
    #[arg(long, conflicts_with = "per_vm")]
    per_thread: bool,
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
    /// Print the fields of `perf stat -x`, with SEP between them
    #[arg(short = 'x', long, value_name = "SEP", conflicts_with_all = ["json", "csv"])]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    #[command(flatten)]
    session: Session,
}

/// What is counted, and what is made of the counts.
struct Job<'a> {
    args: &'a Args,
    machine: Machine,
    request: Request,
    derived: Vec<Derived>,
    watch: Watch,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut job = Job::new(&args)?;
    let format = match (&args.field_separator, args.session.json, args.csv) {
        (Some(separator), ..) => Format::Separated(separator.replace("\\t", "\t")),
        (_, true, _) => Format::Json,
        (_, _, true) => Format::Csv,
        _ => Format::Table,
    };
    let mut printer = Printer::new(args.session.sink()?, format);
    let mut run = Run::prepare(&args.session, &args.target.tasks())?;
    let signals = Signals::catch()?;
    let mut earlier = Vec::new();
    let (mut total, status) = loop {
        let (total, status) = job.count(run, &signals, &mut printer)?;
        if status != Some(0) || earlier.len() + 1 >= args.repeat.unwrap_or(1).into() {
            break (total, status);
        }
        earlier.push(total);
        run = Run::prepare(&args.session, &args.target.tasks())?;
    };
    // A run that failed or was cut short is unlike the others.
    if status != Some(0) {
        total = earlier.pop().unwrap_or(total);
    }
    if args.repeat.is_some() {
        repeat::average(&mut total, &earlier);
    }
    // In perf's layout, nothing would tell the total from one more interval.
    if !(args.intervals.are_on() && args.field_separator.is_some()) {
        printer.print(&total)?;
    }
    total.caveats().into_iter().for_each(output::note);
    if args.per_vm {
        note_new_vms(&args, &job.request.subjects)?;
    }
    Ok(status.unwrap_or(0).into())
}

impl<'a> Job<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let machine = Machine::current()?;
        let catalog = machine.catalog(&args.event_file)?;
        let chooses = args.event.is_empty() || args.detailed > 0;
        let modes = if chooses {
            measure::permitted_modes()
        } else {
            ""
        };
        let mut request = Request::default();
        if args.event.is_empty() {
            let by_cgroup = args.per_cgroup || !args.cgroup.is_empty();
            let is_wide = by_cgroup || (args.target.is_wide(&args.session) && !args.per_vm);
            request.specs = defaults::basic(modes, is_wide, &catalog, &machine)?;
            if let Err(error) = machine.require_pmu() {
                output::note(format_args!("counting only the kernel's events: {error}"));
            }
        } else {
            request.specs = catalog.parse(&args.event.join(","))?;
        }
        let mut details = defaults::details(args.detailed, modes, &catalog, &machine)?;
        details.retain(|new| !request.specs.iter().any(|old| old.same_event(new)));
        request.specs.extend(details);

        let watch = Watch::new(&args.alarm, modes, &catalog, &machine, &mut request)?;
        if request.specs.iter().all(|spec| spec.kernel.is_none()) {
            machine.require_pmu()?;
        }
        let derived = metrics::derive(&request.specs, |spec| machine.can_count(spec));
        for (index, spec) in request.specs.iter().enumerate() {
            let is_fellow = |other: &Spec| {
                other.kernel.is_none() && other.group.is_some() && other.group == spec.group
            };
            let first = request.specs[..index].iter().position(is_fellow);
            request.pairs.extend(first.map(|first| (first, index)));
        }
        request
            .pairs
            .extend(derived.iter().map(|metric| metric.pair));
        request.cpus = args.target.cpus()?;
        (request.per_cpu, request.per_cluster) = (args.per_cpu, args.per_cluster);
        Ok(Self {
            args,
            machine,
            request,
            derived,
            watch,
        })
    }

    /// Counts for one run, and prints its intervals. It gives the total, and the status of a
    /// command that ended by itself.
    fn count(
        &mut self,
        run: Run,
        signals: &Signals,
        printer: &mut Printer,
    ) -> Result<(Results, Option<u8>)> {
        self.request.subjects = subjects(self.args, &run)?;
        let counters = Counters::open(&self.machine, &self.request)?;
        measure::note_late_threads(&counters);
        let (intervals, before) = (&self.args.intervals, process::children_times());
        let mut last = (0.0, Snapshot::default());
        counters.start()?;
        let status = run.follow_under(signals, intervals, |moment, time| {
            if moment == Moment::End {
                measure::note_lost_cpus(&counters.stop()?);
            }
            let now = (time, counters.read()?);
            if intervals.are_on() {
                printer.print(&self.results(&counters, Kind::Interval, &last, &now))?;
            }
            last = now;
            Ok(())
        })?;
        let mut total = self.results(&counters, Kind::Total, &Default::default(), &last);
        if status.is_some() && self.request.subjects.iter().all(Subject::is_command) {
            let (user, system) = process::children_times();
            total.user_seconds = Some((user - before.0).as_secs_f64());
            total.system_seconds = Some((system - before.1).as_secs_f64());
        }
        Ok((total, status))
    }

    fn results(
        &self,
        counters: &Counters,
        kind: Kind,
        (from, earlier): &(f64, Snapshot),
        (to, later): &(f64, Snapshot),
    ) -> Results {
        let mut results = Results::new(kind, *to, to - from, &self.machine);
        for tally in counters.tally(earlier, later) {
            results.add(&tally, &self.request.specs, &self.derived);
            if kind == Kind::Interval || !self.args.intervals.are_on() {
                results
                    .alarms
                    .extend(self.watch.judge(&tally, &self.derived, to - from));
            }
        }
        results
    }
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
    if args.per_thread {
        ensure!(
            !args.target.tasks().is_empty(),
            "--per-thread counts running threads; name them with -p or -t"
        );
        return Ok(args.target.subject(run)?.each_thread());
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
