// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples from `perf_event_open`: the kernel's own events, and the PMU's without the module.

mod convert;
mod request;
mod switches;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use linux_perf_event_reader::RecordParseInfo;
use pmi_client::cpus::{self, Cluster};
use pmi_client::perf::{self, Buffer, Event};
use pmi_client::{abi, process};
use pmi_events::Spec;
use pmi_recording::{Metadata, Totals};

use super::producer::{Batch, Source};
use crate::clock::now;
use crate::perf_support::{has_hung_up, idle_event, LOST_FORMAT};
use crate::{perf_records, Error, Result};
use convert::Converter;
pub use request::{highest_rate, PerfRequest};
pub use switches::SwitchSource;

struct Cpu {
    number: u32,
    cluster: Option<Cluster>,
    buffer: Buffer,
    events: Vec<Event>,
    /// The losses that have been reported.
    lost: u64,
    converted: Vec<u8>,
}

impl Cpu {
    /// The losses since the last call, given those that the ring has `announced`.
    fn new_losses(&mut self, announced: u64, is_stopped: bool) -> Result<u64> {
        let mut new = announced;
        // perf announces a loss only with the next sample, and after a stop none comes.
        if is_stopped && *LOST_FORMAT != 0 {
            let lost_by = |event: &Event| {
                let mut words = [0; 2];
                event.read(&mut words).map(|_| words[1])
            };
            let all: io::Result<u64> = self.events.iter().map(lost_by).sum();
            new = all.map_err(Error::Perf)?.saturating_sub(self.lost);
        }
        self.lost += new;
        Ok(new)
    }
}

/// An event for each CPU and target thread, and a ring for each CPU.
pub struct PerfSource {
    request: PerfRequest,
    cpus: Vec<Cpu>,
    ring_size: usize,
    /// For each target thread that may still run, the CPU and the index of one of its events.
    /// That hangs up when the thread and all that it started have exited.
    watched: Vec<(usize, usize)>,
    layout: RecordParseInfo,
    converter: Converter,
    bytes: Vec<u8>,
    is_stopped: bool,
    warnings: u32,
}

/// Maps rings of `size`, each owned by an idle event on ourselves, which never hangs up.
/// If the user may not lock that much, it leaves the sideband as much again.
fn map_rings(numbers: &[u32], mut size: usize) -> io::Result<(Vec<Buffer>, usize)> {
    let map = |size: usize| {
        let ring = |&cpu| Buffer::new(Event::open(&idle_event(), Some(0), Some(cpu), None)?, size);
        numbers.iter().map(ring).collect::<io::Result<Vec<_>>>()
    };
    let is_over_limit = |error: io::Error| error.raw_os_error() == Some(libc::EPERM);
    while size > rustix::param::page_size() && map(2 * size).is_err_and(is_over_limit) {
        size /= 2;
    }
    Ok((map(size)?, size))
}

impl PerfSource {
    /// Opens the events. Those of a command start at its exec, and the others when told.
    pub fn open(request: PerfRequest) -> Result<Self> {
        perf::raise_file_limit();
        let config = &request.config;
        let numbers = match (&config.cpus[..], &config.pids[..]) {
            ([], []) => cpus::online(),
            ([], _) => cpus::present(),
            (chosen, _) => Ok(chosen.into()),
        };
        let (numbers, clusters) = (
            numbers.map_err(Error::Perf)?,
            cpus::clusters().map_err(Error::Perf)?,
        );
        let wanted = config.ring_size.unwrap_or(abi::PMI_DEFAULT_RING_SIZE) as usize;
        let (rings, ring_size) = map_rings(&numbers, wanted)
            .map_err(|error| request.explain(error, &request.specs[0]))?;
        let cpu = |(number, buffer)| Cpu {
            number,
            cluster: clusters
                .iter()
                .find(|cluster| cluster.cpus.contains(&number))
                .cloned(),
            buffer,
            events: Vec::new(),
            lost: 0,
            converted: Vec::new(),
        };

        let mut converter = Converter::default();
        converter.events = request
            .specs
            .iter()
            .map(|spec| describe(spec, request.period))
            .collect();
        converter.stack_depth = request.stack_depth();
        converter.owners = (!config.pids.is_empty() && !config.on_exec).then(HashMap::new);
        let attributes = request.attributes(&Cluster::default(), &request.specs[0]);
        let mut source = Self {
            cpus: numbers.into_iter().zip(rings).map(cpu).collect(),
            request,
            ring_size,
            watched: Vec::new(),
            layout: perf_records::layout(&attributes),
            converter,
            bytes: Vec::new(),
            is_stopped: false,
            warnings: 0,
        };
        source.attach_all()?;
        Ok(source)
    }

    fn attach_all(&mut self) -> Result<()> {
        let (pids, threads) = (
            self.request.config.pids.clone(),
            self.request.threads.clone(),
        );
        let mut failed = 0;
        let mut attach = |tid| self.attach(tid, &mut failed);
        let attached = match (&pids[..], &threads[..]) {
            ([], _) => attach(None),
            (_, []) => process::for_each_thread(&pids, |tid| attach(Some(tid))),
            _ => threads.iter().try_for_each(|&tid| attach(Some(tid))),
        };
        attached.map_err(|error| self.request.explain(error, &self.request.specs[failed]))
    }

