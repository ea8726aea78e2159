// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes to the terminal so that users' text stays text and a closed pipe is no noise.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

pub use pmi_recording::{printable, printable_json};

use super::outlet::Outlet;

/// Where results go. Flush it, so that a write error is seen.
pub fn stdout() -> BufWriter<Outlet<Stdout>> {
    BufWriter::with_capacity(1 << 16, Outlet(io::stdout()))
}

/// Whether results may be coloured.
pub fn wants_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints a message, an error or a warning to standard error.
pub fn note(message: impl Display) {
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    let text = format!("pmi: {}\n", lines.join("\n     "));
    // There is nowhere left to report a failure of standard error.
    let _ = Outlet(io::stderr()).write_all(text.as_bytes());
}

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Silences [`remark`].
pub fn be_quiet() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

/// As [`note`], for what `-q` leaves unsaid.
pub fn remark(message: impl Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        note(message);
    }
}

/// Whether `error` only says that the reader of our output has had enough.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let io = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let json = cause.downcast_ref::<serde_json::Error>();
        io.or(json.and_then(serde_json::Error::io_error_kind)) == Some(ErrorKind::BrokenPipe)
    })
}
