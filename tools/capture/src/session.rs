// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drains the sources of one recording into a sink, each batch after what names it.

use std::os::fd::BorrowedFd;
use std::time::{Duration, SystemTime};

use pmi_client::{abi, cpus};
use pmi_recording::{Cluster, Metadata, Record, Records, Role, Sink, Tally, Totals};
use rustix::event::{poll, PollFd, PollFlags, Timespec};

use crate::clock::{now, SECOND};
use crate::delay::Delay;
use crate::observer::Observer;
use crate::source::{Batch, Source};
use crate::unwinder::Unwinder;
use crate::{Error, Options, Result, Target};

/// The longest time between two drains, and so how soon a new module or CPU is noticed.
const HOUSEKEEPING: u64 = SECOND;
/// The same while a JIT may replace functions, which is how well we know when it did.
const JIT_INTERVAL: u64 = SECOND / 20;

/// What [`Session::step`] saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    /// Every source has stopped, because its targets have exited.
    pub stopped: bool,
    /// One of the caller's descriptors is readable.
    pub woken: bool,
}

struct Producer {
    source: Box<dyn Source>,
    has_ended: bool,
}

/// The sources of one recording, and the log of what their targets do.
pub struct Session {
    producers: Vec<Producer>,
    observer: Observer,
    metadata: Metadata,
    options: Options,
    delay: Delay,
    next_housekeeping: u64,
    last_drain: u64,
    /// When rotating: the accounts of all records so far.
    tally: Option<Tally>,
    /// The totals as of the last cut, or the finish.
    closed: Totals,
}

/// Sets the start of a recording, or of one file of it, to now.
fn stamp(metadata: &mut Metadata) {
    metadata.start_time = Some(now());
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().ok();
    metadata.wall_time = since_1970.map(|time| time.as_nanos() as u64);
}

fn describe_machine(metadata: &mut Metadata) {
    let system = rustix::system::uname();
    let clusters = cpus::clusters().unwrap_or_default().into_iter();
    let cluster = |c: cpus::Cluster| Cluster {
        name: c.name,
        cpus: c.cpus,
        midr: c.midr,
    };
    metadata.version = Some(env!("CARGO_PKG_VERSION").into());
    metadata.command_line = std::env::args_os()
        .map(|word| word.as_os_str().into())
        .collect();
    metadata.hostname = Some(system.nodename().to_string_lossy().into());
    metadata.kernel_release = Some(system.release().to_string_lossy().into());
    metadata.clusters = clusters.map(cluster).collect();
}

impl Session {
    /// Begins to log processes, and takes stock of those that run already. That is the slow
    /// part, so it comes before any sample.
    pub fn new(
        mut sources: Vec<Box<dyn Source>>,
        target: &Target,
        options: Options,
    ) -> Result<Self> {
        let mut metadata = Metadata::default();
        sources
            .iter_mut()
            .for_each(|source| source.describe(&mut metadata));
        describe_machine(&mut metadata);
        (metadata.part, metadata.first_part) = (options.first_part, options.first_part);

        let mut events = metadata.events.iter();
        let samples_kernel =
            events.any(|e| e.role == Role::Sampled && !e.exclude_kernel && !e.exclude_host);
        let ring_size = metadata.ring_size.unwrap_or(abi::PMI_DEFAULT_RING_SIZE);
        let mut observer = Observer::new(target, samples_kernel, ring_size as usize, options)?;
        let depth = metadata.stack_depth.filter(|_| metadata.unwound);
        observer.unwinder = depth.map(Unwinder::new);
        stamp(&mut metadata);
        let producer = |source| Producer {
            source,
            has_ended: false,
        };
        Ok(Self {
            producers: sources.into_iter().map(producer).collect(),
            observer,
            options,
            delay: Delay::default(),
            next_housekeeping: now() + HOUSEKEEPING,
            last_drain: now(),
            tally: options.first_part.map(|_| Tally::new(&metadata)),
            metadata,
            closed: Totals::default(),
        })
    }

    /// What is being recorded.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// For what only the caller knows, such as the events' names.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    /// About the mean skid of all samples so far, if each has one.
    pub fn mean_skid(&self) -> Option<f64> {
        self.observer
            .mean_skid()
            .filter(|_| self.metadata.has_skid())
    }

    /// How many sampled files should have been saved whole, but were too large.
    pub fn unsaved_binaries(&self) -> usize {
        self.observer.unsaved_binaries()
    }

    /// Gives `sink` the state of the system, and starts sampling.
    pub fn start(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.observer.deliver(sink)?;
        let mut started = self.producers.iter_mut().try_for_each(|p| p.source.start());
        if let Err(Error::Device(pmi_client::Error::Refused(refusal))) = &mut started {
            if let Some(event) = self.metadata.events.get(refusal.event) {
                refusal.event_name.clone_from(&event.name);
            }
        }
        if !self.options.delay.is_zero() {
            self.delay.until = now() + self.options.delay.as_nanos() as u64;
        }
        started
    }

    /// Waits for records, for one of `others` or for `timeout`, and passes on what has come.
    pub fn step(
        &mut self,
        sink: &mut dyn Sink,
        timeout: Option<Duration>,
        others: &[BorrowedFd],
    ) -> Result<Step> {
        let due = match self.observer.has_untimed_jits() {
            true => self.next_housekeeping.min(self.last_drain + JIT_INTERVAL),
            false => self.next_housekeeping,
        };
        let longest = Duration::from_nanos(due.saturating_sub(now()));
        let (woken, is_due) = self.wait(timeout.unwrap_or(longest).min(longest), others)?;
        if now() >= self.next_housekeeping {
            self.keep_house();
        }
        // Sideband wakes us for every record, which is no reason to write anything.
        if is_due || now() >= due {
            for producer in &mut self.producers {
                producer.has_ended |= producer.source.has_ended()?;
            }
            self.drain(sink)?;
        } else {
            self.observer.glance();
        }
        let stopped = self.producers.iter().all(|producer| producer.has_ended);
        Ok(Step { stopped, woken })
    }

