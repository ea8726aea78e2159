// SPDX-License-Identifier: MIT OR Apache-2.0

//! A running stream with its sideband, which feeds a [`Sink`]: the recorder's and `pmi top`'s source.

mod build_id;
mod files;
mod history;
mod kallsyms;
mod observer;
mod perf_log;
mod procfs;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, SystemTime};

use pmi_client::{cpus, Record, Records, Ring, Stream};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::time::{clock_gettime, ClockId};

use crate::{Cluster, Counts, Metadata, Sink, Tally, Totals};
pub use files::{SaveBinaries, MAX_BINARY_SIZE, MAX_SAVED_SIZE};
use observer::Observer;

/// The longest sleep, and so how soon a new module or a CPU that came online is noticed.
const HOUSEKEEPING: Duration = Duration::from_secs(1);
/// Records of each batch whose skid is looked at. Looking at all would cost more than writing them.
const SKID_PROBES: usize = 8;

/// Why a session failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Error {
    #[error(transparent)]
    Device(#[from] pmi_client::Error),
    #[error("cannot follow processes and their mappings")]
    Sideband(#[source] io::Error),
    #[error("cannot write the recording")]
    Sink(#[source] io::Error),
}

/// What a session does besides sampling.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Which mapped files go to the sink.
    pub save_binaries: SaveBinaries,
    /// Keep what [`Session::cut`] needs. That costs a look at each sample.
    pub rotating: bool,
}

/// What [`Session::step`] saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    /// The stream has stopped, because its targets have exited.
    pub stopped: bool,
    /// One of the caller's descriptors is readable.
    pub woken: bool,
}

/// `CLOCK_MONOTONIC` in nanoseconds, as samples have it.
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Sets the start of a recording, or of one file of it, to now.
fn stamp(metadata: &mut Metadata) {
    metadata.start_time = Some(now());
    metadata.wall_time = SystemTime::UNIX_EPOCH
        .elapsed()
        .ok()
        .map(|time| time.as_nanos() as u64);
}

/// A configured stream, its rings, and the log of what its targets do.
pub struct Session {
    stream: Stream,
    rings: Vec<Ring>,
    observer: Observer,
    metadata: Metadata,
    stopped: bool,
    next_housekeeping: u64,
    /// When rotating: the accounts of all records so far.
    tally: Option<Tally>,
    /// The totals of the files that a rotation has finished.
    earlier: Totals,
    /// The sum of the probed skids, and their number.
    skid: (u64, u64),
}

