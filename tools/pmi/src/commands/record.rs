// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi record`: samples into a file, and says what became of every overflow.

mod destination;
mod events;
mod run;
mod sampling;
mod sources;
mod spe;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pmi_capture::{Options, SaveBinaries, MAX_BINARY_SIZE, MAX_SAVED_SIZE};
use pmi_client::describe_warnings;
use pmi_client::process::LaunchError;

use crate::ui::output;
use destination::Destination;
pub use run::Run;
pub use sampling::Sampling;

/// The flags of `pmi record`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sampling: Sampling,

    /// The recording; an existing one becomes FILE.old, and - is standard output [default: pmi.data]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Begin a new file this often (0.1 or more): FILE.000001 and so on, each complete in itself
    #[arg(long, value_name = "SECONDS", value_parser = parse_interval)]
    rotate: Option<Duration>,

    /// Keep no sample of the first MS milliseconds
    #[arg(short = 'D', long, value_name = "MS", default_value_t = 0)]
    delay: u32,

    /// Record wall-clock time for each stack, running or blocked; implies -g
    #[arg(long, conflicts_with_all = ["companion", "guest", "window"])]
    off_cpu: bool,

    /// Print nothing but errors
    #[arg(short, long)]
    quiet: bool,

    /// Which sampled programs and libraries to copy whole; of the others, function names are kept
    #[arg(
        long,
        value_name = "WHICH",
        value_enum,
        ignore_case = true,
        default_value = "foreign"
    )]
    save_binaries: Save,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Save {
    /// None
    None,
    /// Those of containers, and deleted ones
    Foreign,
    /// All, so that lines and instructions can be shown anywhere
    All,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .filter(|seconds| (0.1..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("give a number of seconds, 0.1 or more".into())
}

/// Records, and gives the command's status.
pub fn run(args: Args) -> Result<ExitCode> {
    record(&args).map(ExitCode::from).or_else(|error| {
        let Some(failure) = error.downcast_ref::<LaunchError>() else {
            return Err(error);
        };
        output::note(failure);
        Ok(failure.status().into())
    })
}

fn record(args: &Args) -> Result<u8> {
    if args.quiet {
        output::be_quiet();
    }
    let destination = Destination::new(args.output.as_deref(), args.rotate.is_some())?;
    let save_binaries = match args.save_binaries {
        Save::None => SaveBinaries::None,
        Save::Foreign => SaveBinaries::Foreign,
        Save::All => SaveBinaries::All,
    };
    let options = Options {
        save_binaries,
        list_functions: Some(pmi_analysis::functions_of),
        trim_kernel_symbols: true,
        delay: Duration::from_millis(args.delay.into()),
        first_part: destination.first_part,
        ..Options::default()
    };
    let mut run = args
        .sampling
        .launch_with(options, args.off_cpu, destination.is_stdout())?;

    let (mut writer, pending) = destination.begin(run.metadata())?;
    run.arm(&mut writer)?;
    run.release()?;
    // Only now is it certain that the command runs.
    destination.take_over(pending)?;

    let mut bytes = 0;
    let mut cut_at = args.rotate.map(|interval| Instant::now() + interval);
    let left = |at: Instant| at.saturating_duration_since(Instant::now());
    while run.step(&mut writer, cut_at.map(left), None)? {
        if cut_at.is_some_and(|at| left(at).is_zero()) {
            let totals = run.cut(&mut writer)?;
            bytes += writer
                .finish(&totals)
                .context("cannot write the recording")?;
            let (next, pending) = destination.begin(run.metadata())?;
            // The newest file is always locked, which keeps other recorders from the series.
            pending.commit()?;
            writer = next;
            cut_at = args.rotate.map(|interval| Instant::now() + interval);
        }
    }
    let totals = run.finish(&mut writer)?;
    bytes += writer
        .finish(&totals)
        .context("cannot write the recording")?;

    let status = run.status()?;
    let doubtful = summarise(&run, &destination, bytes);
    Ok(if status == 0 && doubtful { 1 } else { status })
}

/// Prints the warnings and the closing line. Says whether the event may not exist on this core.
fn summarise(run: &Run, destination: &Destination, bytes: u64) -> bool {
    let (session, metadata) = (run.session(), run.metadata());
    let (totals, counts) = (session.totals(), session.totals().counts);
    let sideband_lost = totals.sideband_lost.unwrap_or(0);
    let mut warnings = describe_warnings(totals.warnings);
    warnings.extend(totals.gaps.describe());
    if counts.lost > 0 && metadata.source != "spe" {
        warnings.push("a ring was full; raise --ring-size, or sample less often".into());
    }
    if counts.throttled > 0 && metadata.source == "perf" {
        warnings.push("the kernel paused sampling for being too fast, so weight is missing; sample less often, or use the module".into());
    } else if counts.throttled > 0 {
        warnings.push("the period was widened to bound the cost; see --max-overhead".into());
    }
    if sideband_lost > 0 {
        warnings.push("changes to processes were missed, so some samples may lack names".into());
    }
    if session.unsaved_binaries() > 0 {
        warnings.push(format!(
            "{} binaries were not copied, as the limits are {} MiB each and {} MiB in all; \
             for their lines and instructions, report with --sysroot",
            session.unsaved_binaries(),
            MAX_BINARY_SIZE >> 20,
            MAX_SAVED_SIZE >> 20
        ));
    }
    // The PMU lists only the common events, so silence is the one sign that it lacks another.
    let mut sampled = metadata
        .events
        .iter()
        .filter(|event| event.period != 0 && event.code != u32::MAX);
    let unlisted = sampled.find(|event| !pmi_events::is_in_pmceid_range(event.code as u16));
    let doubtful = unlisted.filter(|_| counts.overflows == 0);
    if let Some(event) = doubtful {
        warnings.push(format!(
            "event {} never overflowed, and this core may not have it; try it with `pmi stat`",
            event.name
        ));
    } else if counts.overflows == 0 && !metadata.frequency && metadata.events[0].period == 1 {
        warnings.push("the event never happened".into());
    } else if counts.overflows == 0 {
        warnings.push("no counter overflowed; shorten the period, or record for longer".into());
    }
    for warning in warnings {
        output::remark(format_args!("warning: {warning}"));
    }

    if metadata
        .off_cpu
        .is_some_and(|it| metadata.events[it.event].exclude_kernel)
    {
        output::remark("with sudo, the time off a CPU would have its stacks");
    }
    let files = destination.describe(metadata.part);
    let skid = session.mean_skid();
    let skid = skid.map_or("unknown".into(), |skid| format!("about {skid:.0}"));
    output::remark(format_args!(
        "{} samples, {} lost, {} filtered, {} throttled, skid {skid}, \
         {sideband_lost} sideband lost; {} KiB in {files}",
        counts.samples,
        counts.lost,
        counts.filtered,
        counts.throttled,
        bytes.div_ceil(1024)
    ));
    doubtful.is_some()
}
