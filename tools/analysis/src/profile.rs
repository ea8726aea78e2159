// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds up samples by who ran which stack.

mod about;
mod feed;
mod guests;

use std::rc::Rc;

use anyhow::Result;
use pmi_recording::{Metadata, Sample};
use rustc_hash::FxHashMap;

pub use self::about::About;
use crate::machine::{Machine, MappingId, NameId, ProcessId};
use crate::names::{KernelId, Names, Sources};
use crate::report::Vm;

/// A sample's mode, or that of guest work that no sample saw.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Mode {
    User,
    Kernel,
    GuestUser,
    GuestKernel,
    Guest,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Kernel => "kernel",
            Self::GuestUser => "guest-user",
            Self::GuestKernel => "guest-kernel",
            Self::Guest => "guest",
        }
    }

    pub fn is_guest(self) -> bool {
        !matches!(self, Self::User | Self::Kernel)
    }
}

impl From<pmi_recording::Mode> for Mode {
    fn from(mode: pmi_recording::Mode) -> Self {
        match mode {
            pmi_recording::Mode::User => Self::User,
            pmi_recording::Mode::Kernel => Self::Kernel,
            pmi_recording::Mode::GuestUser => Self::GuestUser,
            pmi_recording::Mode::GuestKernel => Self::GuestKernel,
        }
    }
}

/// Whose address an address is.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Place {
    Mapped(MappingId),
    Unmapped,
    Kernel(Option<KernelId>),
    Guest(ProcessId),
    /// The host's code around a guest, where interrupts are masked and so no sample lands.
    WorldSwitch,
    /// A guest that was counted, but never sampled.
    UnsampledGuest,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Location {
    pub place: Place,
    pub address: u64,
}

/// All but the code that tells samples apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub event: u8,
    pub mode: Mode,
    pub cpu: u16,
    pub process: ProcessId,
    pub tid: u32,
    pub comm: NameId,
    pub cgroup: Option<u32>,
    pub vmid: Option<u16>,
}

pub(crate) struct Window {
    pub opened_at: Location,
    /// Summed over the entry's samples: the sampled event, and then each companion.
    pub counts: Vec<u64>,
}

/// The samples that differ only in their times and counts.
pub(crate) struct Entry {
    pub context: Context,
    /// Innermost first, and never empty. Callers are at their call, not after it.
    pub stack: Box<[Location]>,
    pub samples: u64,
    /// The sum of their periods.
    pub sampled: u64,
    /// The same, after the split between host and guests has been corrected.
    pub weight: u64,
    pub window: Option<Box<Window>>,
    /// How much of `sampled` the guest-only counter counted.
    in_guests: u64,
    /// If it counted any: who had the CPU at the sample before.
    predecessor: Option<ProcessId>,
}

/// One sample of the timeline.
pub(crate) struct Tick {
    pub time: u64,
    pub entry: u32,
    pub period: u32,
}

/// A recording's samples, added up, with all that is needed to name them.
pub struct Profile {
    /// The facts of the whole recording.
    pub about: About,
    pub(crate) machine: Machine,
    pub(crate) names: Names,
    pub(crate) entries: Vec<Entry>,
    pub(crate) timeline: Vec<Tick>,
    keeps_timeline: bool,
    /// From a sample's raw words to its entry.
    index: FxHashMap<Box<[u64]>, u32>,
    key: Vec<u64>,
    /// By CPU.
    last_process: Vec<Option<ProcessId>>,
    vms: FxHashMap<ProcessId, Rc<Vm>>,
}

impl Profile {
    /// An empty profile, to be fed as a [`Sink`](pmi_recording::Sink) and then settled.
    pub fn new(metadata: &Metadata, sources: Sources) -> Result<Self> {
        Ok(Self {
            about: About::new(metadata),
            machine: Machine::default(),
            names: Names::new(sources)?,
            entries: Vec::new(),
            timeline: Vec::new(),
            keeps_timeline: false,
            index: FxHashMap::default(),
            key: Vec::new(),
            last_process: Vec::new(),
            vms: FxHashMap::default(),
        })
    }

