// SPDX-License-Identifier: MIT OR Apache-2.0

//! Logs wake-ups, which is where a sleep ends and the wait for a CPU begins.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use linux_perf_event_reader::RawEventRecord;
use pmi_client::perf::{self, sys, Buffer, Event};
use zerocopy::FromBytes;

const FORMAT: &str = "/sys/kernel/tracing/events/sched/sched_wakeup/format";
/// The inode of the first pid namespace, whose ids tracepoints use.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The start of a sample. The tracepoint's own fields follow.
#[derive(FromBytes)]
#[repr(C, packed)]
struct Head {
    id: u64,
    time: u64,
    _size: u32,
}

/// The tracepoint on each CPU. Any task may wake a target, so it is open for all.
pub(super) struct Wakeups {
    pub(super) events: Vec<Event>,
    ids: HashSet<u64>,
    /// Where the tracepoint's fields have the woken thread.
    tid_offset: usize,
}

/// The tracepoint's id, and the offset of its field `pid`.
fn parse_format(text: &str) -> Option<(u64, usize)> {
    let after = |mark: &str| {
        let rest = text.split_once(mark)?.1;
        rest.split([';', '\n']).next()?.trim().parse::<u64>().ok()
    };
    Some((after("\nID:")?, after(" pid;\toffset:")? as usize))
}

impl Wakeups {
    /// Opens it, disabled, for each CPU and its ring. `None` where we may not, or it is missing.
    pub(super) fn open<'a>(rings: impl Iterator<Item = (u32, &'a Buffer)>) -> Option<Self> {
        let namespace = fs::metadata("/proc/self/ns/pid");
        if namespace.is_ok_and(|namespace| namespace.ino() != FIRST_PID_NAMESPACE) {
            return None;
        }
        let (config, tid_offset) = parse_format(&fs::read_to_string(FORMAT).ok()?)?;
        let mut attributes = perf::attributes(sys::PERF_TYPE_TRACEPOINT, config);
        attributes.sample_type =
            (sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_RAW).into();
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_disabled(1);

        let (mut events, mut ids) = (Vec::new(), HashSet::new());
        for (cpu, ring) in rings {
            let event = match Event::open(&attributes, None, Some(cpu), None) {
                Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => continue,
                event => event.ok()?,
            };
            event.write_to(ring).ok()?;
            ids.insert(event.id().ok()?);
            events.push(event);
        }
        Some(Self {
            events,
            ids,
            tid_offset,
        })
    }

    /// The time and the thread, if `sample` is of a wake-up.
    pub(super) fn parse(&self, sample: &RawEventRecord) -> Option<(u64, u32)> {
        let body = sample.data.as_slice();
        let (Head { id, time, .. }, fields) = Head::read_from_prefix(&body).ok()?;
        self.ids.get(&id)?;
        let (tid, _) = u32::read_from_prefix(fields.get(self.tid_offset..)?).ok()?;
        Some((time, tid))
    }
}
