// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags with which every command opens a recording and picks samples from it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{ensure, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pmi_analysis::report::{Filter, Key, Selection};
use pmi_analysis::{DebugServers, GuestSymbols, Options, Profile, Sources, Times};
use pmi_recording::State;

use crate::ui::output;

/// Work that is done sooner needs no sign of life.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "Finding names")]
pub struct Symbols {
    /// Look for the recorded machine's files under DIR
    #[arg(long, alias = "symfs", value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Also look in DIR for programs and debug files, under any name
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// The host kernel's ELF file, for its lines and instructions
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// For a perf.data from another boot: a copy of that boot's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// A vmlinux, kallsyms file or ELF program of the VM with that name or pid, or of every VM
    #[arg(long, value_name = "[VM=]FILE")]
    guest_symbols: Vec<GuestSymbols>,
}

impl Symbols {
    pub fn sources(&self) -> Result<Sources> {
        let mut sources = Sources::default();
        sources.sysroot.clone_from(&self.sysroot);
        sources.debug_dirs.clone_from(&self.debug_dir);
        sources.vmlinux.clone_from(&self.vmlinux);
        sources.kallsyms.clone_from(&self.kallsyms);
        sources.guests.clone_from(&self.guest_symbols);
        sources.servers = DebugServers::from_environment()?;
        if let Some(servers) = &mut sources.servers {
            servers.progress = Some(watch_download);
        }
        Ok(sources)
    }

    /// Reads a recording. A `timeline` keeps every sample's time, and so costs memory.
    pub fn open(&self, path: &Path, filters: &Filters, timeline: bool) -> Result<Profile> {
        let mut options = Options::default();
        options.timeline = timeline;
        self.open_with(path, filters, options)
    }

    /// The same, with whatever else `options` keep.
    pub fn open_with(
        &self,
        path: &Path,
        filters: &Filters,
        mut options: Options,
    ) -> Result<Profile> {
        ensure!(
            path == Path::new("-")
                || path.try_exists().unwrap_or(true)
                || !pmi_recording::series::parts(path).is_empty(),
            "cannot read {}: there is no such file; `pmi record` makes one",
            path.display()
        );
        options.sources = self.sources()?;
        options.times.clone_from(&filters.time);
        let started = Instant::now();
        let mut bar = None;
        let profile = Profile::open(path, options, |done, total| {
            if started.elapsed() > PATIENCE {
                bar.get_or_insert_with(|| progress_bar(total))
                    .set_position(done);
            }
        });
        bar.inspect(ProgressBar::finish_and_clear);
        profile
    }
}

/// It draws on standard error, and only if that is a terminal.
fn progress_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("reading samples {bar:30} {percent}%");
    ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn watch_download<'a>(url: &str, size: Option<u64>, body: &'a mut dyn Read) -> Box<dyn Read + 'a> {
    let style = ProgressStyle::with_template("{bar:20} {bytes} of {total_bytes} {wide_msg}");
    let bar = size
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(output::printable(url))
        .with_finish(ProgressFinish::AndClear);
    Box::new(bar.wrap_read(body))
}

/// Says what went wrong on the way to names. A damaged file fails the command, after its results.
pub fn conclude(profiles: &[&Profile]) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for problem in profiles.iter().flat_map(|profile| profile.problems()) {
        output::note(&problem.message);
        if problem.is_damage {
            status = ExitCode::FAILURE;
        }
    }
    status
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (percentages stay those of the whole recording)")]
pub struct Filters {
    /// Only this event, of a recording with several
    #[arg(short, long)]
    event: Option<String>,
    /// Only this function; may be repeated, as may the others
    #[arg(long, value_name = "NAME")]
    symbol: Vec<String>,
    /// The same for a list, as perf spells it
    #[arg(
        short = 'S',
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        hide = true
    )]
    symbols: Vec<String>,
    /// Only these programs or libraries, by path or file name
    #[arg(
        short,
        long,
        alias = "dsos",
        value_name = "FILE,...",
        value_delimiter = ','
    )]
    dso: Vec<String>,
    /// Only threads of these names
    #[arg(
        short,
        long,
        alias = "comms",
        value_name = "NAME,...",
        value_delimiter = ','
    )]
    comm: Vec<String>,
    /// Only these processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Vec<String>,
    /// Only these modes
    #[arg(
        long,
        value_name = "MODE,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    #[arg(value_parser = ["user", "kernel", "guest", "guest-user", "guest-kernel", "guest-or-entry"])]
    mode: Vec<String>,
    /// Only these states, from `pmi record --off-cpu`
    #[arg(
        long,
        value_name = "STATE,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    #[arg(value_parser = State::ALL.map(State::name))]
    state: Vec<String>,
    /// Only these VMs, by name or pid
    #[arg(long, value_name = "VM,...", value_delimiter = ',')]
    vm: Vec<String>,
    /// Only this cgroup and those below it
    #[arg(long, value_name = "PATH")]
    cgroup: Vec<String>,
    /// Read only this time, which then is the whole: FROM,TO in seconds, or A%-B%
    #[arg(long, value_name = "SPAN")]
    time: Option<Times>,
}

impl Filters {
    /// For the event that was asked for, or else the first.
    pub fn selection(&self, profile: &Profile) -> Result<Selection> {
        let mut cpus = Vec::new();
        for list in &self.cpu {
            cpus.extend(
                pmi_client::cpus::parse_list(list)?
                    .iter()
                    .map(|cpu| cpu.to_string()),
            );
        }
        let wanted = [
            (Key::Symbol, [&self.symbol[..], &self.symbols].concat()),
            (Key::Dso, self.dso.clone()),
            (Key::Comm, self.comm.clone()),
            (Key::Pid, self.pid.iter().map(u32::to_string).collect()),
            (Key::Tid, self.tid.iter().map(u32::to_string).collect()),
            (Key::Cpu, cpus),
            (Key::Mode, self.mode.clone()),
            (Key::State, self.state.clone()),
            (Key::Vm, self.vm.clone()),
            (Key::Cgroup, self.cgroup.clone()),
        ];
        let given = wanted.into_iter().filter(|(_, wanted)| !wanted.is_empty());
        Ok(Selection {
            event: self.events(profile)?.start,
            filters: given.map(|(key, wanted)| Filter { key, wanted }).collect(),
            inline: false,
        })
    }

    /// The event that was asked for, or else all.
    pub fn events(&self, profile: &Profile) -> Result<std::ops::Range<usize>> {
        match &self.event {
            Some(name) => profile.about.find_event(name).map(|index| index..index + 1),
            None => Ok(0..profile.about.events.len()),
        }
    }
}
