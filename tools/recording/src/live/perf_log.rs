// SPDX-License-Identifier: MIT OR Apache-2.0

//! perf's log of mappings, forks, execs and cgroups, merged from all CPUs into the order of time.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use pmi_client::perf::{self, sys, Buffer, Event};
use pmi_client::{cpus, process};

use super::files::Identity;
use super::now;
use crate::{BuildId, Cgroup, Comm, Exit, Fork, Mmap, Sideband};

/// Room for about 2,000 records on each CPU.
const BUFFER_SIZE: usize = 256 << 10;
/// Newer than the bindings.
const PERF_FORMAT_LOST: u32 = 1 << 4;

/// A record as perf gives it. A mapping still needs its file looked at.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) record: Sideband,
    pub(super) identity: Option<Identity>,
}

struct Cpu {
    number: u32,
    buffer: Buffer,
    /// The event for every task on this CPU. It dies when the CPU goes offline.
    wide: Option<Event>,
    /// Its time enabled, when last read.
    enabled: u64,
}

pub(super) struct PerfLog {
    cpus: Vec<Cpu>,
    /// One for each target thread and CPU. Without any, the CPUs' events log every task.
    tasks: Vec<Event>,
    bytes: Vec<u8>,
    /// Entries too recent to be sure that nothing older is still to come.
    held: Vec<Entry>,
    /// Losses that no open event accounts for.
    lost: u64,
}

fn attributes() -> sys::perf_event_attr {
    let mut attributes = perf::attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
    attributes.sample_type = sys::PERF_SAMPLE_TIME.into();
    attributes.read_format = (sys::PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST).into();
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_disabled(1);
    attributes
}

fn process_attributes() -> sys::perf_event_attr {
    let mut attributes = attributes();
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_build_id(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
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
    fn new(number: u32) -> io::Result<Self> {
        let mut owner = attributes();
        // Wake at once, because a short-lived process's files can be reached only while it runs.
        owner.set_watermark(1);
        owner.__bindgen_anon_2.wakeup_watermark = 1;
        let buffer = Buffer::new(
            Event::open(&owner, Some(0), Some(number), None)?,
            BUFFER_SIZE,
        )?;
        Ok(Self {
            number,
            buffer,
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

    /// Logs new cgroups, whoever makes them, and with `processes` all else too.
    fn watch(&mut self, processes: bool) -> io::Result<()> {
        let plain = if processes {
            process_attributes()
        } else {
            attributes()
        };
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
    /// Logs `pids` with their threads and future children, or everything if there are none.
    pub(super) fn open(pids: &[u32]) -> io::Result<Self> {
        perf::raise_file_limit();
        let mut cpus = cpus::present()?
            .into_iter()
            .map(Cpu::new)
            .collect::<io::Result<Vec<_>>>()?;
        for cpu in &mut cpus {
            cpu.watch(pids.is_empty())?;
        }
        let mut inherited = process_attributes();
        inherited.set_inherit(1);
        let mut tasks = Vec::new();
        for &pid in pids {
            for tid in process::threads(pid)? {
                for cpu in &cpus {
                    match cpu.attach(&inherited, Some(tid)) {
                        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                        event => tasks.push(event?),
                    }
                }
            }
        }
        Ok(Self {
            cpus,
            tasks,
            bytes: Vec::new(),
            held: Vec::new(),
            lost: 0,
        })
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cpus.iter().map(|cpu| cpu.buffer.as_fd())
    }

    /// The entries from before this call, in order.
    ///
    /// A later one is held back: the fork that led to it may be in a buffer that was read first.
    pub(super) fn take(&mut self) -> Vec<Entry> {
        let cutoff = now();
        self.bytes.clear();
        for cpu in &mut self.cpus {
            cpu.buffer.drain_into(&mut self.bytes);
        }
        self.held.extend(parse_all(&self.bytes));
        self.held.sort_by_key(|entry| entry.record.time());
        let due = self
            .held
            .partition_point(|entry| entry.record.time() <= cutoff);
        self.held.drain(..due).collect()
    }

    /// Logs every task again on CPUs that have come online, and says whether there were any.
    pub(super) fn revive(&mut self) -> bool {
        let mut revived = false;
        for cpu in &mut self.cpus {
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
    pub(super) fn lost(&self) -> u64 {
        let events = self
            .cpus
            .iter()
            .filter_map(|cpu| cpu.wide.as_ref())
            .chain(&self.tasks);
        self.lost + events.map(|event| read(event).1).sum::<u64>()
    }
}

/// The fields of a record, from first to last.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn u16(&mut self) -> Option<u16> {
        self.bytes().map(u16::from_ne_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_ne_bytes)
    }

    /// A task outside our namespace has 0, and one that is gone has -1.
    fn pid(&mut self) -> Option<u32> {
        self.u32().filter(|&pid| pid != 0 && pid != u32::MAX)
    }

    fn text(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

fn parse_all(mut bytes: &[u8]) -> impl Iterator<Item = Entry> + '_ {
    let records = std::iter::from_fn(move || {
        let mut header = Fields(bytes);
        let (kind, misc, size) = (header.u32()?, header.u16()?, header.u16()?);
        let (record, rest) = bytes.split_at_checked(size.into())?;
        bytes = rest;
        Some((kind, misc.into(), record.get(8..)?))
    });
    records.filter_map(|(kind, misc, body)| parse(kind, misc, body))
}

fn parse(kind: u32, misc: u32, body: &[u8]) -> Option<Entry> {
    let (body, time) = body.split_last_chunk()?;
    let (mut fields, time) = (Fields(body), u64::from_ne_bytes(*time));
    let mut identity = None;
    let record = match kind {
        sys::PERF_RECORD_MMAP2 => {
            let (pid, _tid) = (fields.pid()?, fields.u32()?);
            let (start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
            identity = Some(parse_identity(misc, fields.bytes()?)?);
            let _protection_and_flags = fields.u64()?;
            let path = fields.text().into();
            Sideband::Mmap(Mmap {
                time,
                pid,
                start,
                length,
                offset,
                path,
                ..Mmap::default()
            })
        }
        sys::PERF_RECORD_COMM => Sideband::Comm(Comm {
            time,
            pid: fields.pid()?,
            tid: fields.u32()?,
            name: fields.text().into(),
            exec: misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0,
        }),
        sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
            let (pid, parent_pid) = (fields.pid()?, fields.u32()?);
            let (tid, parent_tid) = (fields.u32()?, fields.u32()?);
            match kind {
                sys::PERF_RECORD_EXIT => Sideband::Exit(Exit { time, pid, tid }),
                _ => Sideband::Fork(Fork {
                    time,
                    pid,
                    tid,
                    parent_pid,
                    parent_tid,
                }),
            }
        }
        sys::PERF_RECORD_CGROUP => Sideband::Cgroup(Cgroup {
            id: fields.u64()?,
            path: fields.text().into(),
        }),
        _ => return None,
    };
    Some(Entry { record, identity })
}

/// The kernel gives the inode when a file has no build-id, or its first page is not in memory.
fn parse_identity(misc: u32, bytes: [u8; 24]) -> Option<Identity> {
    if misc & sys::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
        return Some(Identity::BuildId(BuildId(
            bytes[4..].get(..bytes[0].into())?.into(),
        )));
    }
    let mut fields = Fields(&bytes);
    let device = rustix::fs::makedev(fields.u32()?, fields.u32()?);
    Some(Identity::Inode {
        device,
        inode: fields.u64()?,
    })
}
