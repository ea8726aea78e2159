// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat`, `topdown` and `amu` share: whom to count, for how long, and where results go.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use clap::{value_parser, Args};
use pmi_client::cpus;
use pmi_client::process::{self, Child, Held};
use pmi_counting::{Counters, Subject};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::process::{pidfd_open, Pid, PidfdFlags};
use serde::Serialize;

use crate::ui::outlet::Outlet;
use crate::ui::output;
use crate::ui::output_file::{self, Pending};
use crate::ui::signals::Signals;

/// The longest interval and time-out: a week, in milliseconds.
const MAX_MILLISECONDS: u64 = 7 * 24 * 3600 * 1000;

#[derive(Args)]
pub struct Target {
    /// Count every task, on all CPUs
    #[arg(short, long, conflicts_with = "pid")]
    pub all_cpus: bool,
    /// Count every task, or those of -p, on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<String>,
    /// Count these processes, with their threads and new children
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Count these threads, with what they start
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',', conflicts_with_all = ["pid", "all_cpus"])]
    pub tid: Vec<u32>,
}

impl Target {
    /// The chosen CPUs; none means all.
    pub fn cpus(&self) -> Result<Vec<u32>> {
        chosen_cpus(self.cpu.as_deref())
    }

    /// The running processes or threads that were named.
    pub fn tasks(&self) -> Vec<u32> {
        [&self.pid[..], &self.tid].concat()
    }

    /// Whether every task on some CPUs is counted.
    pub fn is_wide(&self, session: &Session) -> bool {
        self.tasks().is_empty()
            && (self.all_cpus || self.cpu.is_some() || session.command.is_empty())
    }

    pub fn subject(&self, run: &Run) -> Result<Subject> {
        let is_wide = self.all_cpus || self.cpu.is_some();
        match &run.held {
            _ if !self.pid.is_empty() => Subject::processes(&self.pid),
            _ if !self.tid.is_empty() => Ok(Subject::threads(&self.tid)),
            Some(held) if !is_wide => Ok(Subject::command(held.pid())),
            _ => Ok(Subject::system()),
        }
    }
}

pub fn chosen_cpus(list: Option<&str>) -> Result<Vec<u32>> {
    let cpus = cpus::parse_list(list.unwrap_or(""))?;
    ensure!(
        list.is_none() || !cpus.is_empty(),
        "-C names no CPU; write a list such as 0,2-3"
    );
    Ok(cpus)
}

#[derive(Args, Default)]
pub struct Intervals {
    /// Print the counts every so many milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = value_parser!(u64).range(1..=MAX_MILLISECONDS))]
    pub interval_print: Option<u64>,
    /// Stop after so many intervals
    #[arg(long, value_name = "N", requires = "interval_print", value_parser = value_parser!(u64).range(1..))]
    interval_count: Option<u64>,
}

impl Intervals {
    pub fn are_on(&self) -> bool {
        self.interval_print.is_some()
    }
}

#[derive(Args)]
pub struct Session {
    /// Stop after so many milliseconds
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..=MAX_MILLISECONDS))]
    pub timeout: Option<u64>,
    /// Write the results here, or with - to standard output; an earlier file becomes FILE.old
    /// [default: standard error with a command, else standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON: one object, or with -I one a line
    #[arg(long)]
    pub json: bool,
    /// Count while this runs
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Session {
    pub fn sink(&self) -> Result<Sink> {
        let (file, pending) = match &self.output {
            Some(path) => output_file::create(path, output_file::ORDINARY)?,
            None if self.command.is_empty() => output_file::create(Path::new("-"), 0)?,
            // Standard output is the command's.
            None => {
                let stderr = io::stderr().as_fd().try_clone_to_owned()?;
                (Outlet(stderr.into()), Pending::default())
            }
        };
        Ok(Sink {
            pending: Some(pending),
            file: BufWriter::new(file),
            is_in_sight: self
                .output
                .as_ref()
                .is_none_or(|path| path == Path::new("-")),
        })
    }
}

/// Where results go. An earlier file keeps its name until there is something to replace it with.
pub struct Sink {
    /// Dropped first, while the file is still locked.
    pending: Option<Pending>,
    file: BufWriter<Outlet<File>>,
    is_in_sight: bool,
}

impl Sink {
    /// Whether someone may be reading along. If not, alarms are said on standard error too.
    pub fn is_read_by_user(&self, is_table: bool) -> bool {
        is_table && self.is_in_sight
    }

    /// Writes whole lines, at once.
    pub fn lines(&mut self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let written = lines
            .into_iter()
            .try_for_each(|line| writeln!(self.file, "{line}"));
        written
            .and_then(|()| self.file.flush())
            .context("cannot write the results")?;
        self.pending.take().map_or(Ok(()), Pending::commit)
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.lines([output::printable_json(&serde_json::to_string(value)?)])
    }
}

/// Why [`Run::follow`] calls back.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// An interval has ended, and another follows.
    Interval,
    End,
}

