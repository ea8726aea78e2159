// SPDX-License-Identifier: MIT OR Apache-2.0

//! Accounts for all of each thread's time, from the kernel's log of context switches.
//!
//! Any user may log their own threads' switches. The stack at a switch is a sample in the kernel,
//! and so takes privilege, as do wake-ups.

mod threads;
mod wakeups;

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use linux_perf_event_reader::{
    ContextSwitchRecord, EventRecord, RawEventRecord, RecordType, TaskWasPreempted,
};
use pmi_client::abi::{self, pmi_detail, pmi_header, pmi_sample};
use pmi_client::perf::Event;
use pmi_client::{process, Wire};
use pmi_recording::{Counts, Metadata, OffCpu, State, Totals};

use super::{PerfRequest, PerfSource};
use crate::clock::now;
use crate::source::{Batch, Source};
use crate::{perf_records, Error, Result};
use threads::{Change, Round, Threads, What};
use wakeups::Wakeups;

/// Gives one sample for each time that a thread leaves its CPU, as [`OffCpu`] describes it.
pub struct SwitchSource {
    perf: PerfSource,
    wakeups: Option<Wakeups>,
    threads: Threads,
    delay: Duration,
    /// Changes too recent to be sure that nothing older is still to come.
    held: Vec<Change>,
    /// For each of `perf`'s CPUs, a time up to which it lost no record.
    whole_until: Vec<u64>,
    /// Whether the next drain writes the time of threads that stay off their CPUs.
    must_flush: bool,
    stopped_at: Option<u64>,
    samples: u64,
    records: Vec<u8>,
}

impl SwitchSource {
    /// `request` is for every occurrence of `context-switches`, on all CPUs. No time counts until
    /// `delay` after the start.
    pub fn open(mut request: PerfRequest, delay: Duration) -> Result<Self> {
        request.logs_switches = true;
        let perf = PerfSource::open(request)?;
        Ok(Self {
            wakeups: Wakeups::open(perf.cpus.iter().map(|cpu| (cpu.number, &cpu.buffer))),
            threads: Threads::default(),
            delay,
            held: Vec::new(),
            whole_until: vec![0; perf.cpus.len()],
            must_flush: false,
            stopped_at: None,
            samples: 0,
            records: Vec::new(),
            perf,
        })
    }

    fn wakeup_events(&self) -> impl Iterator<Item = &Event> {
        self.wakeups.iter().flat_map(|wakeups| &wakeups.events)
    }

    /// Of a whole system, the sleepers are left out until they run: most never will.
    fn adopt_running_threads(&mut self) {
        let PerfRequest {
            config, threads, ..
        } = &self.perf.request;
        let is_wide = config.pids.is_empty();
        let pids = match is_wide {
            true => process::all().unwrap_or_default(),
            false => config.pids.clone(),
        };
        for pid in pids {
            let tids = process::threads(pid).into_iter().flatten();
            for tid in tids.filter(|tid| threads.is_empty() || threads.contains(tid)) {
                match state_in_proc(pid, tid) {
                    Some(State::Asleep) if is_wide => {}
                    Some(state) => self.threads.adopt(pid, tid, state),
                    None => {}
                }
            }
        }
    }

    /// Moves what the rings hold to `held`, and appends their losses to `records`.
    fn collect(&mut self) -> Result<()> {
        let perf = &mut self.perf;
        let follows_children = perf.request.threads.is_empty();
        for (cpu, whole_until) in perf.cpus.iter_mut().zip(&mut self.whole_until) {
            perf.bytes.clear();
            cpu.buffer.drain_into(&mut perf.bytes);
            // Small records can fit after a large one did not, so one ring can have many gaps.
            let (mut lost, mut gaps) = (0, Vec::new());
            for raw in perf_records::split(&perf.bytes, perf.layout) {
                let woken = || self.wakeups.as_ref()?.parse(&raw);
                let found = match raw.record_type {
                    RecordType::LOST => {
                        lost += perf_records::lost_by(&raw);
                        gaps.push(*whole_until);
                        None
                    }
                    RecordType::SAMPLE => match woken() {
                        Some((time, tid)) => Some((time, 0, tid, What::Woken)),
                        None => {
                            let mut bytes = Vec::new();
                            perf.converter.convert(cpu.number, &raw, &mut bytes);
                            pmi_sample::read_from(&bytes)
                                .map(|it| (it.time, it.pid, it.tid, What::Leaving(bytes.into())))
                        }
                    },
                    _ => parse(&raw),
                };
                let Some((time, pid, tid, what)) = found else {
                    continue;
                };
                *whole_until = time;
                // The idle task and those outside our namespace have 0, and one that is gone -1.
                if tid as i32 > 0 && (follows_children || !matches!(what, What::Born)) {
                    self.held.push(Change {
                        time,
                        cpu: cpu.number,
                        pid,
                        tid,
                        what,
                    });
                }
            }
            let lost = cpu.new_losses(lost, perf.is_stopped)?;
            if lost > 0 {
                perf.converter
                    .lost(cpu.number, now(), lost, &mut self.records);
            }
            // perf tells of a loss only with the next record, which may be long in coming.
            let was_full =
                perf.bytes.len() + LARGEST_RECORD.min(perf.ring_size / 4) > perf.ring_size;
            if was_full || (lost > 0 && gaps.is_empty()) {
                gaps.push(*whole_until);
            }
            for time in gaps {
                // Look at once for the threads that ended in the gap.
                self.must_flush = true;
                self.held.push(Change {
                    time,
                    cpu: cpu.number,
                    pid: 0,
                    tid: 0,
                    what: What::Loss,
                });
            }
        }
        Ok(())
    }
}

