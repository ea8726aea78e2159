// SPDX-License-Identifier: MIT OR Apache-2.0

//! What can be wrong with a list of events or a file of them.

use std::path::PathBuf;

/// The most bytes in one list.
pub const MAX_LIST_LENGTH: usize = 8192;
/// The most events in one list, once presets are expanded.
pub const MAX_LIST_EVENTS: usize = 128;

/// Why events could not be parsed or loaded. Each message names the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages document the variants.
pub enum Error {
    #[error("no event is named; try `-e cycles`")]
    Empty,
    #[error("a list of events may have {MAX_LIST_LENGTH} bytes and {MAX_LIST_EVENTS} events")]
    TooLong,
    #[error("unknown event `{name}`; {}", advice(suggestion.as_deref()))]
    Unknown {
        name: String,
        suggestion: Option<String>,
    },
    #[error("`{name}` is an event of {core}, and this machine has no such core")]
    OtherCore { name: String, core: &'static str },
    #[error("the tracepoint `{name}` {problem}")]
    Tracepoint { name: String, problem: &'static str },
    #[error("`{0}` happens only in the kernel; drop the `u`")]
    NeverInUserMode(String),
    #[error(
        "`{0}`: write a group as `{{cycles,instructions}}`, with any modifiers after the brace"
    )]
    Group(String),
    #[error("event number `{0}` is too large; the largest is 0xffff")]
    TooLarge(String),
    #[error(
        "`{spec}`: unknown modifier `{modifier}`; there are u (user), k or h (kernel), \
         G (guest) and H (host){}",
        nearest(*modifier)
    )]
    Modifier { spec: String, modifier: char },
    #[error(
        "`{0}`: write events as a plain list, such as `cycles:u,0x08`; \
         -C chooses a cluster's CPUs"
    )]
    PerfSyntax(String),
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
}

/// What does the job of one of perf's modifiers.
fn nearest(modifier: char) -> &'static str {
    match modifier {
        'p' | 'P' => ". It is for `pmi record`, where the cores have SPE",
        'S' => ". For counts in each sample, use --companion",
        _ => "",
    }
}

fn advice(suggestion: Option<&str>) -> String {
    match suggestion {
        Some(name) => format!("did you mean `{name}`?"),
        None => "`pmi events` lists them".to_owned(),
    }
}
