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
    let mut reader = Reader::open_streaming(&args.input).with_context(unreadable)?;
    let metadata = reader.metadata().clone();
    let format: Box<dyn Format> = match args.json {
        true => Box::new(json::Json::new(&metadata)),
        false => Box::new(plain::Plain::new(&metadata)),
    };

    let out = RefCell::new(output::stdout());
    format.metadata(&mut *out.borrow_mut(), &metadata)?;
    // A flush that fails keeps its bytes, so a later write reports it.
    let flush = || drop(out.borrow_mut().flush());
    let print = |item: Item| {
        format
            .item(&mut *out.borrow_mut(), item)
            .map_err(anyhow::Error::from)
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
