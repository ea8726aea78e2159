// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi record`: samples into a file, and says what became of every overflow.

mod events;
mod run;
mod sampling;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use pmi_client::describe_warnings;
use pmi_client::process::LaunchError;
use pmi_recording::live::{Options, SaveBinaries, MAX_BINARY_SIZE, MAX_SAVED_SIZE};
use pmi_recording::{Metadata, Writer};

use crate::ui::output;
use crate::ui::output_file::{self, Pending};
pub use run::Run;
pub use sampling::Sampling;

/// The flags of `pmi record`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sampling: Sampling,

    /// The recording; an existing one becomes FILE.old, and - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    output: PathBuf,

    /// Begin a new file this often (0.1 or more): FILE.000001 and so on, each complete in itself
    #[arg(long, value_name = "SECONDS", value_parser = parse_interval)]
    rotate: Option<Duration>,

    /// Which programs and libraries to copy into the recording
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
    /// All, so that a report needs no --sysroot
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
    let to_stdout = args.output == Path::new("-");
    ensure!(
        args.rotate.is_none() || !(to_stdout || args.output.starts_with("/dev/null")),
        "--rotate makes files; give -o a file's name"
    );
    ensure!(
        !to_stdout || !std::io::IsTerminal::is_terminal(&std::io::stdout()),
        "a recording is binary; pipe it into `pmi dump -i -`, or give -o a file's name"
    );
    let save_binaries = match args.save_binaries {
        Save::None => SaveBinaries::None,
        Save::Foreign => SaveBinaries::Foreign,
        Save::All => SaveBinaries::All,
    };
    let options = Options {
        save_binaries,
        rotating: args.rotate.is_some(),
    };
    let mut run = args.sampling.launch_with(options, to_stdout)?;

    let (mut writer, pending) = begin(&args.output, run.metadata())?;
    run.arm(&mut writer)?;
    pending.commit()?;
    run.release()?;

    let mut bytes = 0;
    let mut cut_at = args.rotate.map(|interval| Instant::now() + interval);
    let left = |at: Instant| at.saturating_duration_since(Instant::now());
    while run.step(&mut writer, cut_at.map(left), None)? {
        if cut_at.is_some_and(|at| left(at).is_zero()) {
            let totals = run.cut(&mut writer)?;
            bytes += writer
                .finish(&totals)
                .context("cannot write the recording")?;
            let pending;
            (writer, pending) = begin(&args.output, run.metadata())?;
            pending.commit()?;
            cut_at = args.rotate.map(|interval| Instant::now() + interval);
        }
    }
    let totals = run.finish(&mut writer)?;
    bytes += writer
        .finish(&totals)
        .context("cannot write the recording")?;

    let status = run.status()?;
    let doubtful = summarise(&run, &args.output, bytes);
    Ok(if status == 0 && doubtful { 1 } else { status })
}

fn part_path(output: &Path, part: Option<u32>) -> PathBuf {
    let mut path = output.as_os_str().to_owned();
    path.push(part.map(|part| format!(".{part:06}")).unwrap_or_default());
    path.into()
}

fn begin(output: &Path, metadata: &Metadata) -> Result<(Writer<File>, Pending)> {
    let path = part_path(output, metadata.part);
    let (file, pending) = output_file::create(&path, output_file::PRIVATE)?;
    let writer = Writer::new(file, metadata);
    Ok((
        writer.with_context(|| format!("cannot write {}", path.display()))?,
        pending,
    ))
}

/// Prints the warnings and the closing line. Says whether the event may not exist on this core.
fn summarise(run: &Run, output: &Path, bytes: u64) -> bool {
    let (session, metadata) = (run.session(), run.metadata());
    let (totals, counts) = (session.totals(), session.totals().counts);
    let sideband_lost = totals.sideband_lost.unwrap_or(0);
    let mut warnings = describe_warnings(totals.warnings);
    if counts.lost > 0 {
        warnings.push("a ring was full; raise --ring-size, or sample less often".into());
    }
    if counts.throttled > 0 {
        warnings.push("the period was widened to bound the cost; see --max-overhead".into());
    }
    if sideband_lost > 0 {
        warnings.push("changes to processes were missed, so some samples may be misnamed".into());
    }
    if session.unsaved_binaries() > 0 {
        warnings.push(format!(
            "{} binaries were not saved, as the limits are {} MiB each and {} MiB in all; \
             report with --sysroot",
            session.unsaved_binaries(),
            MAX_BINARY_SIZE >> 20,
            MAX_SAVED_SIZE >> 20
        ));
    }
    // The PMU lists only the common events, so silence is the one sign that it lacks another.
    let mut sampled = metadata.events.iter().filter(|event| event.period != 0);
    let unlisted = sampled.find(|event| !pmi_events::is_in_pmceid_range(event.code as u16));
    let doubtful = unlisted.filter(|_| counts.overflows == 0);
    if let Some(event) = doubtful {
        warnings.push(format!(
            "event {} never overflowed, and this core may not have it; try it with `pmi stat`",
            event.name
        ));
    } else if counts.overflows == 0 {
        warnings.push("no counter overflowed; shorten the period, or record for longer".into());
    }
    for warning in warnings {
        output::note(format_args!("warning: {warning}"));
    }

    let mut files = part_path(output, metadata.part.map(|_| 1))
        .display()
        .to_string();
    if metadata.part > Some(1) {
        files += &format!(" to {}", part_path(output, metadata.part).display());
    }
    let skid = session
        .typical_skid()
        .map_or("unknown".into(), |skid| format!("about {skid}"));
    output::note(format_args!(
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