    /// Forgets the samples, and keeps what names them.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.index.clear();
        self.names.forget_frames();
        self.about.clear();
    }

    /// The number of samples of an event, and their weight.
    pub(crate) fn totals(&self, event: usize) -> (u64, u64) {
        let entries = self
            .entries
            .iter()
            .filter(|e| usize::from(e.context.event) == event);
        entries.fold((0, 0), |sum, entry| {
            (sum.0 + entry.samples, sum.1 + entry.weight)
        })
    }

    fn add(&mut self, sample: &Sample) {
        if sample.event >= self.about.events.len() {
            return;
        }
        self.about.add(sample);
        let process = self.machine.process_at(sample.pid, sample.time);
        let tid = sample.tid.unwrap_or(u32::MAX);
        let context = Context {
            event: sample.event as u8,
            mode: sample.mode.into(),
            cpu: sample.cpu as u16,
            process,
            tid,
            comm: self.machine.comm_at(sample.pid, tid, sample.time),
            cgroup: sample.cgroup,
            vmid: sample.vmid,
        };
        let mappings = self.machine.mappings_at(process, sample.time);
        let (in_guests, predecessor) = self.guest_part(sample, process);

        let pair = |high: u32, low: u32| (u64::from(high) << 32) | u64::from(low);
        let shape = [
            context.event,
            sample.mode as u8,
            sample.kernel_stack.len() as u8,
            sample.window.is_some().into(),
        ];
        self.key.clear();
        self.key.extend([
            sample.pc,
            pair(process.0, tid),
            pair(context.comm.0, sample.cgroup.unwrap_or(0)),
            pair(mappings as u32, self.names.kernel.epoch(sample.time) as u32),
            pair(u32::from_le_bytes(shape), sample.cpu),
            pair(
                sample.vmid.map_or(u32::MAX, u32::from),
                predecessor.map_or(u32::MAX, |id| id.0),
            ),
        ]);
        self.key.extend(sample.window.map(|window| window.pc));
        self.key.extend(sample.kernel_stack.clone());
        self.key.extend(sample.user_stack.clone());

        let index = match self.index.get(self.key.as_slice()) {
            Some(&index) => index,
            None => {
                let index = self.entries.len() as u32;
                self.entries.push(Entry {
                    predecessor,
                    ..self.new_entry(sample, context, mappings)
                });
                self.index.insert(self.key.as_slice().into(), index);
                index
            }
        };
        let entry = &mut self.entries[index as usize];
        entry.samples += 1;
        entry.sampled += u64::from(sample.period);
        entry.weight += u64::from(sample.period);
        entry.in_guests += in_guests;
        if let (Some(window), Some(closed)) = (&mut entry.window, sample.window) {
            let counts = std::iter::once(closed.length.into()).chain(sample.counts.clone());
            for (sum, count) in window.counts.iter_mut().zip(counts) {
                *sum = sum.saturating_add(count);
            }
        }
        if self.keeps_timeline {
            self.timeline.push(Tick {
                time: sample.time,
                entry: index,
                period: sample.period,
            });
        }
    }

    fn new_entry(&self, sample: &Sample, context: Context, mappings: usize) -> Entry {
        let kernel = |address| Location {
            place: Place::Kernel(self.names.kernel.part_at(address, sample.time)),
            address,
        };
        let user = |address| Location {
            place: (self.machine.find(context.process, mappings, address))
                .map_or(Place::Unmapped, Place::Mapped),
            address,
        };
        let own = |address| match context.mode {
            Mode::User => user(address),
            Mode::Kernel => kernel(address),
            _ => Location {
                place: Place::Guest(context.process),
                address,
            },
        };
        // A return address is after its call, which can be in the next line or function.
        let call = |address: u64| address.saturating_sub(if sample.aarch32() { 2 } else { 4 });

        let mut stack = vec![own(sample.pc)];
        stack.extend(sample.kernel_stack.clone().map(call).map(kernel));
        let mut user_stack = sample.user_stack.clone();
        if context.mode != Mode::User {
            stack.extend(user_stack.next().map(user));
        }
        stack.extend(user_stack.map(call).map(user));
        let window = sample.window.map(|window| Window {
            opened_at: own(window.pc),
            counts: vec![0; 1 + self.about.companions.len()],
        });
        Entry {
            window: window.map(Box::new),
            ..Entry::new(context, stack.into())
        }
    }
}

impl Entry {
    fn new(context: Context, stack: Box<[Location]>) -> Self {
        Self {
            context,
            stack,
            samples: 0,
            sampled: 0,
            weight: 0,
            window: None,
            in_guests: 0,
            predecessor: None,
        }
    }
}
