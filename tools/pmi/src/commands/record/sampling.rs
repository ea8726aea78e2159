// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags that say what to sample, which `record` and `top` share.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{bail, ensure, Context, Result};
use pmi_capture::{Options, Session, Target};
use pmi_client::cgroup::Hierarchy;
use pmi_client::process::{self, Held};
use pmi_client::{abi, cpus, Config};

use super::events::{EventFlags, Wanted};
use super::run::{Precedence, Run};
use super::sources::{Plan, Source};
use super::spe::SpeFlags;
use super::values::{
    parse_call_graph, parse_pages, parse_percent, parse_rate, parse_ring_size, up_to, CallGraph,
};
use crate::ui::signals::Signals;

/// The ring for stacks and for short periods, which would fill the device's default too soon.
const LARGE_RING: u32 = 4 << 20;
/// The ring for copies of stacks.
const COPYING_RING: u32 = 8 << 20;

/// What to sample, and where.
#[derive(clap::Args)]
pub struct Sampling {
    #[command(flatten)]
    events: EventFlags,

    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = up_to(abi::PMI_MAX_PERIOD))]
    count: Option<u32>,

    /// Adapt the period to take HZ samples a second on a busy CPU [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count")]
    #[arg(value_parser = parse_rate)]
    freq: Option<u32>,

    /// Sample every task; the default without a command or -p
    #[arg(short, long, conflicts_with = "pid")]
    all_cpus: bool,

    /// Sample only these CPUs, such as 0,2-3; without -p, every task on them
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Vec<String>,

    /// Sample these processes (16 at most), with their threads and future children
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    #[arg(value_parser = up_to(i32::MAX as u32))]
    pid: Vec<u32>,

    /// Sample these threads alone, through perf events
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',', conflicts_with_all = ["pid", "all_cpus"])]
    #[arg(value_parser = up_to(i32::MAX as u32))]
    tid: Vec<u32>,

    /// Sample only this cgroup and those below it; without -p, every task in them
    #[arg(short = 'G', long, value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Record stacks, by frame pointers
    #[arg(short = 'g', long)]
    stacks: bool,

    /// fp[,DEPTH] is -g. dwarf[,BYTES] unwinds by tables, for code without frame pointers; the
    /// module copies the used part of a stack, and perf events copy BYTES [default: 8192]
    #[arg(long, value_name = "METHOD", value_parser = parse_call_graph)]
    call_graph: Option<CallGraph>,

    /// The most frames in a stack, up to 1024; implies -g [default: 256]
    #[arg(long, value_name = "N", value_parser = up_to(abi::PMI_MAX_CHAIN_DEPTH))]
    stack_depth: Option<u32>,

    /// Widen the period when sampling would take more of a CPU than this [default: 25]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    max_overhead: Option<u32>,

    /// Vary each period by up to a quarter, so that it cannot lock onto a loop
    #[arg(long)]
    jitter: bool,

    /// End each period with a window of N events, in which the companions are counted; events
    /// without :u or :k then count user code only
    #[arg(long, value_name = "N", value_parser = up_to(abi::PMI_MAX_PERIOD))]
    window: Option<u32>,

    /// Each CPU's ring: a power of two up to 256M [default: 1M; 4M for stacks or high rates; 8M
    /// for dwarf]
    #[arg(long, value_name = "SIZE", value_parser = parse_ring_size)]
    ring_size: Option<u32>,

    /// As perf spells --ring-size: pages, or a size with its unit
    #[arg(short, long, value_name = "PAGES", value_parser = parse_pages, conflicts_with = "ring_size")]
    mmap_pages: Option<u32>,

    /// Where samples come from
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    source: Source,

    #[command(flatten)]
    spe: SpeFlags,

    /// Sample this command, or with -a, -C, -p or --cgroup, for as long as it runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Sampling {
    /// Prepares a live view. Nothing is sampled, and no command runs, before [`Run::start`].
    pub fn launch(&self) -> Result<Run> {
        self.launch_with(Options::default(), false, false)
    }

    /// With `stdout_is_taken`, the command prints to standard error.
    pub(super) fn launch_with(
        &self,
        options: Options,
        off_cpu: bool,
        stdout_is_taken: bool,
    ) -> Result<Run> {
        let mut config = self.config(off_cpu)?;
        let cgroup = self
            .cgroup
            .as_ref()
            .map(|path| Hierarchy::find()?.resolve(path));
        let cgroup = cgroup.transpose()?;
        config.cgroup = cgroup.as_ref().map(|&(id, _)| id);
        let wanted = self.events.parse(&config)?;

        let stderr = std::io::stderr();
        let stdout = stdout_is_taken.then(|| stderr.as_fd());
        let held =
            (!self.command.is_empty()).then(|| Held::spawn_with_stdout(&self.command, stdout));
        let held = held.transpose()?;
        // After the fork, so that the command does not inherit it. Before the preparations, or the
        // scheduler would owe the command the time that they take.
        let precedence = Precedence::take();
        let signals = Signals::catch().context("cannot catch signals")?;
        let has_target =
            self.all_cpus || !self.cpu.is_empty() || !config.pids.is_empty() || cgroup.is_some();
        if let (Some(held), false) = (&held, has_target) {
            (config.pids, config.on_exec) = (vec![held.pid()], true);
        }

        // The root cgroup has no type, and stands for every task.
        let folder = cgroup
            .as_ref()
            .map(|(_, path)| anyhow::Ok(Hierarchy::find()?.folder(path)));
        let folder = folder
            .transpose()?
            .filter(|folder| folder.join("cgroup.type").exists());
        let mut threads = self.tid.clone();
        threads.sort_unstable();
        threads.dedup();
        let plan = Plan {
            source: self.source,
            config,
            period: self.count.or(self.freq),
            copy_size: match self.call_graph {
                Some(CallGraph::Tables(size)) => size,
                _ => None,
            },
            threads,
            cgroup: folder.map(File::open).transpose()?,
            module_flag: self.module_flag(),
            off_cpu,
            has_no_target: !has_target && held.is_none(),
        };
        let options = Options {
            read_rules: Some(pmi_analysis::unwind_rules_of),
            ..options
        };
        let mut session =
            match self.source == Source::Spe || self.spe.any() || self.events.are_precise() {
                true => self.open_spe(plan, wanted, options)?,
                false => plan.open(wanted, options)?,
            };

        let metadata = session.metadata_mut();
        metadata.command = self
            .command
            .iter()
            .map(|word| word.as_os_str().into())
            .collect();
        metadata.cgroup = cgroup.map(|(_, path)| path.as_os_str().into());
        Ok(Run::new(session, signals, held, precedence))
    }

    fn open_spe(&self, plan: Plan, wanted: Wanted, options: Options) -> Result<Session> {
        let others = [
            (
                !matches!(self.source, Source::Auto | Source::Spe),
                "another --source",
            ),
            (self.freq.is_some(), "-F; give -c, in operations"),
            (plan.config.stacks, "stacks or --off-cpu"),
            (!self.tid.is_empty(), "-t; give -p"),
            (self.cgroup.is_some(), "--cgroup; give -a or -p"),
            (wanted.sampled.len() > 1, "a second event"),
        ];
        let other = others.iter().find(|other| other.0).map(|other| other.1);
        if let Some(other) = other.or(plan.module_flag) {
            bail!("exact samples come from SPE, which does not go with {other}");
        }
        let event = wanted
            .sampled
            .into_iter()
            .next()
            .filter(|_| !wanted.is_default);
        let target = Target::from(&plan.config);
        let source = self.spe.open(event, self.count, plan.config)?;
        Ok(Session::new(vec![Box::new(source)], &target, options)?)
    }

    /// One of the given flags that only the module can serve.
    fn module_flag(&self) -> Option<&'static str> {
        let flags = [
            (self.window.is_some(), "--window"),
            (self.jitter, "--jitter"),
            (self.max_overhead.is_some(), "--max-overhead"),
        ];
        let given = flags.iter().find(|flag| flag.0).map(|flag| flag.1);
        given.or(self.events.module_flag())
    }

    /// All of the request but its events, its cgroup and its command.
    fn config(&self, off_cpu: bool) -> Result<Config> {
        ensure!(
            !off_cpu
                || (self.cpu.is_empty() && self.cgroup.is_none() && self.source != Source::Pcsr),
            "--off-cpu follows threads wherever they go, so it takes none of -C, --cgroup and \
             --source pcsr; record with -a, and give --cpu or --cgroup to `pmi report`"
        );
        let mut config = Config::default();
        config.pcsr = self.source == Source::Pcsr;
        config.frequency = self.count.is_none() && !config.pcsr;
        config.jitter = self.jitter;
        // A session drains by its own clock.
        config.patient = true;
        config.stacks =
            off_cpu || self.stacks || self.stack_depth.is_some() || self.call_graph.is_some();
        config.stack_depth = self.stack_depth.or(match self.call_graph {
            Some(CallGraph::Records(depth)) => depth,
            _ => None,
        });
        config.user_stacks = matches!(self.call_graph, Some(CallGraph::Tables(_)));
        config.guests = !config.pcsr;
        config.chains = config.stacks;
        config.window = self.window;
        config.max_overhead = self.max_overhead;
        let is_fast = self.count.is_some_and(|count| count < 10_000) || self.freq > Some(50_000);
        config.ring_size = self
            .ring_size
            .or(self.mmap_pages)
            .or(config.user_stacks.then_some(COPYING_RING))
            .or((is_fast || config.stacks).then_some(LARGE_RING));
        ensure!(
            !config.user_stacks || config.ring_size >= Some(abi::PMI_MIN_COPYING_RING),
            "--call-graph dwarf needs a ring of at least {}K; raise --ring-size",
            abi::PMI_MIN_COPYING_RING >> 10
        );

        if let Some((window, count)) = self.window.zip(self.count) {
            ensure!(
                window < count,
                "--window {window} must be shorter than the period, -c {count}"
            );
        }
        if config.pcsr {
            let needs_interrupt = self.count.is_some() || config.stacks || self.window.is_some();
            let needs_task = !self.pid.is_empty() || self.cgroup.is_some();
            ensure!(
                !(needs_interrupt || needs_task || self.events.any()),
                "--source pcsr polls CPUs and counts no event, so it takes none of -e, -c, -g, -p, \
                 --cgroup, --window, --companion and --guest; give it -F and -C"
            );
            ensure!(
                self.command.is_empty() || self.all_cpus || !self.cpu.is_empty(),
                "--source pcsr cannot follow a command; add -a or -C to poll while it runs"
            );
        }

        config.cpus = cpus::parse_list(&self.cpu.join(","))?;
        if !self.cpu.is_empty() {
            let present = cpus::present()?;
            let list = cpus::format_list(&present);
            ensure!(
                !config.cpus.is_empty(),
                "-C names no CPU; this machine has {list}"
            );
            for cpu in &config.cpus {
                ensure!(
                    present.contains(cpu),
                    "there is no CPU {cpu}; this machine has {list}"
                );
            }
        }
        for &id in self.pid.iter().chain(&self.tid) {
            let pid = process::of_thread(id).with_context(|| format!("no such process: {id}"))?;
            config.pids.push(pid);
        }
        config.pids.sort_unstable();
        config.pids.dedup();
        Ok(config)
    }
}
