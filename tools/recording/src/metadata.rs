// SPDX-License-Identifier: MIT OR Apache-2.0

//! What was recorded, where and how.

use std::collections::BTreeMap;

use pmi_client::abi::{self, pmi_event};
use pmi_client::{Config, Delivery};
use pmi_events::{Catalog, KernelEvent, Spec};
use serde::{Deserialize, Serialize};

use crate::{OffCpu, State, Text};

/// The first thing in a recording. A raw stream leaves unknown what the device does not say.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// The version of the recorder.
    pub version: Option<String>,
    /// The recorder's own arguments.
    pub command_line: Vec<Text>,
    /// The command that it launched.
    pub command: Vec<Text>,
    /// The machine's name.
    pub hostname: Option<String>,
    /// As `uname -r` prints it.
    pub kernel_release: Option<String>,
    /// `shared`, `chained` or `perf`.
    pub delivery: Option<String>,
    /// `overflow`, `pcsr`, `perf` or `spe`.
    pub source: String,
    /// The clock of every time in the recording: `monotonic`, in nanoseconds.
    pub clock: String,
    /// When the recording began, by that clock.
    pub start_time: Option<u64>,
    /// The same moment, in nanoseconds since 1970.
    pub wall_time: Option<u64>,
    /// Sampled events, which `Sample::event` indexes, and then companions.
    pub events: Vec<Event>,
    /// Whether each event's `period` is a rate in hertz.
    pub frequency: bool,
    /// Whether periods were randomised.
    pub jitter: bool,
    /// Whether the module told guests from the host's code that enters and leaves them.
    pub split_guests: bool,
    /// The most frames in a stack; `None` without stacks.
    pub stack_depth: Option<u32>,
    /// Whether users' stacks were copied, to be unwound by their programs' tables.
    pub unwound: bool,
    /// The length of a window, in the first event's events.
    pub window: Option<u32>,
    /// With `record --off-cpu`: how to read the context switches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off_cpu: Option<OffCpu>,
    /// The share of a CPU that sampling was allowed, in percent.
    pub max_overhead: Option<u32>,
    /// Bytes in each CPU's ring.
    pub ring_size: Option<u32>,
    /// The CPUs that had a ring.
    pub cpus: Vec<u32>,
    /// The target processes. Empty: every task.
    pub pids: Vec<u32>,
    /// The cgroup to which samples were limited.
    pub cgroup: Option<Text>,
    /// The machine's PMUs.
    pub clusters: Vec<Cluster>,
    /// The width of a VMID.
    pub vmid_bits: Option<u32>,
    /// Which file of a rotation this is: the number in its name.
    pub part: Option<u32>,
    /// The number of the rotation's first file. Format 1 always began at 1.
    pub first_part: Option<u32>,
    /// Each CPU's `sequence` at the end of the rotation's previous file.
    pub sequences: BTreeMap<u32, u32>,
}

impl Metadata {
    /// What follows from a stream's effective `config` and its `PMI_DELIVERY_*` number alone.
    pub fn new(config: &Config, delivery: u32) -> Self {
        Self {
            delivery: Delivery::from_raw(delivery).map(|delivery| delivery.name().into()),
            source: if config.pcsr { "pcsr" } else { "overflow" }.into(),
            clock: "monotonic".into(),
            events: config.events.iter().map(Event::from).collect(),
            frequency: config.frequency || config.pcsr,
            jitter: config.jitter,
            split_guests: config.split_guests,
            stack_depth: config.stack_depth.filter(|_| config.stacks),
            unwound: config.user_stacks,
            window: config.window,
            max_overhead: config.max_overhead,
            ring_size: config.ring_size,
            cpus: config.cpus.clone(),
            pids: config.pids.clone(),
            ..Self::default()
        }
    }

    /// The companions, in the order of `Sample::counts`.
    pub fn companions(&self) -> impl Iterator<Item = &Event> {
        self.events
            .iter()
            .filter(|event| event.role != Role::Sampled)
    }

