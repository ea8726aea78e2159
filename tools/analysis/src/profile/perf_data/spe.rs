// SPDX-License-Identifier: MIT OR Apache-2.0

//! The SPE data in a perf.data, which perf keeps as the hardware wrote it.

use std::iter::Empty;

use anyhow::Result;
use linux_perf_data::linux_perf_event_reader::{EventRecord, RawEventRecord, SamplingPolicy};
use linux_perf_data::{PerfFileRecord, UserRecord, UserRecordType};
use pmi_client::Wire;
use pmi_recording::Gaps;
use pmi_spe::{Part, Record, Task, Tenants};
use rustc_hash::FxHashMap;

use super::file::PerfData;
use crate::profile::entry::Mode;
use crate::profile::observed::Observed;

/// What it takes to give SPE's records their times and threads.
#[derive(Default)]
pub(super) struct Spe {
    /// By CPU.
    tenants: FxHashMap<u32, Tenants>,
    /// Each thread's process.
    pids: FxHashMap<u32, u32>,
    /// The words of `PERF_RECORD_TIME_CONV`: a shift, a factor and an origin; then for a timer of
    /// fewer than 64 bits, a recent count and a mask.
    conversion: [u64; 5],
    last_time: u64,
    pub gaps: Gaps,
}

impl Spe {
    /// Reads as far as any damage, which the main pass reports.
    pub fn gather(data: &PerfData) -> Self {
        let mut spe = Self::default();
        let _ = data.for_all(
            |_| {},
            |record| {
                match record {
                    PerfFileRecord::EventRecord { record, .. } => spe.take(&record),
                    PerfFileRecord::UserRecord(record) => {
                        if record.record_type == UserRecordType::PERF_TIME_CONV {
                            spe.take_conversion(&record.data.as_slice());
                        }
                    }
                }
                Ok(())
            },
        );
        spe
    }

    fn take_conversion(&mut self, body: &[u8]) {
        let [shift, factor, origin] = Wire::read_from(body).unwrap_or_default();
        let is_short = body.get(41).is_some_and(|&flag| flag != 0);
        let recent = body
            .get(24..)
            .and_then(Wire::read_from)
            .filter(|_| is_short);
        let [count, mask] = recent.unwrap_or([0, u64::MAX]);
        self.conversion = [shift, factor, origin, count, mask];
    }

    fn take(&mut self, record: &RawEventRecord) {
        self.last_time = self.last_time.max(record.timestamp().unwrap_or(0));
        if let Some(part) = Part::of(record) {
            self.gaps.collisions += u64::from(part.has_collisions);
            self.gaps.truncations += u64::from(part.is_truncated);
        }
        let named = match record.parse() {
            Ok(EventRecord::Comm(comm)) => Some((comm.pid as u32, comm.tid as u32)),
            Ok(EventRecord::Fork(fork)) => Some((fork.pid as u32, fork.tid as u32)),
            _ => None,
        };
        let switch = pmi_spe::switch_in(record);
        let cpu = || record.common_data().ok()?.cpu;
        if let Some(((time, task), cpu)) = switch.and_then(|switch| Some((switch, cpu()?))) {
            self.tenants.entry(cpu).or_default().switch(time, task);
        }
        let known = named.or(switch.and_then(|switch| switch.1));
        self.pids.extend(known.map(|(pid, tid)| (tid, pid)));
    }

    /// A record without a time is named as things stood at the end.
    fn time(&self, record: &Record) -> u64 {
        let [shift, factor, origin, count, mask] = self.conversion;
        let Some(ticks) = record.ticks.filter(|_| factor != 0 && shift < 64) else {
            return self.last_time;
        };
        let ticks = count.wrapping_add(ticks.wrapping_sub(count) & mask);
        origin.wrapping_add(((u128::from(ticks) * u128::from(factor)) >> shift) as u64)
    }

    /// `owner` is the thread whose buffer it was in, if a thread had its own.
    fn task(&self, record: &Record, time: u64, cpu: u32, owner: u32) -> Option<Task> {
        let with_process = |tid: u32| Some((*self.pids.get(&tid)?, tid));
        let by_switch = || self.tenants.get(&cpu)?.at(time);
        (record.context.and_then(with_process))
            .or_else(by_switch)
            .or_else(|| with_process(owner))
    }

    /// Visits each sample, and returns how many records were damaged.
    pub fn for_each(
        &self,
        data: &PerfData,
        mut visit: impl FnMut(Observed<Empty<u64>>),
    ) -> Result<u64> {
        let Some((event, attributes)) = data.spe_event() else {
            return Ok(0);
        };
        let period = match attributes.sampling_policy {
            SamplingPolicy::Period(period) => period.get().min(u32::MAX.into()),
            _ => 1,
        };
        let mut damaged = 0;
        let mut take = |record: PerfFileRecord| {
            let PerfFileRecord::UserRecord(record) = record else {
                return Ok(());
            };
            let UserRecord::Auxtrace(piece) = record.parse()? else {
                return Ok(());
            };
            for record in pmi_spe::records(&piece.aux_data.as_slice(), piece.offset) {
                let Ok(record) = record else {
                    damaged += 1;
                    continue;
                };
                let time = self.time(&record);
                let task = self.task(&record, time, piece.cpu, piece.tid);
                let mode = if record.is_user {
                    Mode::User
                } else {
                    Mode::Kernel
                };
                visit(Observed {
                    cpu: piece.cpu as u16,
                    pid: task.map(|task| task.0),
                    tid: task.map(|task| task.1).or(record.context),
                    operation: Some(record.operation),
                    ..Observed::bare(event, mode, time, record.pc, period)
                });
            }
            Ok(())
        };
        data.for_all(|_| {}, &mut take)?;
        Ok(damaged)
    }
}
