// SPDX-License-Identifier: MIT OR Apache-2.0

//! Rewrites perf's samples as the device's records, so that all that follows knows one format.

use std::collections::HashMap;

use linux_perf_event_reader::{CpuMode, EventRecord, RawEventRecord, RecordType, SampleRecord};
use pmi_client::abi::{self, pmi_header, pmi_lost, pmi_sample};
use pmi_client::{Chain, StackEnd, UserCopy, Wire};
use pmi_recording::{Counts, Event};

use super::request::LINK_REGISTER;
use crate::clock::SECOND;
use crate::perf_support::{ADDRESS_MASK, GIVES_CGROUPS};

/// In a call chain, values from here up say whose frames follow.
const FIRST_MARK: u64 = -4095i64 as u64;
const KERNEL_MARK: u64 = -128i64 as u64;
const USER_MARK: u64 = -512i64 as u64;

/// A thread, a CPU and an event.
type Place = (i32, u32, usize);

#[derive(Default)]
pub(super) struct Converter {
    pub(super) events: Vec<Event>,
    /// The recording's number for the first of them.
    pub(super) first_event: usize,
    /// Which of `events` each open perf event is.
    pub(super) ids: HashMap<u64, usize>,
    pub(super) stack_depth: Option<u32>,
    /// A thread that starts while we attach can have its own event and an inherited one. For each
    /// place, this has the id whose samples count, and the time of its last.
    pub(super) owners: Option<HashMap<Place, (u64, u64)>>,
    /// The CPUs where the kernel has stopped an event since their last sample.
    throttled: Vec<u32>,
    pub(super) counts: Counts,
}

/// The kernel's return addresses and the user's, without the sample's PC.
fn stacks(sample: &SampleRecord) -> [Vec<u64>; 2] {
    let chain = sample
        .callchain
        .iter()
        .flat_map(|chain| (0..chain.len()).map_while(|index| chain.get(index)));
    let (mut stacks, mut part, mut is_first) = ([Vec::new(), Vec::new()], None, true);
    for address in chain {
        match address {
            KERNEL_MARK => part = Some(0),
            USER_MARK => part = Some(1),
            FIRST_MARK.. => part = None,
            _ if std::mem::take(&mut is_first) && Some(address) == sample.ip => {}
            _ => part
                .into_iter()
                .for_each(|part: usize| stacks[part].push(address)),
        }
    }
    stacks
}

/// Appends the extensions that hold the sample's stack, and returns their flags.
fn append_stack(sample: &SampleRecord, depth: u32, output: &mut Vec<u8>) -> u32 {
    let [kernel, mut user] = stacks(sample);
    let register = |number| sample.user_regs.as_ref()?.get(number);
    let copy = sample.user_stack.as_ref().and_then(|(bytes, used)| {
        let registers: Vec<u64> = (0..).map_while(register).collect();
        let registers: [u64; 33] = registers.try_into().ok()?;
        Some((registers, bytes.as_slice(), *used as usize))
    });
    if let (Some(([.., pc], ..)), CpuMode::Kernel) = (&copy, sample.cpu_mode) {
        user.push(*pc);
    }
    let is_full = kernel.len() + user.len() >= depth as usize;
    let chain = Chain {
        kernel: &kernel,
        user: &user,
        kernel_link: None,
        user_link: register(LINK_REGISTER).map(|link| link & *ADDRESS_MASK),
        // perf does not say why its walk ended.
        end: is_full.then_some(StackEnd::Depth),
    };
    chain.append_to(output);
    if is_full {
        return abi::PMI_SAMPLE_EXTENDED | abi::PMI_SAMPLE_TRUNCATED;
    }
    // In a guest, the registers are those of the VMM.
    if let (Some((registers, bytes, used)), CpuMode::User | CpuMode::Kernel) =
        (copy, sample.cpu_mode)
    {
        let memory = &bytes[..used.min(bytes.len())];
        UserCopy { registers, memory }.append_to(output);
    }
    abi::PMI_SAMPLE_EXTENDED
}