    /// What each of a sample's `counts` is of: the companions, or with `off_cpu` the states.
    pub fn count_names(&self) -> Vec<&str> {
        match self.off_cpu {
            Some(_) => State::ALL.map(State::name).into(),
            None => self.companions().map(|event| &*event.name).collect(),
        }
    }

    /// Where `Sample::counts` has the guest's part of the first event, after `record --guest`.
    pub fn guest_count_index(&self) -> Option<usize> {
        self.companions()
            .position(|event| event.role == Role::Guest)
    }

    /// Whether every sample has a measured skid.
    pub fn has_skid(&self) -> bool {
        self.source != "pcsr" && self.events.iter().all(|event| !event.through_perf)
    }

    /// The cluster that `cpu` is in.
    pub fn cluster_of(&self, cpu: u32) -> Option<&Cluster> {
        self.clusters
            .iter()
            .find(|cluster| cluster.cpus.contains(&cpu))
    }
}

/// What a counter was for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Its overflows are samples.
    #[default]
    Sampled,
    /// A companion that counts the first event in guests only.
    Guest,
    /// The first event's samples carry its count.
    #[serde(other)]
    Companion,
}

/// One event of a recording.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// Its name with its modifiers, such as `cycles:u`.
    pub name: String,
    /// The PMUv3 event number; `u32::MAX` for one of the kernel's events.
    pub code: u32,
    /// Which of the kernel's events it is, if it is none of the PMU's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<KernelEvent>,
    /// Whether perf events sampled it, and not the module. Its samples then have neither sequence
    /// numbers nor a skid. Such events come after the module's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub through_perf: bool,
    /// What the counter was for.
    pub role: Role,
    /// The period or the rate that was asked for; 0 for a companion.
    pub period: u64,
    /// Whether user code went uncounted.
    pub exclude_user: bool,
    /// Whether kernel code did.
    pub exclude_kernel: bool,
    /// Whether the host did.
    pub exclude_host: bool,
    /// Whether guests did.
    pub exclude_guest: bool,
}

impl Event {
    /// Whether its weights are nanoseconds, and not numbers of events.
    pub fn is_clock(&self) -> bool {
        self.kernel.is_some_and(KernelEvent::is_clock)
    }
}

impl From<&pmi_event> for Event {
    fn from(raw: &pmi_event) -> Self {
        let has = |flag| raw.flags & flag != 0;
        let mut spec = Spec::default();
        spec.exclude_user = has(abi::PMI_EVENT_EXCLUDE_USER);
        spec.exclude_kernel = has(abi::PMI_EVENT_EXCLUDE_KERNEL);
        spec.exclude_host = has(abi::PMI_EVENT_EXCLUDE_HOST);
        spec.exclude_guest = has(abi::PMI_EVENT_EXCLUDE_GUEST);
        Self {
            name: common_name(raw.code) + &spec.modifiers(),
            code: raw.code,
            kernel: None,
            through_perf: false,
            role: if has(abi::PMI_EVENT_COMPANION) {
                Role::Companion
            } else {
                Role::Sampled
            },
            period: raw.period,
            exclude_user: spec.exclude_user,
            exclude_kernel: spec.exclude_kernel,
            exclude_host: spec.exclude_host,
            exclude_guest: spec.exclude_guest,
        }
    }
}

/// The name that an event has on every core, or else its number.
fn common_name(code: u32) -> String {
    let catalog = Catalog::default();
    match u16::try_from(code)
        .ok()
        .and_then(|code| catalog.by_code(code))
    {
        Some(event) => event
            .aliases()
            .first()
            .map_or(event.name.to_lowercase(), |&a| a.into()),
        None => format!("r{code:x}"),
    }
}

/// The CPUs of one PMU.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    /// The PMU's name in sysfs.
    pub name: String,
    /// Its CPUs.
    pub cpus: Vec<u32>,
    /// Their `MIDR_EL1`.
    pub midr: Option<u64>,
}
