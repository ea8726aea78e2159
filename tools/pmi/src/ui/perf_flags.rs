// SPDX-License-Identifier: MIT OR Apache-2.0

//! Answers a flag of perf's that we lack with the nearest thing that we have.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};

/// A subcommand, perf's spellings of a flag, and the advice.
#[rustfmt::skip]
const NEAREST: &[(&str, &[&str], &str)] = &[
    ("record", &["-b", "--branch-any", "-j", "--branch-filter"], "there are no branch records; `pmi export` makes profiles for LLVM and BOLT from plain samples"),
    ("record", &["-d", "--data", "--phys-data", "-W", "--weight"], "a PMUv3 gives no data addresses or latencies; sample a miss event, such as `-e l1d_cache_refill`"),
    ("record", &["-s", "--stat"], "use --companion for counts in each sample, or `pmi stat --per-thread`"),
    ("record", &["-T", "--timestamp", "-P", "--period", "--sample-cpu", "--all-cgroups"], "every sample has its time, period, CPU and cgroup"),
    ("record", &["-z", "--compression-level"], "use `-o - | zstd >FILE`"),
    ("record", &["-k", "--clockid"], "times are always CLOCK_MONOTONIC"),
    ("record", &["-u", "--uid"], "use --cgroup with that user's slice, or -p"),
    ("record", &["-i", "--no-inherit", "--per-thread"], "-t samples threads without what they start"),
    ("record", &["--switch-output", "--timestamp-filename", "--overwrite"], "use --rotate SECONDS"),
    ("record", &["--all-user"], "add :u to each event, as in `-e cycles:u`"),
    ("record", &["--all-kernel"], "add :k to each event, as in `-e cycles:k`"),
    ("record", &["-N", "--no-buildid-cache", "-B", "--no-buildid", "--buildid-all", "--buildid-mmap"], "there is no build-id cache; see --save-binaries"),
    ("record", &["--max-stack"], "use --stack-depth"),
    ("record", &["-r", "--realtime"], "raise --ring-size if samples are lost"),
    ("record", &["--filter"], "tracepoints are sampled unfiltered; narrow the report with --comm, --pid or --cpu"),
    ("stat", &["-B", "--big-num", "--no-big-num"], "the table always groups digits; -x, --csv and --json never do"),
    ("stat", &["-j", "--json-output"], "use --json"),
    ("stat", &["-M", "--metrics", "--metric-only"], "a metric appears when its events are counted; try `-e cache`, `-e branch` or -d"),
    ("stat", &["--topdown", "--td-level"], "use `pmi topdown`"),
    ("stat", &["--per-core", "--per-socket", "--per-die", "--per-node"], "use --per-cpu or --per-cluster"),
    ("stat", &["--append", "--log-fd"], "use `-o /dev/fd/3 3>>FILE`"),
    ("stat", &["-n", "--null"], "use `-e task-clock`"),
    ("stat", &["-D", "--delay"], "use -I, and skip the first intervals"),
    ("stat", &["--all-user"], "add :u to each event, as in `-e cycles:u`"),
    ("stat", &["--all-kernel"], "add :k to each event, as in `-e cycles:k`"),
    ("stat", &["--for-each-cgroup"], "use -G or --per-cgroup"),
];

/// Replaces clap's tip to pass an unknown flag after `--`, which would run it as the command.
pub fn advise(mut error: clap::Error, subcommand: &str) -> clap::Error {
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return error;
    };
    let flag = flag.split('=').next().unwrap_or(flag);
    let nearest = NEAREST
        .iter()
        .find(|(of, flags, _)| *of == subcommand && flags.contains(&flag));
    let tips: Vec<StyledStr> = nearest.iter().map(|(.., advice)| advice.into()).collect();
    if !tips.is_empty() {
        error.remove(ContextKind::SuggestedArg);
    }
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    error
}