/// The time for which we count.
pub struct Run {
    held: Option<Held>,
    /// Without a command, the run ends when all of these processes have.
    watched: Vec<OwnedFd>,
    timeout: Option<Duration>,
}

impl Run {
    /// Forks the command, if there is one, and holds it.
    pub fn prepare(session: &Session, pids: &[u32]) -> Result<Run> {
        let watch = |&pid: &u32| {
            let leader = process::of_thread(pid).and_then(|pid| Pid::from_raw(pid as i32));
            let opened = leader.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            opened.with_context(|| format!("no such process: {pid}"))
        };
        let mut watched: Vec<_> = pids.iter().map(watch).collect::<Result<_>>()?;
        let mut held = None;
        if !session.command.is_empty() {
            held = Some(Held::spawn(&session.command)?);
            watched.clear();
        }
        let timeout = session.timeout.map(Duration::from_millis);
        Ok(Run {
            held,
            watched,
            timeout,
        })
    }

    /// Lets the command go, and calls `report` with the seconds since then: after each interval
    /// but the last, and at the end. It gives the command's status, unless we had to end it.
    pub fn follow(
        self,
        intervals: &Intervals,
        report: impl FnMut(Moment, f64) -> Result<()>,
    ) -> Result<ExitCode> {
        let status = self.follow_under(&Signals::catch()?, intervals, report)?;
        Ok(ExitCode::from(status.unwrap_or(0)))
    }

    /// As [`Self::follow`], for one of several runs. It gives `None` unless a command ended by itself.
    pub fn follow_under(
        mut self,
        signals: &Signals,
        intervals: &Intervals,
        report: impl FnMut(Moment, f64) -> Result<()>,
    ) -> Result<Option<u8>> {
        if self.held.is_none() && self.timeout.is_none() && !intervals.are_on() {
            output::note("counting; stop with Ctrl-C");
        }
        let start = Instant::now();
        let mut child = self.held.take().map(Held::release).transpose()?;
        let status = self.wait(start, intervals, signals, &mut child, report);
        if let Some(child) = &mut child {
            signals.end(child)?;
        }
        status
    }

    fn wait(
        &mut self,
        start: Instant,
        intervals: &Intervals,
        signals: &Signals,
        child: &mut Option<Child>,
        mut report: impl FnMut(Moment, f64) -> Result<()>,
    ) -> Result<Option<u8>> {
        let interval = intervals.interval_print.map(Duration::from_millis);
        let (mut next, mut left) = (interval, intervals.interval_count);
        let mut is_over = false;
        loop {
            let status = child.as_mut().map(Child::try_wait).transpose()?.flatten();
            let now = start.elapsed();
            let has_passed = |time: Option<Duration>| time.is_some_and(|time| time <= now);
            is_over |= status.is_some() || signals.stop_requested() || has_passed(self.timeout);
            if is_over || (has_passed(next) && left == Some(1)) {
                report(Moment::End, now.as_secs_f64())?;
                return Ok(status);
            }
            if let (Some(interval), true) = (interval, has_passed(next)) {
                report(Moment::Interval, now.as_secs_f64())?;
                left = left.map(|left| left - 1);
                // Keep to the grid, and let a late interval be a long one.
                let (now, step) = (start.elapsed().as_millis(), interval.as_millis());
                next = Some(Duration::from_millis(((now / step + 1) * step) as u64));
            }
            let wake = [next, self.timeout].into_iter().flatten().min();
            is_over = self.sleep(signals, wake.map(|at| at.saturating_sub(start.elapsed())))?;
        }
    }

    /// Sleeps until something happens, and says whether the last watched process has ended.
    fn sleep(&mut self, signals: &Signals, timeout: Option<Duration>) -> Result<bool> {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let files = [signals.as_fd()]
            .into_iter()
            .chain(self.watched.last().map(AsFd::as_fd));
        let mut files: Vec<_> = files
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        match poll(&mut files, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => signals.acknowledge(),
            Err(error) => return Err(error.into()),
        }
        let one_ended = files.get(1).is_some_and(|file| !file.revents().is_empty());
        Ok(one_ended && self.watched.pop().is_some() && self.watched.is_empty())
    }
}

/// The modifiers for events that we choose: none, or `:u` where nothing more is allowed.
pub fn permitted_modes() -> &'static str {
    if pmi_counting::may_count_kernel() {
        return "";
    }
    output::note("counting user mode alone; run it with sudo to include the kernel");
    ":u"
}

/// Says how many threads may have slipped through.
pub fn note_late_threads(counters: &Counters) {
    if counters.late_threads() > 0 {
        output::note(format_args!(
            "{} threads started while we attached; any whose parent had no counters yet is left out",
            counters.late_threads()
        ));
    }
}

/// Says which CPUs went offline.
pub fn note_lost_cpus(lost: &[u32]) {
    if !lost.is_empty() {
        let cpus = cpus::format_list(lost);
        output::note(format_args!(
            "CPU {cpus} went offline, and was not counted from then on"
        ));
    }
}