    /// Opens every event on every CPU, for one thread or for all tasks. `current` follows the event.
    fn attach(&mut self, tid: Option<u32>, current: &mut usize) -> io::Result<()> {
        let (request, none) = (&self.request, Cluster::default());
        let mut is_watched = tid.is_none();
        for (index, spec) in request.specs.iter().enumerate() {
            *current = index;
            let mut attributes = None;
            for (place, cpu) in self.cpus.iter_mut().enumerate() {
                if spec.kernel.is_none() && cpu.cluster.is_none() {
                    self.warnings |= abi::PMI_WARN_UNSUPPORTED;
                    continue;
                }
                let cluster = cpu.cluster.as_ref().unwrap_or(&none);
                let attributes =
                    attributes.get_or_insert_with(|| request.attributes(cluster, spec));
                attributes.type_ = spec.kernel.map_or(cluster.pmu_type, |event| event.kind);
                let event = match &request.cgroup {
                    Some(folder) => {
                        Event::open_in_cgroup(attributes, folder.as_fd(), cpu.number, None)
                    }
                    None => Event::open(attributes, tid, Some(cpu.number), None),
                }?;
                event.write_to(&cpu.buffer)?;
                self.converter.ids.insert(event.id()?, index);
                if !std::mem::replace(&mut is_watched, true) {
                    self.watched.push((place, cpu.events.len()));
                }
                cpu.events.push(event);
            }
        }
        Ok(())
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.cpus.iter().flat_map(|cpu| &cpu.events)
    }

    fn last_watched(&self) -> Option<BorrowedFd<'_>> {
        let &(cpu, index) = self.watched.last()?;
        Some(self.cpus[cpu].events[index].as_fd())
    }
}

fn describe(spec: &Spec, period: u64) -> pmi_recording::Event {
    pmi_recording::Event {
        name: spec.name.clone(),
        code: spec.kernel.map_or(spec.code.into(), |_| u32::MAX),
        kernel: spec.kernel,
        through_perf: true,
        role: pmi_recording::Role::Sampled,
        period,
        exclude_user: spec.exclude_user,
        exclude_kernel: spec.exclude_kernel,
        exclude_host: spec.exclude_host,
        exclude_guest: spec.exclude_guest,
    }
}

impl Source for PerfSource {
    fn describe(&mut self, metadata: &mut Metadata) {
        if metadata.events.is_empty() {
            *metadata = Metadata {
                source: "perf".into(),
                delivery: None,
                events: Vec::new(),
                stack_depth: self.converter.stack_depth,
                ring_size: Some(self.ring_size as u32),
                cpus: self.cpus.iter().map(|cpu| cpu.number).collect(),
                ..Metadata::new(&self.request.config, 0)
            };
        }
        self.converter.first_event = metadata.events.len();
        metadata.events.extend_from_slice(&self.converter.events);
    }

    fn start(&mut self) -> Result<()> {
        match self.request.config.on_exec {
            true => Ok(()),
            false => self
                .events()
                .try_for_each(Event::enable)
                .map_err(Error::Perf),
        }
    }

    fn stop(&mut self) -> Result<()> {
        self.is_stopped = true;
        self.events()
            .try_for_each(Event::disable)
            .map_err(Error::Perf)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let rings = self.cpus.iter().map(|cpu| cpu.buffer.as_fd());
        rings.chain(self.last_watched()).collect()
    }

    fn has_ended(&mut self) -> Result<bool> {
        while let Some(event) = self.last_watched() {
            if !has_hung_up(event) {
                return Ok(false);
            }
            self.watched.pop();
        }
        Ok(!self.request.config.pids.is_empty())
    }

    fn drain(&mut self, take: &mut dyn FnMut(&[Batch]) -> Result<()>) -> Result<()> {
        let time = now();
        for cpu in &mut self.cpus {
            self.bytes.clear();
            cpu.converted.clear();
            cpu.buffer.drain_into(&mut self.bytes);
            let mut new = 0;
            for record in perf_records::split(&self.bytes, self.layout) {
                new += perf_records::lost_by(&record);
                self.converter
                    .convert(cpu.number, &record, &mut cpu.converted);
            }
            let new = cpu.new_losses(new, self.is_stopped)?;
            if new > 0 {
                self.converter
                    .lost(cpu.number, now(), new, &mut cpu.converted);
            }
        }
        self.converter.settle(time);
        let filled = self.cpus.iter().filter(|cpu| !cpu.converted.is_empty());
        take(
            &filled
                .map(|cpu| [&cpu.converted[..], &[]])
                .collect::<Vec<_>>(),
        )
    }

    fn totals(&self) -> Result<Totals> {
        let mut counts = self.converter.counts;
        counts.direct = Some(0);
        Ok(Totals {
            counts,
            warnings: self.warnings,
            ..Totals::default()
        })
    }
}
