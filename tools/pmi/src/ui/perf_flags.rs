// SPDX-License-Identifier: MIT OR Apache-2.0

//! Answers a flag of perf's that we lack with the nearest thing that we have.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};

/// The subcommands that read a recording.
const READERS: &str = "report annotate script diff export";
/// Those that show names.
const VIEWERS: &str = "report annotate script diff top";

/// Subcommands, perf's spellings of a flag, and the advice. The first that fits is given.
#[rustfmt::skip]
const NEAREST: &[(&str, &[&str], &str)] = &[
    ("record top", &["-b", "--branch-any", "-j", "--branch-filter"], "there are no branch records; `pmi export` makes profiles for LLVM and BOLT from plain samples"),
    ("record", &["-d", "--data", "--phys-data", "-W", "--weight"], "`--source spe` gives data addresses and latencies; without SPE, sample a miss event, such as `-e l1d_cache_refill`"),
    ("record", &["-s", "--stat"], "use --companion for counts in each sample, or `pmi stat --per-thread`"),
    ("record top", &["-T", "--timestamp", "-P", "--period", "--sample-cpu", "--all-cgroups"], "every sample has its time, period, CPU and cgroup"),
    ("record", &["-z", "--compression-level"], "use `-o - | zstd >FILE`"),
    ("record", &["-k", "--clockid"], "times are always CLOCK_MONOTONIC"),
    ("record top", &["-u", "--uid"], "use --cgroup with that user's slice, or -p"),
    ("record top", &["-i", "--no-inherit", "--per-thread"], "-t samples threads without what they start"),
    ("record", &["--switch-output", "--timestamp-filename", "--overwrite"], "use --rotate SECONDS"),
    ("record", &["--all-user"], "add :u to each event, as in `-e cycles:u`"),
    ("record", &["--all-kernel"], "add :k to each event, as in `-e cycles:k`"),
    ("record", &["-N", "--no-buildid-cache", "-B", "--no-buildid", "--buildid-all", "--buildid-mmap"], "there is no build-id cache; see --save-binaries"),
    ("record top", &["--max-stack"], "use --stack-depth"),
    ("record top", &["-r", "--realtime"], "raise --ring-size if samples are lost"),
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
    ("report", &["-G", "--inverted"], "use `-g caller` for the tree from the top down, or `-g callee` from the bottom up"),
    ("report", &["-T", "--threads"], "use `--by tid,comm`"),
    ("report", &["--parent", "-x", "--exclude-other", "--ignore-callees"], "use `-g --symbol NAME` for a function's callers and callees"),
    ("report", &["--symbol-filter"], "use --symbol NAME, or search with / in the browser"),
    ("report", &["--show-cpu-utilization"], "use `--by mode`"),
    ("report", &["--socket-filter"], "use --cpu, or `--by cluster`"),
    ("report", &["--time-quantum"], "report one slice at a time, as in `--time 10%/1`"),
    ("report", &["--mem-mode"], "a PMUv3 gives no data addresses; record a miss event, such as `-e l1d_cache_refill`"),
    ("report", &["-b", "--branch-stack", "--branch-history", "--total-cycles"], "there are no branch records; `-g` shows callers"),
    ("report", &["--samples"], "`pmi script --symbol NAME` prints a function's samples"),
    ("report", &["--gtk"], "use --flamegraph FILE.svg, or `pmi export --format firefox`"),
    ("report top", &["-H", "--hierarchy"], "give several keys to `pmi report --by`, or narrow to a thread or library with Enter in the browser"),
    ("report top", &["-F", "--fields", "-w", "--column-widths"], "--by chooses the columns, and --json has every field"),
    ("report diff", &["-t", "--field-separator", "--pretty"], "use --json"),
    ("report diff top", &["--percentage"], "percentages are always of the whole; --json has each row's weight"),
    ("report script", &["-U", "--hide-unresolved"], "unnamed code has a row for each file; leave files out with --dso"),
    ("report script", &["--max-stack"], "stacks are whole; `pmi record --stack-depth` limits them"),
    ("report top", &["--source", "--asm-raw", "--sym-annotate"], "press Enter on a function in the browser, or use `pmi annotate`"),
    ("annotate", &["--tui", "--gtk"], "run `pmi report` on a terminal, and press Enter on the function"),
    ("annotate", &["--percent-limit", "--percent-type"], "every instruction is listed, with its share of the function; --json has the numbers"),
    ("annotate", &["--asm-raw", "--no-source"], "the hot source lines come first, and then the instructions alone; --json has them apart"),
    ("annotate", &["--skip-missing"], "one function is shown: the hottest, or the one that you name"),
    ("script", &["-s", "--script", "-g", "--gen-script", "-l", "--list", "--dlfilter", "--dlarg"], "pipe `pmi script --json` into your program; for perf's own scripts, use `pmi export --format perf`"),
    ("script", &["-a", "--all-cpus"], "record with `pmi record -a` first"),
    ("script", &["--reltime", "--deltatime"], "times are those that --time takes; --json has them in nanoseconds"),
    ("script", &["--per-event-dump"], "run it for each event, with -e"),
    ("script", &["--show-switch-events"], "record with --off-cpu; --json then has each sample's state"),
    ("script", &["--insn-trace", "--call-trace", "--call-ret-trace", "--xed"], "there is no hardware trace; `pmi record -e cycles:u -c 1` samples every instruction"),
    ("script", &["--show-task-events", "--show-mmap-events", "--show-lost-events", "--show-cgroup-events", "--show-bpf-events"], "`pmi dump` prints every record"),
    ("diff", &["-i", "--input"], "name both files: `pmi diff BEFORE AFTER`"),
    ("diff", &["--compute", "-F", "--formula", "--period"], "the table has both the change in points and the change in events; --json has the weights"),
    ("diff", &["-o", "--order", "-b", "--baseline-only"], "rows are in order of their change, and new ones are marked; cut them with --limit or --min-percent"),
    ("top", &["-K", "--hide_kernel_symbols"], "use `-e cycles:u`"),
    ("top", &["-U", "--hide_user_symbols"], "use `-e cycles:k`"),
    ("top", &["-E", "--entries"], "use --limit"),
    ("top", &["-f", "--count-filter"], "use --min-percent"),
    ("top", &["-z", "--zero", "--overwrite"], "each refresh starts from zero"),
    ("top", &["--comms", "--dsos", "--symbols"], "use -p, or press Enter and narrow the browser to a thread or library"),
    ("top", &["--children", "--no-children"], "give -g, and press Enter for the call trees"),
    ("top", &["--tui"], "it is the default on a terminal"),
    ("top", &["--off-cpu"], "use `pmi record --off-cpu`"),
    (READERS, &["-D", "--dump-raw-trace", "--stats", "--tasks", "--mmaps", "--header-only", "-I", "--show-info"], "`pmi dump` prints how a recording was made, each of its records, and their totals"),
    (READERS, &["--itrace", "--stitch-lbr"], "there is no hardware trace, and there are no branch records"),
    (READERS, &["--switch-on", "--switch-off"], "use --time, with the times that `pmi script` prints"),
    (VIEWERS, &["--guestkallsyms", "--guestvmlinux", "--guestmodules", "--guestmount"], "use --guest-symbols [VM=]FILE"),
    (VIEWERS, &["-m", "--modules", "--ignore-vmlinux"], "the kernel's and the modules' names are in the recording, and no vmlinux is read unless you give it"),
    (VIEWERS, &["--no-demangle", "--demangle-kernel"], "names are always demangled; --symbol and `pmi annotate` take them so"),
    (VIEWERS, &["-M", "--disassembler-style", "--objdump", "--addr2line"], "the disassembler and the DWARF reader are built in"),
    (VIEWERS, &["--prefix", "--prefix-strip"], "use `pmi annotate --source-dir DIR`"),
    (VIEWERS, &["-P", "--full-paths", "--full-source-path", "--show-kernel-path"], "--json has whole paths"),
    (VIEWERS, &["--show-total-period"], "--json has each weight"),
    (VIEWERS, &["--group", "--no-group", "--group-sort-idx", "--skip-empty"], "each event is shown by itself; choose one with -e"),
    (VIEWERS, &["-v", "--verbose"], "whatever keeps samples from their names is always said; --json has more of each row"),
    (VIEWERS, &["-q", "--quiet"], "headers begin with #, and notes go to standard error; --json has neither"),
    (VIEWERS, &["--stdio-color"], "text has no colour in a pipe, or with NO_COLOR set"),
];