impl Converter {
    /// Appends what `raw` becomes to `output`.
    pub(super) fn convert(&mut self, cpu: u32, raw: &RawEventRecord, output: &mut Vec<u8>) {
        if raw.record_type == RecordType::THROTTLE && !self.throttled.contains(&cpu) {
            self.throttled.push(cpu);
        }
        if raw.record_type != RecordType::SAMPLE {
            return;
        }
        if let Ok(EventRecord::Sample(sample)) = raw.parse() {
            // The parser stops short of the cgroup, which is the last field.
            let body = raw.data.as_slice();
            let cgroup = body.last_chunk().filter(|_| *GIVES_CGROUPS);
            self.sample(
                cpu,
                &sample,
                cgroup.map_or(0, |id| u64::from_ne_bytes(*id)),
                output,
            );
        }
    }

    fn sample(
        &mut self,
        cpu: u32,
        sample: &SampleRecord,
        cgroup: u64,
        output: &mut Vec<u8>,
    ) -> Option<()> {
        let (id, time, tid) = (sample.id?, sample.timestamp?, sample.tid?);
        let index = *self.ids.get(&id)?;
        if let Some(owners) = &mut self.owners {
            let owner = owners.entry((tid, cpu, index)).or_insert((id, time));
            (owner.0 == id).then(|| owner.1 = time)?;
        }
        self.counts.overflows += 1;
        let event = &self.events[index];
        let mode = match sample.cpu_mode {
            CpuMode::User => abi::PMI_MODE_USER,
            CpuMode::GuestUser => abi::PMI_MODE_GUEST_USER,
            CpuMode::GuestKernel => abi::PMI_MODE_GUEST_KERNEL,
            // It has skidded into the kernel.
            _ if event.exclude_kernel => {
                self.counts.filtered += 1;
                return None;
            }
            _ => abi::PMI_MODE_KERNEL,
        };
        let was_throttled = self.throttled.contains(&cpu);
        self.throttled.retain(|&other| other != cpu);
        self.counts.samples += 1;
        self.counts.throttled += u64::from(was_throttled);

        let mut flags = if was_throttled {
            abi::PMI_SAMPLE_THROTTLED
        } else {
            0
        };
        let mut tail = Vec::new();
        if let Some(depth) = self.stack_depth {
            flags |= append_stack(sample, depth, &mut tail);
        }
        // The idle task has pid 0, and so has a task outside our namespace.
        let known = |id: i32| match id {
            0 if mode == abi::PMI_MODE_USER => abi::PMI_UNKNOWN_PID,
            id => id as u32,
        };
        let record = pmi_sample {
            header: pmi_header {
                size: (size_of::<pmi_sample>() + tail.len()) as u16,
                kind: abi::PMI_RECORD_SAMPLE as u8,
                flags: flags as u8,
                cpu: cpu as u16,
                event: (self.first_event + index) as u8,
                mode: mode as u8,
            },
            time,
            pc: sample.ip.unwrap_or(0),
            pid: known(sample.pid.unwrap_or(-1)),
            tid: known(tid),
            period: sample
                .period
                .unwrap_or(event.period)
                .try_into()
                .unwrap_or(u32::MAX),
            cgroup: cgroup as u32,
            ..Default::default()
        };
        output.extend_from_slice(Wire::as_bytes(&record));
        output.append(&mut tail);
        Some(())
    }

    /// Appends a record of `count` samples that did not fit.
    pub(super) fn lost(&mut self, cpu: u32, time: u64, count: u64, output: &mut Vec<u8>) {
        self.counts.overflows += count;
        self.counts.lost += count;
        let header = pmi_header {
            size: size_of::<pmi_lost>() as u16,
            kind: abi::PMI_RECORD_LOST as u8,
            cpu: cpu as u16,
            event: self.first_event as u8,
            ..Default::default()
        };
        output.extend_from_slice(Wire::as_bytes(&pmi_lost {
            header,
            time,
            count,
        }));
    }

    /// Forgets the threads without recent samples, as their ids may be used again.
    pub(super) fn settle(&mut self, time: u64) {
        if let Some(owners) = &mut self.owners {
            owners.retain(|_, (_, last)| *last + SECOND > time);
        }
    }
}
