// SPDX-License-Identifier: MIT OR Apache-2.0

//! The facts of a whole recording.

use std::collections::BTreeMap;

use anyhow::{anyhow, Result};
use pmi_client::{Obstacle, StackEnd};
use pmi_events::{Catalog, KernelEvent};
use pmi_recording::{Event, Metadata, OffCpu, Role};

use super::entry::Mode;
use super::observed::Observed;

/// The code of an event of a perf.data that is none of the PMU's by number.
pub(super) const NO_CODE: u32 = u32::MAX;

/// What was recorded, and how well.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct About {
    /// The sampled events.
    pub events: Vec<Event>,
    /// Of all events together.
    pub samples: u64,
    /// Samples that did not fit into their ring. An incomplete recording may not tell.
    pub lost: Option<u64>,
    /// Samples whose period the governor had widened.
    pub throttled: u64,
    /// Samples whose stacks stop short of their root, for any reason.
    pub truncated: u64,
    /// The part of `truncated` that was deeper than the recording allowed.
    pub too_deep: u64,
    /// The part of `truncated` that led to memory that was not resident.
    pub unreadable: u64,
    /// Samples outside the times that were asked for. They count nowhere else.
    pub skipped: u64,
    /// Why else samples may be missing or misnamed.
    pub warnings: Vec<String>,
    /// Whether samples have their callers.
    pub has_stacks: bool,
    /// Whether the first event's samples close windows.
    pub has_windows: bool,
    /// Whether a guest-only counter told every guest's sample from its host's.
    pub splits_guests: bool,
    /// Whether it has threads' time off their CPUs too. Its one event is then `wall-clock`.
    pub off_cpu: Option<OffCpu>,
    pub(crate) metadata: Metadata,
    pub(crate) companions: Vec<Event>,
    pub(crate) guest_count_index: Option<usize>,
    /// False for the device's raw stream.
    pub(crate) has_sideband: bool,
    pub(crate) first_time: u64,
    pub(crate) last_time: u64,
    /// The time of the latest sideband record.
    pub(crate) last_change: u64,
    pub(crate) is_from_perf: bool,
    pub(crate) lacks_cpus: bool,
    /// The samples in guests whose memory was not read, by the reason. `None` is a source that never does.
    pub(crate) unread_guests: BTreeMap<Option<Obstacle>, u64>,
    skid: u64,
}

impl About {
    pub(super) fn new(metadata: &Metadata) -> Self {
        // With windows, companions count only inside them, which tells nothing of a whole period.
        let guest_count_index = metadata
            .guest_count_index()
            .filter(|_| metadata.window.is_none());
        let sampled = metadata
            .events
            .iter()
            .filter(|event| event.role == Role::Sampled);
        let wall_clock = |_| Event {
            name: "wall-clock".into(),
            code: NO_CODE,
            kernel: Some(KernelEvent::TASK_CLOCK),
            ..Event::default()
        };
        Self {
            events: match metadata.off_cpu {
                Some(_) => sampled.take(1).map(wall_clock).collect(),
                None => sampled.cloned().collect(),
            },
            off_cpu: metadata.off_cpu,
            companions: metadata.companions().cloned().collect(),
            has_stacks: metadata.stack_depth.is_some(),
            has_windows: metadata.window.is_some(),
            splits_guests: metadata.split_guests || guest_count_index.is_some(),
            guest_count_index,
            metadata: metadata.clone(),
            first_time: u64::MAX,
            ..Self::default()
        }
    }

    pub(super) fn add<W>(&mut self, sample: &Observed<W>) {
        self.samples += 1;
        self.splits_guests &= sample.mode != Mode::GuestOrEntry;
        self.throttled += u64::from(sample.is_throttled);
        self.truncated += u64::from(sample.cut.is_some());
        self.too_deep += u64::from(sample.cut == Some(StackEnd::Depth));
        self.unreadable += u64::from(sample.cut == Some(StackEnd::Unreadable));
        self.skid += u64::from(sample.skid);
        if matches!(sample.mode, Mode::GuestUser | Mode::GuestKernel) {
            let obstacle = sample.guest.map(|guest| guest.obstacle);
            if obstacle != Some(None) {
                *self.unread_guests.entry(obstacle.flatten()).or_default() += 1;
            }
        }
        self.first_time = self.first_time.min(sample.time);
        self.last_time = self.last_time.max(sample.time);
    }

