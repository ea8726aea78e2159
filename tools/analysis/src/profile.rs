// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds up samples by who ran which stack.

mod about;
mod add;
mod advice;
mod entry;
mod feed;
mod frame;
mod guest_spaces;
mod guests;
mod naming;
mod observed;
mod open;
mod operations;
mod options;
mod perf_data;
mod stacks;
pub(crate) mod timeline;
mod times;
mod vm;
mod wall_clock;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::Result;
use pmi_processes::{History, Machine, ProcessId};
use pmi_recording::Metadata;
use rustc_hash::FxHashMap;

pub use self::about::About;
pub(crate) use self::entry::{Context, Entry, Location, Mode, Place, Tick};
pub use self::frame::file_name;
pub(crate) use self::frame::{Detail, Frame};
pub use self::operations::Operations;
pub use self::options::Options;
pub use self::times::Times;
pub use self::vm::Vm;
use crate::symbols::{Names, Sources};

type FrameCache = FxHashMap<(Location, Detail), Rc<[Frame]>>;

/// A recording's samples, added up, with all that is needed to name them.
pub struct Profile {
    /// The facts of the whole recording.
    pub about: About,
    pub(crate) machine: Machine,
    /// In a live session: what `machine` starts each interval from.
    history: History,
    pub(crate) names: Names,
    frames: RefCell<FrameCache>,
    /// Whether the code at a location has its caller in the link register, if its file can tell.
    link_rules: RefCell<FxHashMap<Location, Option<bool>>>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) timeline: Vec<Tick>,
    keeps_timeline: bool,
    keeps_data: bool,
    /// The times whose samples count, if not all do. They are in order of their starts.
    spans: Option<Vec<RangeInclusive<u64>>>,
    /// From a sample's raw words to its entry.
    index: FxHashMap<Box<[u64]>, u32>,
    key: Vec<u64>,
    /// By CPU.
    last_process: Vec<Option<ProcessId>>,
    vms: FxHashMap<ProcessId, Rc<Vm>>,
    /// With context switches: how long each thread ran, until that is shared among its samples.
    running: BTreeMap<(ProcessId, u32), (Context, u64)>,
    guest_spaces: guest_spaces::Spaces,
}

impl Profile {
    /// An empty profile, to be fed as a [`Sink`](pmi_recording::Sink) and then settled.
    pub fn new(metadata: &Metadata, sources: Sources) -> Result<Self> {
        Ok(Self {
            about: About::new(metadata),
            machine: Machine::default(),
            history: History::default(),
            names: Names::new(sources)?,
            frames: RefCell::default(),
            link_rules: RefCell::default(),
            entries: Vec::new(),
            timeline: Vec::new(),
            keeps_timeline: false,
            keeps_data: false,
            spans: None,
            index: FxHashMap::default(),
            key: Vec::new(),
            last_process: Vec::new(),
            vms: FxHashMap::default(),
            running: BTreeMap::new(),
            guest_spaces: guest_spaces::Spaces::default(),
        })
    }

    /// Ignores further samples until [`Profile::clear`].
    pub fn pause(&mut self) {
        self.spans = Some(Vec::new());
    }

    /// Begins the next interval of a live session. It forgets the samples, and the processes that
    /// no later sample can be in.
    pub fn clear(&mut self) {
        self.history
            .settle(self.about.last_time.max(self.about.last_change));
        self.machine.start_over(self.history.records());
        self.names.retain(|object| self.machine.has_mapped(object));
        // A VM stays one through an interval in which only its VMM runs.
        for vm in std::mem::take(&mut self.vms).into_values() {
            if let Some(process) = self.machine.latest(vm.pid) {
                let vm = Vm {
                    process,
                    ..Rc::unwrap_or_clone(vm)
                };
                self.vms.insert(process, Rc::new(vm));
            }
        }
        self.spans = None;
        self.entries.clear();
        self.index.clear();
        self.last_process.clear();
        self.guest_spaces = guest_spaces::Spaces::default();
        self.frames.get_mut().clear();
        self.link_rules.get_mut().clear();
        self.about.clear();
    }

    /// The number of samples of an event, and their weight.
    pub fn totals(&self, event: usize) -> (u64, u64) {
        let entries = self
            .entries
            .iter()
            .filter(|e| usize::from(e.context.event) == event);
        entries.fold((0, 0), |sum, entry| {
            (sum.0 + entry.samples, sum.1 + entry.weight)
        })
    }
}