    /// Prepares a drain that leaves nothing out.
    fn keep_house(&mut self) {
        self.next_housekeeping = now() + HOUSEKEEPING;
        self.observer.look_around();
        for producer in &mut self.producers {
            producer.source.hold_nothing_back();
        }
    }

    /// Says whether one of `others` is ready, and whether it is time to drain.
    fn wait(&self, timeout: Duration, others: &[BorrowedFd]) -> Result<(bool, bool)> {
        // A source that has ended is always ready.
        let running = self.producers.iter().filter(|producer| !producer.has_ended);
        let sources: Vec<_> = running.flat_map(|p| p.source.descriptors()).collect();
        let nap = self.observer.nap().map(Duration::from_nanos);
        let log = self.observer.descriptors().filter(|_| nap.is_none());
        let length = nap.map_or(timeout, |nap| nap.min(timeout));
        let fds = others.iter().chain(&sources).copied().chain(log);
        let mut fds: Vec<_> = fds
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let any = |fds: &[PollFd]| fds.iter().any(|fd| !fd.revents().is_empty());
        match poll(&mut fds, Timespec::try_from(length).ok().as_ref()) {
            Ok(0) => Ok((false, length == timeout)),
            Ok(_) => {
                let (theirs, ours) = fds.split_at(others.len());
                Ok((any(theirs), any(&ours[..sources.len()])))
            }
            Err(rustix::io::Errno::INTR) => Ok((true, true)),
            Err(error) => Err(Error::Sideband(error.into())),
        }
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let began = now();
        self.last_drain = began;
        self.observer.follow_jits();
        let mut unwound = Vec::new();
        let mut take = |batches: &[Batch]| {
            // These samples were taken before the log is read, so it has all that they need.
            self.observer.follow();
            let batches = batches.iter().map(|&batch| self.delay.trim(batch));
            for batch in batches.filter(|batch| batch.iter().any(|slice| !slice.is_empty())) {
                let batch = self.observer.unwind(batch, &mut unwound);
                self.observer.study(batch);
                self.observer.deliver(sink)?;
                sink.samples(batch).map_err(Error::Sink)?;
                if let Some(tally) = &mut self.tally {
                    let records = batch.into_iter().flat_map(Records::new).flatten();
                    records.for_each(|record: Record| tally.add(&record));
                }
            }
            Ok(())
        };
        for producer in &mut self.producers {
            producer.source.drain(&mut take)?;
        }
        self.observer.samples_delivered_until(began);
        self.observer.deliver(sink)
    }

    /// Ends one file of a rotation, and returns its totals. The metadata is then the next file's,
    /// and the next sink is given the state of the system afresh.
    ///
    /// # Panics
    ///
    /// Without [`Options::first_part`].
    pub fn cut(&mut self, sink: &mut dyn Sink) -> Result<Totals> {
        self.keep_house();
        self.drain(sink)?;
        self.observer.conclude(sink)?;
        // A running source's accounts are ahead of what was drained, so the records must tell.
        let tally = self.tally.as_ref().expect("the session is rotating");
        let totals = Totals {
            counts: tally.counts(),
            ..self.running_totals()?
        };
        self.metadata.sequences = tally.sequences();
        self.metadata.part = self.metadata.part.map(|part| part + 1);
        stamp(&mut self.metadata);
        self.observer.start_over();
        Ok(self.close_accounts(totals, now()))
    }

    /// Stops sampling.
    pub fn stop(&mut self) -> Result<()> {
        self.producers.iter_mut().try_for_each(|producer| {
            producer.has_ended = true;
            producer.source.stop()
        })
    }

    /// Stops sampling, passes on the rest, and returns the totals since the last cut.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<Totals> {
        self.stop()?;
        let end_time = now();
        self.observer.look_around();
        self.observer.list_cgroups();
        // A loss is reported in the ring, where it may find room only after a first drain.
        self.drain(sink)?;
        self.drain(sink)?;
        self.observer.conclude(sink)?;
        Ok(self.close_accounts(self.running_totals()?, end_time))
    }

    /// The sources' accounts so far.
    pub fn running_totals(&self) -> Result<Totals> {
        let each = self
            .producers
            .iter()
            .map(|producer| producer.source.totals());
        let all = each.reduce(|sum, totals| Ok(sum?.plus(&totals?)));
        let all = all.unwrap_or(Ok(Totals::default()))?;
        Ok(Totals {
            counts: self.delay.correct(all.counts),
            ..all
        })
    }

    /// The totals of the whole session, as of the last cut or its finish.
    pub fn totals(&self) -> &Totals {
        &self.closed
    }

    fn close_accounts(&mut self, mut all: Totals, end_time: u64) -> Totals {
        let lost = self.observer.lost();
        (all.sideband_lost, all.end_time) = (Some(lost), Some(end_time));
        let earlier = std::mem::replace(&mut self.closed, all.clone());
        if earlier.end_time.is_none() {
            return all;
        }
        Totals {
            counts: all.counts.since(&earlier.counts),
            gaps: all.gaps.since(&earlier.gaps),
            sideband_lost: Some(lost.saturating_sub(earlier.sideband_lost.unwrap_or(0))),
            ..all
        }
    }
}