impl Session {
    /// Begins to log processes, and takes stock of those that run already. That is the slow
    /// part, so it comes before any sample.
    pub fn new(mut stream: Stream, options: Options) -> Result<Self, Error> {
        let rings = stream.map_rings()?;
        let observer = Observer::new(stream.config(), options).map_err(Error::Sideband)?;
        let info = stream.device().info();
        let system = rustix::system::uname();
        let clusters = cpus::clusters().unwrap_or_default().into_iter();
        let mut metadata = Metadata {
            version: Some(env!("CARGO_PKG_VERSION").into()),
            command_line: std::env::args_os()
                .map(|word| word.as_os_str().into())
                .collect(),
            hostname: Some(system.nodename().to_string_lossy().into()),
            kernel_release: Some(system.release().to_string_lossy().into()),
            clusters: clusters
                .map(|c| Cluster {
                    name: c.name,
                    cpus: c.cpus,
                    midr: c.midr,
                })
                .collect(),
            vmid_bits: Some(info.vmid_bits).filter(|&bits| bits != 0),
            part: options.rotating.then_some(1),
            ..Metadata::new(stream.config(), info.delivery)
        };
        stamp(&mut metadata);
        Ok(Self {
            stream,
            rings,
            observer,
            metadata,
            stopped: false,
            next_housekeeping: now() + HOUSEKEEPING.as_nanos() as u64,
            tally: options.rotating.then(Tally::default),
            earlier: Totals::default(),
            skid: (0, 0),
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

    /// The stream, for its statistics and its period.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The mean skid of the first few samples of each batch.
    pub fn typical_skid(&self) -> Option<u64> {
        let (sum, probes) = self.skid;
        (sum + probes / 2).checked_div(probes)
    }

    /// How many files should have been saved, but were too large.
    pub fn unsaved_binaries(&self) -> usize {
        self.observer.unsaved_binaries()
    }

    /// Gives `sink` the state of the system, and starts sampling.
    pub fn start(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        self.observer.deliver(sink).map_err(Error::Sink)?;
        self.stream.start().map_err(|mut error| {
            if let pmi_client::Error::Refused(refusal) = &mut error {
                if let Some(event) = self.metadata.events.get(refusal.event) {
                    refusal.event_name.clone_from(&event.name);
                }
            }
            error.into()
        })
    }

    /// Waits for records, for one of `others` or for `timeout`, and passes on what has come.
    pub fn step(
        &mut self,
        sink: &mut dyn Sink,
        timeout: Option<Duration>,
        others: &[BorrowedFd],
    ) -> Result<Step, Error> {
        let timeout = Timespec::try_from(timeout.unwrap_or(HOUSEKEEPING).min(HOUSEKEEPING)).ok();
        // A stopped stream is always ready.
        let stream = (!self.stopped).then(|| self.stream.as_fd());
        let fds = others
            .iter()
            .copied()
            .chain(stream)
            .chain(self.observer.descriptors());
        let mut fds: Vec<_> = fds
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let (ready, interrupted) = match poll(&mut fds, timeout.as_ref()) {
            Ok(ready) => (ready, false),
            Err(rustix::io::Errno::INTR) => (0, true),
            Err(error) => return Err(Error::Sideband(error.into())),
        };
        let woken = interrupted
            || fds[..others.len()]
                .iter()
                .any(|fd| !fd.revents().is_empty());
        let samples = stream.map_or(PollFlags::empty(), |_| fds[others.len()].revents());
        self.stopped |= samples.intersects(PollFlags::HUP | PollFlags::ERR);

        if now() >= self.next_housekeeping {
            self.next_housekeeping = now() + HOUSEKEEPING.as_nanos() as u64;
            self.observer.look_around();
        }
        // Sideband wakes us for every record, which is no reason to write a few samples.
        if ready == 0 || !samples.is_empty() {
            self.drain(sink)?;
        } else {
            self.observer.follow();
            self.observer.deliver(sink).map_err(Error::Sink)?;
        }
        Ok(Step {
            stopped: self.stopped,
            woken,
        })
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        // The heads are read before the sideband, so it has all that these samples need.
        let began = now();
        let batches: Vec<_> = self.rings.iter_mut().map(Ring::batch).collect();
        self.observer.follow();
        self.observer.deliver(sink).map_err(Error::Sink)?;
        for batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            let slices = batch.slices();
            sink.samples(slices).map_err(Error::Sink)?;
            for record in Records::new(slices[0]).take(SKID_PROBES).flatten() {
                if let Record::Sample(sample) = record {
                    self.skid = (self.skid.0 + u64::from(sample.skid), self.skid.1 + 1);
                }
            }
            if let Some(tally) = &mut self.tally {
                batch
                    .records()
                    .flatten()
                    .for_each(|record| tally.add(&record));
            }
            batch.consume();
        }
        self.observer.samples_delivered_until(began);
        Ok(())
    }

    /// Ends one file of a rotation, and returns its totals. The metadata is then the next file's,
    /// and the next sink is given the state of the system afresh.
    ///
    /// # Panics
    ///
    /// Without [`Options::rotating`].
    pub fn cut(&mut self, sink: &mut dyn Sink) -> Result<Totals, Error> {
        self.observer.look_around();
        self.drain(sink)?;
        // A running stream's statistics are ahead of what was drained, so the records must tell.
        let tally = self.tally.as_ref().expect("the session is rotating");
        let counts = tally.counts();
        self.metadata.sequences = tally.sequences();
        self.metadata.part = self.metadata.part.map(|part| part + 1);
        stamp(&mut self.metadata);
        self.observer.start_over();
        let warnings = self.stream.stats()?.warnings;
        Ok(self.close_accounts(counts, warnings, now()))
    }

    /// Stops sampling, passes on the rest, and returns the totals since the last cut.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<Totals, Error> {
        self.stream.stop()?;
        self.stopped = true;
        let end_time = now();
        // A loss is reported in the ring, where it may find room only after a first drain.
        self.drain(sink)?;
        self.observer.look_around();
        self.observer.list_cgroups();
        self.drain(sink)?;
        let stats = self.stream.stats()?;
        Ok(self.close_accounts((&stats).into(), stats.warnings, end_time))
    }

    /// The totals of the whole session, as of the last cut or its finish.
    pub fn totals(&self) -> &Totals {
        &self.earlier
    }

    fn close_accounts(&mut self, counts: Counts, warnings: u32, end_time: u64) -> Totals {
        let lost = self.observer.lost();
        let all = Totals {
            counts,
            warnings,
            sideband_lost: Some(lost),
            end_time: Some(end_time),
        };
        let earlier = std::mem::replace(&mut self.earlier, all.clone());
        if earlier.end_time.is_none() {
            return all;
        }
        let sideband_lost = Some(lost.saturating_sub(earlier.sideband_lost.unwrap_or(0)));
        Totals {
            counts: counts.since(&earlier.counts),
            sideband_lost,
            ..all
        }
    }
}
