// SPDX-License-Identifier: MIT OR Apache-2.0

//! perf's log of mappings, forks, execs, cgroups and BPF programs, merged into the order of time.
//!
//! Running processes are followed by logging every task and dropping what strangers did. That
//! takes two descriptors for each CPU however many threads there are, and misses no new thread.
//! A command, and any target of a user without the privilege, gets events on its own threads.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use linux_perf_event_reader::RecordParseInfo;
use pmi_client::perf::{self, sys, Buffer, Event};
use pmi_client::{cpus, process};

use super::entry::{self, Entry};
use super::family::Family;
use crate::clock::now;
use crate::perf_support::{idle_event, within_lock_limit, GIVES_BUILD_IDS, LOST_FORMAT};
use crate::{perf_records, Target};

/// The most that one CPU's buffer takes, which is about 40,000 records, and all together.
const MAX_BUFFER_SIZE: usize = 4 << 20;
const MAX_TOTAL_SIZE: usize = 128 << 20;
const MIN_BUFFER_SIZE: usize = 32 << 10;
/// Takes what a CPU can log in ten milliseconds.
const ROOMY_BUFFER_SIZE: usize = 1 << 20;
/// A path, and the fields around it.
const MAX_RECORD_SIZE: usize = libc::PATH_MAX as usize + 256;

struct Cpu {
    number: u32,
    buffer: Buffer,
    /// The event for every task on this CPU. It dies when the CPU goes offline.
    wide: Option<Event>,
    /// Its time enabled, when last read.
    enabled: u64,
}

pub(crate) struct PerfLog {
    cpus: Vec<Cpu>,
    buffer_size: usize,
    /// Whether the CPUs' events log processes. If not, `threads` do.
    logs_all: bool,
    family: Option<Family>,
    /// One for each target thread and CPU.
    threads: Vec<Event>,
    layout: RecordParseInfo,
    bytes: Vec<u8>,
    /// Entries too recent to be sure that nothing older is still to come.
    held: Vec<Entry>,
    /// Losses that no open event accounts for.
    lost: u64,
    /// All losses, as of the last `Entry::Loss`.
    announced: u64,
}

fn attributes(logs_processes: bool) -> sys::perf_event_attr {
    let mut attributes = idle_event();
    attributes.sample_type = sys::PERF_SAMPLE_TIME.into();
    attributes.read_format = u64::from(sys::PERF_FORMAT_TOTAL_TIME_ENABLED) | *LOST_FORMAT;
    attributes.set_sample_id_all(1);
    if logs_processes {
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_build_id((*GIVES_BUILD_IDS).into());
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
    }
    attributes
}

/// An event's time enabled and its lost records.
fn read(event: &Event) -> (u64, u64) {
    let mut words = [0; 3];
    // A failure leaves zeroes, which read as a dead event.
    let _ = event.read(&mut words);
    (words[1], words[2])
}

impl Cpu {
    /// The buffer belongs to an idle event on ourselves: unlike a target's it never hangs up,
    /// and unlike a CPU's it outlives hotplug.
    fn new(number: u32, size: usize) -> io::Result<Self> {
        let mut owner = attributes(false);
        // Wake at once, because a short-lived process's files can be reached only while it runs.
        owner.set_watermark(1);
        owner.__bindgen_anon_2.wakeup_watermark = 1;
        Ok(Self {
            number,
            buffer: Buffer::new(Event::open(&owner, Some(0), Some(number), None)?, size)?,
            wide: None,
            enabled: 0,
        })
    }

    fn attach(&self, attributes: &sys::perf_event_attr, tid: Option<u32>) -> io::Result<Event> {
        let event = Event::open(attributes, tid, Some(self.number), None)?;
        event.write_to(&self.buffer)?;
        event.enable()?;
        Ok(event)
    }

    /// Logs new cgroups and kernel code, whoever makes them, and with `processes` all else too.
    fn watch(&mut self, processes: bool) -> io::Result<()> {
        let mut plain = attributes(processes);
        plain.set_ksymbol(1);
        // Otherwise perf takes it out and puts it back at each switch to a task that we sample.
        plain.set_pinned(1);
        let mut with_cgroups = plain;
        with_cgroups.set_cgroup(1);
        // A kernel without CONFIG_CGROUP_PERF refuses the first.
        let event = self
            .attach(&with_cgroups, None)
            .or_else(|_| self.attach(&plain, None));
        self.enabled = 0;
        self.wide = match event {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => None,
            event => Some(event?),
        };
        Ok(())
    }
}

