// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples from the Statistical Profiling Extension, through the kernel's driver.

mod request;
mod trace;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use pmi_client::perf::{self, AuxBuffer, Event};
use pmi_client::{abi, cpus, process};
use pmi_recording::{Metadata, Totals};

use super::producer::{Batch, Source};
use crate::clock::{now, Ticks, SECOND};
use crate::perf_support::{has_hung_up, within_lock_limit};
use crate::{Error, Result};
pub use request::{SpeFilter, SpeRequest, SpeUnit};
use trace::{Rings, Trace};

/// The ring for the driver's notices and for context switches.
const NOTICES_SIZE: usize = 128 << 10;
const DEFAULT_TRACE_SIZE: usize = 4 << 20;
const MIN_TRACE_SIZE: usize = 128 << 10;

struct Cpu {
    buffer: AuxBuffer,
    trace: Trace,
    /// For each target thread, or for all tasks: SPE's event, and the one that logs switches.
    events: Vec<[Event; 2]>,
    converted: Vec<u8>,
}

/// SPE on each CPU, for some threads or for all.
pub struct SpeSource {
    request: SpeRequest,
    cpus: Vec<Cpu>,
    trace_size: usize,
    ticks: Ticks,
    /// When the driver was last made to hand over what it had. `None` after a stop.
    flushed_at: Option<u64>,
    /// How many of the target threads, from the first on, are known to have ended.
    ended: usize,
    warnings: u32,
}

impl Rings for AuxBuffer {
    fn trace_head(&self) -> u64 {
        self.aux_head()
    }

    fn take_notices(&mut self, bytes: &mut Vec<u8>) {
        self.records.drain_into(bytes);
    }

    fn take_trace(&mut self, end: u64, bytes: &mut Vec<u8>) -> u64 {
        self.drain_aux_into(end, bytes)
    }
}

impl SpeSource {
    /// Opens the events. Those of a command start at its exec, and the others when told.
    pub fn open(request: SpeRequest) -> Result<Self> {
        perf::raise_file_limit();
        let wanted = request.config.ring_size;
        let size = wanted.map_or(DEFAULT_TRACE_SIZE, |size| size as usize);
        let open = |size| Self::open_with(&request, size);
        let opened = within_lock_limit(size.max(MIN_TRACE_SIZE), MIN_TRACE_SIZE, open);
        Ok(opened.map_err(|error| request.explain(error))?.0)
    }

    fn open_with(request: &SpeRequest, trace_size: usize) -> io::Result<Self> {
        let config = &request.config;
        let numbers = match &config.cpus[..] {
            [] => cpus::online()?,
            chosen => chosen.into(),
        };
        let (mut cpus, mut warnings) = (Vec::new(), 0);
        for number in numbers {
            let Some(unit) = request.units.iter().find(|u| u.cpus.contains(&number)) else {
                warnings |= abi::PMI_WARN_UNSUPPORTED;
                continue;
            };
            let both = [request.attributes(unit, trace_size)?, request.switches()];
            let open = |tid, buffer: &AuxBuffer| {
                let open = |attributes| {
                    let event = Event::open(attributes, tid, Some(number), None)?;
                    event.write_to(&buffer.records).map(|()| event)
                };
                io::Result::Ok([open(&both[0])?, open(&both[1])?])
            };
            // SPE has one user on a CPU, or else one for each thread. There an idle event on
            // ourselves owns the rings, as a target's would hang up with it.
            let (mut owner, is_wide) = (both[0], config.pids.is_empty());
            owner.set_inherit(0);
            owner.set_enable_on_exec(0);
            let owner = Event::open(&owner, (!is_wide).then_some(0), Some(number), None)?;
            let buffer = AuxBuffer::new(owner, NOTICES_SIZE, trace_size)?;
            let mut events = Vec::new();
            if is_wide {
                let switches = Event::open(&both[1], None, Some(number), None)?;
                switches.write_to(&buffer.records)?;
                events.push([buffer.records.event().try_clone()?, switches]);
            }
            process::for_each_thread(&config.pids, |tid| {
                open(Some(tid), &buffer).map(|pair| events.push(pair))
            })?;
            cpus.push(Cpu {
                buffer,
                trace: Trace::new(number, request.period(), &both[0]),
                events,
                converted: Vec::new(),
            });
        }
        if cpus.is_empty() {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        Ok(Self {
            request: request.clone(),
            cpus,
            trace_size,
            ticks: Ticks::start(),
            flushed_at: Some(now()),
            ended: 0,
            warnings,
        })
    }

    /// An event that hangs up when the first target not known to have ended does.
    fn awaited(&self) -> Option<BorrowedFd<'_>> {
        let pair = self.cpus[0].events.get(self.ended)?;
        Some(pair[0].as_fd())
    }
}