/// A perf record has its size in 16 bits.
const LARGEST_RECORD: usize = 1 << 16;

fn state_in_proc(pid: u32, tid: u32) -> Option<State> {
    let stat = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    match stat.get(name_end + 2)? {
        b'R' => Some(State::Running),
        b'Z' | b'X' => None,
        _ => Some(State::Asleep),
    }
}

/// The time, the process, the thread and the news in a record that is no sample.
fn parse(raw: &RawEventRecord) -> Option<(u64, u32, u32, What)> {
    let common = raw.common_data().ok()?;
    let (pid, tid, what) = match raw.parse().ok()? {
        EventRecord::Fork(fork) => (fork.pid, fork.tid, What::Born),
        EventRecord::Exit(exit) => (exit.pid, exit.tid, What::Exit),
        EventRecord::Comm(comm) if comm.is_execve => (comm.pid, comm.tid, What::Exec),
        EventRecord::ContextSwitch(switch) => {
            let what = match switch {
                ContextSwitchRecord::In { .. } => What::Resumed,
                ContextSwitchRecord::Out { preempted, .. } => match preempted {
                    TaskWasPreempted::Yes => What::Preempted,
                    TaskWasPreempted::No => What::Blocked,
                },
            };
            (common.pid?, common.tid?, what)
        }
        _ => return None,
    };
    Some((common.timestamp?, pid as u32, tid as u32, what))
}

/// Appends `round` as a sample: that of its switch, if there is one, with the times as its counts.
fn encode(round: Round, event: usize, output: &mut Vec<u8>) {
    let taken = round.sample.and_then(pmi_sample::read_from);
    let extensions = (round.sample).map_or(&[][..], |bytes| &bytes[size_of::<pmi_sample>()..]);
    let detail = pmi_detail {
        nr_counts: round.spent.len() as u8,
        ..Default::default()
    };
    let tail = [
        Wire::as_bytes(&detail),
        Wire::as_bytes(&round.spent),
        extensions,
    ];
    let sample = pmi_sample {
        header: pmi_header {
            size: (size_of::<pmi_sample>() + tail.iter().map(|part| part.len()).sum::<usize>())
                as u16,
            kind: abi::PMI_RECORD_SAMPLE as u8,
            flags: taken.map_or(0, |it| it.header.flags) | abi::PMI_SAMPLE_DETAIL as u8,
            cpu: round.cpu as u16,
            event: event as u8,
            mode: abi::PMI_MODE_KERNEL as u8,
        },
        time: round.end,
        pid: round.pid,
        tid: round.tid,
        period: 1,
        ..taken.unwrap_or_default()
    };
    output.extend_from_slice(Wire::as_bytes(&sample));
    tail.iter().for_each(|part| output.extend_from_slice(part));
}

impl Source for SwitchSource {
    fn describe(&mut self, metadata: &mut Metadata) {
        self.perf.describe(metadata);
        metadata.off_cpu = Some(OffCpu {
            event: self.perf.converter.first_event,
            wakeups: self.wakeups.is_some(),
        });
    }

    fn start(&mut self) -> Result<()> {
        let enabled = self.wakeup_events().try_for_each(Event::enable);
        enabled.map_err(Error::Perf)?;
        self.perf.start()?;
        self.threads.start = now() + self.delay.as_nanos() as u64;
        if !self.perf.request.config.on_exec {
            self.adopt_running_threads();
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.stopped_at.get_or_insert_with(now);
        self.perf.stop()?;
        let disabled = self.wakeup_events().try_for_each(Event::disable);
        disabled.map_err(Error::Perf)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.perf.descriptors()
    }

    fn has_ended(&mut self) -> Result<bool> {
        self.perf.has_ended()
    }

    fn hold_nothing_back(&mut self) {
        self.must_flush = true;
    }

    fn drain(&mut self, take: &mut dyn FnMut(&[Batch]) -> Result<()>) -> Result<()> {
        // A thread moves from ring to ring. All that led to a change before now is in them.
        let cutoff = self.stopped_at.unwrap_or_else(now);
        self.records.clear();
        self.collect()?;
        self.held.sort_by_key(|change| change.time);
        let due = self.held.partition_point(|change| change.time <= cutoff);

        let event = self.perf.converter.first_event;
        let mut emit = |round: Round| {
            self.samples += 1;
            encode(round, event, &mut self.records);
        };
        for change in self.held.drain(..due) {
            self.threads.apply(change, &mut emit);
        }
        if std::mem::take(&mut self.must_flush) || self.stopped_at.is_some() {
            let exists = |tid| Path::new(&format!("/proc/{tid}")).exists();
            self.threads.bury(cutoff, &mut emit, exists);
            self.threads.flush(cutoff, &mut emit);
        }
        self.perf.converter.settle(cutoff);
        take(&[[&self.records, &[]]])
    }

    fn totals(&self) -> Result<Totals> {
        let lost = self.perf.converter.counts.lost;
        let counts = Counts {
            overflows: self.samples + lost,
            samples: self.samples,
            lost,
            direct: Some(0),
            ..Counts::default()
        };
        Ok(Totals {
            counts,
            ..Totals::default()
        })
    }
}