impl PerfLog {
    /// Starts to log `target`. Each CPU's buffer grows with `ring_size`, that of its samples.
    pub(crate) fn open(target: &Target, ring_size: usize) -> io::Result<Self> {
        perf::raise_file_limit();
        let numbers = cpus::present()?;
        let most = MAX_BUFFER_SIZE.min(MAX_TOTAL_SIZE / numbers.len().next_power_of_two());
        let wanted = (4 * ring_size).clamp(MIN_BUFFER_SIZE, most);
        let map = |size| numbers.iter().map(|&cpu| Cpu::new(cpu, size)).collect();
        let (mut cpus, buffer_size): (Vec<_>, _) = within_lock_limit(wanted, MIN_BUFFER_SIZE, map)?;

        let wants_all = !matches!(target, Target::Command(_));
        let logs_all = match cpus.iter_mut().try_for_each(|cpu| cpu.watch(wants_all)) {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && *target != Target::Everything =>
            {
                false
            }
            watched => watched.map(|()| wants_all)?,
        };
        let mut log = Self {
            cpus,
            buffer_size,
            logs_all,
            family: None,
            threads: Vec::new(),
            layout: perf_records::layout(&attributes(true)),
            bytes: Vec::new(),
            held: Vec::new(),
            lost: 0,
            announced: 0,
        };
        match target {
            Target::Everything => {}
            Target::Processes(pids) if logs_all => {
                log.family = Some(Family(pids.iter().copied().collect()))
            }
            Target::Processes(pids) => log.attach_threads(pids)?,
            Target::Command(pid) => log.attach_threads(&[*pid])?,
        }
        Ok(log)
    }

    fn attach_threads(&mut self, pids: &[u32]) -> io::Result<()> {
        let mut inherited = attributes(true);
        inherited.set_inherit(1);
        process::for_each_thread(pids, |tid| {
            for cpu in &self.cpus {
                self.threads.push(cpu.attach(&inherited, Some(tid))?);
            }
            Ok(())
        })
    }

    /// Follows a process whose fork may have been lost.
    pub(crate) fn adopt(&mut self, pid: u32) {
        if let Some(family) = &mut self.family {
            family.0.insert(pid);
        }
    }

    pub(crate) fn is_roomy(&self) -> bool {
        self.buffer_size >= ROOMY_BUFFER_SIZE
    }

    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cpus.iter().map(|cpu| cpu.buffer.as_fd())
    }

    /// The entries from before this call, in order.
    ///
    /// A later one is held back: the fork that led to it may be in a buffer that was read first.
    pub(crate) fn take(&mut self) -> Vec<Entry> {
        let cutoff = now();
        let mut filled_at = Vec::new();
        for cpu in &mut self.cpus {
            self.bytes.clear();
            cpu.buffer.drain_into(&mut self.bytes);
            let mut last: &[u8] = &[];
            for piece in perf_records::pieces(&self.bytes) {
                let is_news = !entry::repeats(piece, std::mem::replace(&mut last, piece));
                let Some(record) = is_news
                    .then(|| perf_records::record(piece, self.layout))
                    .flatten()
                else {
                    continue;
                };
                if *LOST_FORMAT == 0 {
                    self.lost += perf_records::lost_by(&record);
                }
                self.held.extend(Entry::parse(&record));
            }
            if self.bytes.len() + MAX_RECORD_SIZE > self.buffer_size {
                filled_at
                    .extend(perf_records::record(last, self.layout).and_then(|r| r.timestamp()));
            }
        }
        if let Some(&time) = filled_at.iter().min() {
            let lost = self.lost();
            if lost > std::mem::replace(&mut self.announced, lost) || *LOST_FORMAT == 0 {
                self.held.push(Entry::Loss(time));
            }
        }
        self.held.sort_by_key(Entry::time);
        let due = self.held.partition_point(|entry| entry.time() <= cutoff);
        let admits = |entry: &Entry| {
            self.family
                .as_mut()
                .is_none_or(|family| family.admits(entry))
        };
        self.held.drain(..due).filter(admits).collect()
    }

    /// Logs every task again on CPUs that have come online, and says whether there were any.
    pub(crate) fn revive(&mut self) -> bool {
        let mut revived = false;
        for cpu in self.cpus.iter_mut().filter(|_| self.logs_all) {
            let (enabled, lost) = cpu.wide.as_ref().map_or((0, 0), read);
            if enabled > std::mem::replace(&mut cpu.enabled, enabled) {
                continue;
            }
            (cpu.wide, self.lost) = (None, self.lost + lost);
            if cpu.watch(true).is_ok() && cpu.wide.is_some() {
                // How much happened there unseen is unknown, so it counts as one loss.
                self.lost += 1;
                revived = true;
            }
        }
        revived
    }

    /// Records that did not fit. perf logs a loss only with the next record, so ask the events.
    pub(crate) fn lost(&self) -> u64 {
        let wide = self.cpus.iter().filter_map(|cpu| cpu.wide.as_ref());
        self.lost
            + wide
                .chain(&self.threads)
                .map(|event| read(event).1)
                .sum::<u64>()
    }
}