impl Cpu {
    fn each_sampler(&self, act: fn(&Event) -> io::Result<()>) -> Result<()> {
        let mut samplers = self.events.iter().map(|pair| &pair[0]);
        samplers.try_for_each(act).map_err(Error::Perf)
    }
}

impl Source for SpeSource {
    fn describe(&mut self, metadata: &mut Metadata) {
        assert!(metadata.events.is_empty(), "SPE is the only source");
        *metadata = Metadata {
            source: "spe".into(),
            delivery: None,
            events: vec![self.request.describe()],
            frequency: false,
            ring_size: Some(self.trace_size as u32),
            cpus: self.cpus.iter().map(|cpu| cpu.trace.cpu()).collect(),
            ..Metadata::new(&self.request.config, 0)
        };
    }

    fn start(&mut self) -> Result<()> {
        // The log of switches starts first, so that each sample has its thread.
        let events = self.cpus.iter().flat_map(|cpu| cpu.events.iter().flatten());
        let mut due = events.rev().filter(|_| !self.request.config.on_exec);
        due.try_for_each(Event::enable).map_err(Error::Perf)
    }

    fn stop(&mut self) -> Result<()> {
        self.flushed_at = None;
        let mut events = self.cpus.iter().flat_map(|cpu| cpu.events.iter().flatten());
        events.try_for_each(Event::disable).map_err(Error::Perf)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let rings = self.cpus.iter().map(|cpu| cpu.buffer.records.as_fd());
        rings.chain(self.awaited()).collect()
    }

    fn has_ended(&mut self) -> Result<bool> {
        if self.request.config.pids.is_empty() {
            return Ok(false);
        }
        while self.awaited().is_some_and(has_hung_up) {
            self.ended += 1;
        }
        Ok(self.awaited().is_none())
    }

    fn hold_nothing_back(&mut self) {
        self.flushed_at = self.flushed_at.map(|_| 0);
    }

    fn drain(&mut self, take: &mut dyn FnMut(&[Batch]) -> Result<()>) -> Result<()> {
        // The driver hands over a part of its buffer when that is full, or when it stops. A rare
        // event would otherwise wait for longer than its process is remembered.
        let time = now();
        let has_begun = self.cpus.iter().any(|cpu| cpu.trace.has_begun());
        let is_due = has_begun && self.flushed_at.is_some_and(|at| time - at > SECOND / 2);
        if is_due {
            self.flushed_at = Some(time);
            for cpu in &self.cpus {
                cpu.each_sampler(|event| event.disable().and_then(|()| event.enable()))?;
            }
        }
        self.ticks.anchor();
        for cpu in &mut self.cpus {
            cpu.converted.clear();
            let clock = |ticks| self.ticks.time_of(ticks);
            let was_full = (cpu.trace).drain(&mut cpu.buffer, clock, time, &mut cpu.converted);
            // The kernel turns off an event whose buffer is full.
            if was_full && self.flushed_at.is_some() {
                cpu.each_sampler(Event::enable)?;
            }
        }
        let batches = self.cpus.iter().map(|cpu| [&cpu.converted[..], &[]]);
        take(&batches.collect::<Vec<_>>())
    }

    fn totals(&self) -> Result<Totals> {
        let mut none = Totals {
            warnings: self.warnings,
            ..Totals::default()
        };
        none.counts.direct = Some(0);
        Ok((self.cpus.iter()).fold(none, |sum, cpu| sum.plus(&cpu.trace.totals())))
    }
}
