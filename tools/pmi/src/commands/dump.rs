// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi dump`: prints every record of a recording or of the device's raw stream.

mod format;
mod json;
mod plain;

use std::cell::RefCell;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::Arc;

use anyhow::{ensure, Context, Result};
use pmi_analysis::Times;
use pmi_recording::{Item, Reader};
use signal_hook::flag;

use crate::ui::output;
use format::Format;

/// The flags of `pmi dump`.
#[derive(clap::Args)]
pub struct Args {
    /// A recording, or what /dev/pmi_samples gave; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,

    /// Print only the samples and losses of this time: FROM,TO in seconds, or A%-B%
    #[arg(long, value_name = "SPAN")]
    time: Option<Times>,

    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

/// Prints all that can be read, and fails afterwards if that was not everything.
pub fn run(args: Args) -> Result<ExitCode> {
    let is_stdin = args.input == Path::new("-");
    let name = if is_stdin {
        "standard input".into()
    } else {
        args.input.display().to_string()
    };
    let unreadable = || format!("cannot read {name}");
    let source = if is_stdin {
        Path::new("/proc/self/fd/0")
    } else {
        &args.input
    };
    if source
        .metadata()
        .is_ok_and(|found| found.file_type().is_fifo())
    {
        outlive_one_interrupt()?;
    }
    let reader = match args.time.as_ref().is_some_and(Times::is_relative) {
        true => Reader::open(&args.input),
        false => Reader::open_streaming(&args.input),
    };
    let mut reader = reader.with_context(unreadable)?;
    let spans = args.time.map(|times| {
        // Damage ends this pass early, and the next one reports it.
        times.resolve(|see| drop(reader.samples(|_| {}, |sample| see(sample.time))))
    });
    let is_wanted =
        |time: u64| (spans.as_ref()).is_none_or(|spans| spans.iter().any(|it| it.contains(&time)));
    let metadata = reader.metadata().clone();
    let format: Box<dyn Format> = match args.json {
        true => Box::new(json::Json::new(&metadata)),
        false => Box::new(plain::Plain::new(&metadata)),
    };

    let out = RefCell::new(output::stdout());
    format.metadata(&mut *out.borrow_mut(), &metadata)?;
    // A flush that fails keeps its bytes, so a later write reports it.
    let flush = || drop(out.borrow_mut().flush());
    let print = |item: Item| match item {
        Item::Sample(sample) if !is_wanted(sample.time) => anyhow::Ok(()),
        Item::Lost(lost) if !is_wanted(lost.time) => Ok(()),
        item => Ok(format.item(&mut *out.borrow_mut(), item)?),
    };
    let damage = match reader.items(flush, print) {
        Err(error) if !error.is::<pmi_recording::Error>() => return Err(error),
        outcome => outcome,
    };
    let mut out = out.into_inner();
    format.summary(&mut out, &metadata, &reader.summary())?;
    out.flush()?;
    ensure!(
        damage.with_context(unreadable)?.complete,
        "{name} is incomplete: its writer was killed, ran out of space, or is still running"
    );
    Ok(ExitCode::SUCCESS)
}

/// Ctrl-C ends the program that feeds our pipe, and what it had written deserves its summary.
fn outlive_one_interrupt() -> io::Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(libc::SIGINT, Arc::clone(&interrupted))?;
    flag::register(libc::SIGINT, interrupted).map(drop)
}
