// SPDX-License-Identifier: MIT OR Apache-2.0

//! The kernel's records that go with SPE's data.

use linux_perf_event_reader::{ContextSwitchRecord, EventRecord, RawEventRecord, RecordType};
use pmi_client::perf::sys;
use pmi_client::Wire;

use crate::Task;

/// A part of SPE's buffer that the driver has finished.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Part {
    /// In bytes since the start of the recording.
    pub start: u64,
    /// Likewise.
    pub end: u64,
    /// Whether operations were picked while the last one was still in flight, and so were dropped.
    pub has_collisions: bool,
    /// Whether the buffer was full, and sampling stopped.
    pub is_truncated: bool,
}

impl Part {
    /// What `record` says, if it is a `PERF_RECORD_AUX`.
    pub fn of(record: &RawEventRecord) -> Option<Self> {
        (record.record_type == RecordType::AUX).then_some(())?;
        let [start, size, flags] = <[u64; 3]>::read_from(&record.data.as_slice())?;
        Some(Self {
            start,
            end: start.checked_add(size)?,
            has_collisions: flags & u64::from(sys::PERF_AUX_FLAG_COLLISION) != 0,
            is_truncated: flags & u64::from(sys::PERF_AUX_FLAG_TRUNCATED) != 0,
        })
    }
}

/// If `record` tells who has its CPU from then on: its time, and that thread if it is followed.
pub fn switch_in(record: &RawEventRecord) -> Option<(u64, Option<Task>)> {
    let task =
        |pid: Option<i32>, tid: Option<i32>| Some((pid?.try_into().ok()?, tid?.try_into().ok()?));
    let kinds = [
        RecordType::SWITCH,
        RecordType::SWITCH_CPU_WIDE,
        RecordType::ITRACE_START,
    ];
    kinds.contains(&record.record_type).then_some(())?;
    let own = record.common_data().ok()?;
    let next = match record.parse().ok()? {
        EventRecord::ContextSwitch(ContextSwitchRecord::Out {
            next_pid, next_tid, ..
        }) => task(next_pid, next_tid),
        _ => task(own.pid, own.tid),
    };
    Some((own.timestamp?, next))
}
