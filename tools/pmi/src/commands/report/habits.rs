// SPDX-License-Identifier: MIT OR Apache-2.0

//! Flags that perf's users type, and that change nothing here.

#[derive(clap::Args)]
pub struct Habits {
    /// perf refuses another user's file without it. pmi reads whatever it may.
    #[arg(short, long, hide = true)]
    force: bool,
    /// The header is always printed.
    #[arg(long, hide = true)]
    header: bool,
    /// Names are always demangled.
    #[arg(long, hide = true)]
    demangle: bool,
}