/// perf's subcommands that we lack, and the advice.
#[rustfmt::skip]
const COMMANDS: &[(&[&str], &str)] = &[
    (&["sched", "lock", "timechart"], "`pmi record --off-cpu` shows where threads wait, and for how long"),
    (&["kvm"], "guests are sampled by default; use `pmi report --by vm`"),
    (&["mem", "c2c"], "a PMUv3 gives no data addresses; record a miss event, such as `-e l1d_cache_refill`"),
    (&["trace", "ftrace", "probe"], "`pmi record` and `pmi stat` take tracepoints, as in `-e sched:sched_switch`"),
    (&["evlist", "buildid-list"], "`pmi dump` prints a recording's events and files"),
    (&["archive", "buildid-cache"], "a recording has its names; for its programs too, use `pmi record --save-binaries all`"),
    (&["inject"], "a JIT's perf map or jitdump is read while recording"),
    (&["data"], "use `pmi export`"),
];

/// Replaces clap's tip to pass an unknown flag after `--`, which would run it as the command.
pub fn advise(mut error: clap::Error, subcommand: &str) -> clap::Error {
    let command = COMMANDS
        .iter()
        .find(|(names, _)| names.contains(&subcommand));
    if let (ErrorKind::InvalidSubcommand, Some((_, advice))) = (error.kind(), command) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![advice.into()]),
        );
    }
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return error;
    };
    let flag = flag.split('=').next().unwrap_or(flag);
    let nearest = NEAREST
        .iter()
        .find(|(of, flags, _)| of.split(' ').any(|it| it == subcommand) && flags.contains(&flag));
    let tips: Vec<StyledStr> = nearest.iter().map(|(.., advice)| advice.into()).collect();
    if !tips.is_empty() {
        error.remove(ContextKind::SuggestedArg);
    }
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    error
}
