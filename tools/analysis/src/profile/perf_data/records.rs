// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns perf's records into ours.

use std::iter::Copied;
use std::slice;

use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_RECORD_MISC_FORK_EXEC,
    PERF_REG_ARM64_LR,
};
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, RawData, RawEventRecord, SampleRecord, SamplingPolicy,
};
use pmi_client::StackEnd;
use pmi_recording::{BuildId, Comm, Fork, Mmap, Sideband};

use super::file::{stack_depth, PerfData};
use crate::profile::entry::Mode;
use crate::profile::observed::Observed;

const PROT_EXEC: u32 = 4;
/// What is left of a user address without its pointer-authentication code.
const USER_ADDRESS: u64 = (1 << 48) - 1;
/// No real period comes near it, and sums of such periods cannot overflow.
const LONGEST_PERIOD: u64 = 1 << 40;

pub(super) fn sideband(
    data: &PerfData,
    raw: &RawEventRecord,
    record: EventRecord,
) -> Option<Sideband> {
    let time = raw.timestamp().unwrap_or(0);
    let mmap = |pid: i32, [start, length, offset]: [u64; 3], path: RawData, id: Option<Vec<u8>>| {
        let path = path.as_slice();
        let is_hosts = matches!(
            CpuMode::from_misc(raw.misc),
            CpuMode::User | CpuMode::Kernel
        );
        is_hosts.then(|| {
            Sideband::Mmap(Mmap {
                time,
                pid: pid as u32,
                start,
                length,
                offset,
                build_id: id
                    .filter(|id| !id.is_empty())
                    .map(BuildId)
                    .or_else(|| data.build_id(&path)),
                path: (&*path).into(),
                ..Mmap::default()
            })
        })
    };
    match record {
        EventRecord::Mmap(map) if map.is_executable => mmap(
            map.pid,
            [map.address, map.length, map.page_offset],
            map.path,
            None,
        ),
        EventRecord::Mmap2(map)
            if map.protection & PROT_EXEC != 0 || map.cpu_mode == CpuMode::Kernel =>
        {
            let id = match map.file_id {
                Mmap2FileId::BuildId(id) => Some(id),
                Mmap2FileId::InodeAndVersion(_) => None,
            };
            mmap(
                map.pid,
                [map.address, map.length, map.page_offset],
                map.path,
                id,
            )
        }
        EventRecord::Comm(comm) => Some(Sideband::Comm(Comm {
            time,
            pid: comm.pid as u32,
            tid: comm.tid as u32,
            name: (&*comm.name.as_slice()).into(),
            exec: comm.is_execve,
        })),
        // perf makes up a flagged fork for each task that ran already, and then lists its mappings.
        EventRecord::Fork(fork) if raw.misc & PERF_RECORD_MISC_FORK_EXEC == 0 => {
            Some(Sideband::Fork(Fork {
                time,
                pid: fork.pid as u32,
                tid: fork.tid as u32,
                parent_pid: fork.ppid as u32,
                parent_tid: fork.ptid as u32,
            }))
        }
        _ => None,
    }
}

/// Room for one sample's stacks.
#[derive(Default)]
pub(super) struct Chains {
    kernel: Vec<u64>,
    user: Vec<u64>,
}

impl Chains {
    pub fn observe(
        &mut self,
        data: &PerfData,
        attribute: usize,
        sample: &SampleRecord,
    ) -> Option<Observed<Copied<slice::Iter<'_, u64>>>> {
        let (event, attr) = data.event(attribute)?;
        let mode = match sample.cpu_mode {
            CpuMode::User => Mode::User,
            CpuMode::GuestUser => Mode::GuestUser,
            CpuMode::GuestKernel => Mode::GuestKernel,
            _ => Mode::Kernel,
        };
        self.kernel.clear();
        self.user.clear();
        let mut context = 0;
        for word in sample
            .callchain
            .iter()
            .flat_map(|chain| (0..chain.len()).filter_map(|at| chain.get(at)))
        {
            match (word, context) {
                (PERF_CONTEXT_MAX.., _) => context = word,
                (0, _) => {}
                (_, PERF_CONTEXT_KERNEL) => self.kernel.push(word),
                (_, PERF_CONTEXT_USER) => self.user.push(word),
                _ => {}
            }
        }
        // Unlike ours, perf's chain begins with the sampled instruction.
        let own = usize::from(mode == Mode::User);
        let link = sample
            .user_regs
            .as_ref()
            .filter(|_| data.is_arm64 && sample.user_stack.is_none());
        let period = sample.period.unwrap_or(match attr.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            _ => 1,
        });
        let (time, pc) = (sample.timestamp.unwrap_or(0), sample.ip.unwrap_or(0));
        Some(Observed {
            cpu: sample.cpu.unwrap_or(0) as u16,
            pid: sample.pid.and_then(|pid| pid.try_into().ok()),
            tid: sample.tid.and_then(|tid| tid.try_into().ok()),
            cut: (self.kernel.len() + self.user.len() >= stack_depth(attr).into())
                .then_some(StackEnd::Depth),
            call_size: if data.is_arm64 { 4 } else { 1 },
            kernel_stack: self.kernel.get(1..).unwrap_or_default().iter().copied(),
            user_stack: self.user.get(own..).unwrap_or_default().iter().copied(),
            user_link: link
                .and_then(|registers| registers.get(PERF_REG_ARM64_LR))
                .map(|link| link & USER_ADDRESS),
            ..Observed::bare(event, mode, time, pc, period.min(LONGEST_PERIOD))
        })
    }
}