    pub(super) fn clear(&mut self) {
        (self.samples, self.throttled, self.truncated, self.skid) = (0, 0, 0, 0);
        (self.too_deep, self.unreadable) = (0, 0);
        self.unread_guests.clear();
        (self.first_time, self.last_time, self.skipped) = (u64::MAX, 0, 0);
    }

    /// The program that the recorder launched, if it did.
    pub fn program(&self) -> Option<String> {
        self.metadata.command.first().map(ToString::to_string)
    }

    /// A sample's CPU. perf leaves it out unless it samples whole CPUs.
    pub(crate) fn cpu(&self, cpu: u16) -> Option<u32> {
        (!self.lacks_cpus).then_some(cpu.into())
    }

    /// What a recording with context switches could not see, and how to see it.
    pub fn blind_spots(&self) -> Vec<&'static str> {
        let Some(OffCpu { event, wakeups }) = self.off_cpu else {
            return Vec::new();
        };
        let switches = self.metadata.events.get(event);
        let spots = [
            (
                switches.is_some_and(|event| event.exclude_kernel),
                "Where threads blocked is under [no stack], and their time in the kernel under \
                 [not sampled]; record with sudo for both.",
            ),
            (
                !wakeups,
                "A woken thread counts as asleep until it runs; to see wake-ups, record with sudo \
                 and with tracefs on /sys/kernel/tracing.",
            ),
        ];
        let found = spots.into_iter().filter(|spot| spot.0);
        found.map(|spot| spot.1).collect()
    }

    /// The most frames that a stack could have.
    pub fn stack_depth(&self) -> Option<u32> {
        self.metadata.stack_depth
    }

    /// The PMUv3 number of a sampled event, if it has one.
    pub fn code(&self, event: usize) -> Option<u32> {
        Some(self.events[event].code).filter(|&code| code != NO_CODE)
    }

    /// Whether every task was sampled, and not just some.
    pub fn is_system_wide(&self) -> bool {
        self.metadata.pids.is_empty() && !self.lacks_cpus
    }

    /// Nanoseconds from the first sample to the last.
    pub fn duration(&self) -> u64 {
        self.last_time.saturating_sub(self.first_time)
    }

    /// When the first sample was taken, in nanoseconds since 1970.
    pub(crate) fn wall_time(&self) -> Option<u64> {
        let after_start = self
            .first_time
            .min(self.last_time)
            .saturating_sub(self.metadata.start_time?);
        self.metadata.wall_time?.checked_add(after_start)
    }

    /// Whether SPE took the samples. Their PCs are then exact, and they have their operations.
    pub fn is_exact(&self) -> bool {
        self.metadata.source == "spe"
    }

    /// How many events passed, on average, between an overflow and its sample.
    pub fn mean_skid(&self) -> Option<f64> {
        let is_measured = self.samples > 0 && self.metadata.has_skid() && !self.is_from_perf;
        is_measured.then(|| self.skid as f64 / self.samples as f64)
    }

    /// The index of the sampled event that `name` means, in any of its spellings.
    pub fn find_event(&self, name: &str) -> Result<usize> {
        let position = |test: &dyn Fn(&Event) -> bool| self.events.iter().position(test);
        let by_code = || {
            let spec = Catalog::default().parse_one(name).ok()?;
            let wanted = [
                spec.exclude_user,
                spec.exclude_kernel,
                spec.exclude_host,
                spec.exclude_guest,
            ];
            position(&|event| event.code == u32::from(spec.code) && exclusions(event) == wanted)
                .or_else(|| {
                    position(&|event| event.code == u32::from(spec.code) && !name.contains(':'))
                })
        };
        let found = position(&|event| event.name.eq_ignore_ascii_case(name)).or_else(by_code);
        found.ok_or_else(|| self.lacks(name))
    }

    /// The index of the sampled event that counts what `other` does.
    pub fn find_same_event(&self, other: &Event) -> Result<usize> {
        let same = |event: &Event| match other.code {
            NO_CODE => event.name == other.name,
            code => event.code == code && exclusions(event) == exclusions(other),
        };
        self.events
            .iter()
            .position(same)
            .ok_or_else(|| self.lacks(&other.name))
    }

    fn lacks(&self, name: &str) -> anyhow::Error {
        let names: Vec<&str> = self
            .events
            .iter()
            .map(|event| event.name.as_str())
            .collect();
        anyhow!(
            "{name} was not sampled; the recording has {}",
            names.join(", ")
        )
    }
}

fn exclusions(event: &Event) -> [bool; 4] {
    [
        event.exclude_user,
        event.exclude_kernel,
        event.exclude_host,
        event.exclude_guest,
    ]
}
