// SPDX-License-Identifier: MIT OR Apache-2.0

//! Groups a profile's samples into ranked rows.

mod keys;
mod sharing;
mod windows;

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::keys::is_function;
pub use self::keys::{Filter, Key, Value};
pub use self::sharing::{Sharer, Sharing};
pub use self::windows::{Metric, Windows};
pub use crate::profile::{file_name, Vm};
use crate::profile::{Detail, Entry, Frame, Mode, Operations, Profile};

/// Which samples to look at.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// An index into the recording's sampled events.
    pub event: usize,
    /// All of them must accept a sample.
    pub filters: Vec<Filter>,
    /// Whether an inlined function stands for itself, and not for the one that holds it.
    pub inline: bool,
}

impl Selection {
    pub(crate) fn detail(&self, keys: impl IntoIterator<Item = Key>) -> Detail {
        match (self.inline, keys.into_iter().any(|key| key == Key::Line)) {
            (true, _) => Detail::Inlined,
            (false, true) => Detail::Lines,
            (false, false) => Detail::Functions,
        }
    }

    /// The selected entries, each with its index.
    pub(crate) fn entries<'a>(
        &'a self,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (usize, &'a Entry)> {
        let entries = profile.entries.iter().enumerate();
        entries.filter(move |(_, entry)| {
            usize::from(entry.context.event) == self.event && self.accepts(profile, entry)
        })
    }

    /// Whether the filters let `entry` pass, whichever its event.
    pub(crate) fn accepts(&self, profile: &Profile, entry: &Entry) -> bool {
        self.filters.iter().all(|filter| {
            let frames = profile.frames(entry.stack[0], self.detail([filter.key]));
            filter.accepts(&filter.key.value(profile, entry, &frames[0]))
        })
    }
}

/// A caller or callee of a row.
#[derive(Debug)]
pub struct Neighbour {
    /// Its function.
    pub function: Value,
    /// The events under that call.
    pub weight: u64,
}

/// The samples that agree in every key. Weights are numbers of events.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Row {
    /// One for each key.
    pub values: Vec<Value>,
    /// How many landed here.
    pub samples: u64,
    /// Of its own code.
    pub weight: u64,
    /// The part of `weight` in a guest's user mode.
    pub guest_user: u64,
    /// The part of `weight` in a guest's kernel.
    pub guest_kernel: u64,
    /// The part of `weight` in the host.
    pub host: u64,
    /// With calls: `weight`, and that of everything that it called.
    pub total: u64,
    /// With calls: heaviest first.
    pub callers: Vec<Neighbour>,
    /// With calls: heaviest first.
    pub callees: Vec<Neighbour>,
    /// The windows that opened and closed in one function of this row.
    pub windows: Windows,
    /// What SPE saw of its samples.
    pub operations: Operations,
    /// If it is grouped by cache line.
    pub sharing: Sharing,
}

impl Row {
    /// Its VM, if it is grouped by that and is not the host's own work.
    pub fn vm(&self) -> Option<&Vm> {
        self.values.iter().find_map(|value| match value {
            Value::Vm(vm) => vm.as_deref(),
            _ => None,
        })
    }
}

/// One event's rows, heaviest first.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The event's index.
    pub event: usize,
    /// All of the event's samples, whatever the filters.
    pub samples: u64,
    /// Their weight, which percentages refer to.
    pub weight: u64,
    /// The rows.
    pub rows: Vec<Row>,
}

impl Report {
    /// Groups by `keys`. With `calls`, every frame of a stack gets a row, not just the innermost.
    pub fn new(profile: &Profile, selection: &Selection, keys: &[Key], calls: bool) -> Self {
        let mut grouping = Grouping {
            profile,
            keys,
            detail: selection.detail(keys.iter().copied()),
            rows: Vec::new(),
            index: FxHashMap::default(),
            edges: FxHashMap::default(),
        };
        for (_, entry) in selection.entries(profile) {
            grouping.add(entry);
            if calls {
                grouping.add_calls(entry);
            }
        }
        let (samples, weight) = profile.totals(selection.event);
        Self {
            event: selection.event,
            samples,
            weight,
            rows: grouping.finish(),
        }
    }

    /// `weight` as a share of the whole event.
    pub fn percent(&self, weight: u64) -> f64 {
        percent(weight, self.weight)
    }
}

pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Side {
    Caller,
    Callee,
}

struct Grouping<'a> {
    profile: &'a Profile,
    keys: &'a [Key],
    detail: Detail,
    rows: Vec<Row>,
    index: FxHashMap<Vec<Value>, usize>,
    edges: FxHashMap<(usize, Side, Value), u64>,
}

impl Grouping<'_> {
    fn row(&mut self, entry: &Entry, frame: &Frame) -> usize {
        let values = self
            .keys
            .iter()
            .map(|key| key.value(self.profile, entry, frame));
        *self
            .index
            .entry(values.collect())
            .or_insert_with_key(|values| {
                self.rows.push(Row {
                    values: values.clone(),
                    ..Row::default()
                });
                self.rows.len() - 1
            })
    }

    fn add(&mut self, entry: &Entry) {
        let frames = self.profile.frames(entry.stack[0], self.detail);
        let index = self.row(entry, &frames[0]);
        let row = &mut self.rows[index];
        row.samples += entry.samples;
        row.weight += entry.weight;
        match entry.context.mode {
            Mode::User | Mode::Kernel => row.host += entry.weight,
            Mode::GuestUser => row.guest_user += entry.weight,
            Mode::GuestKernel => row.guest_kernel += entry.weight,
            Mode::GuestOrEntry | Mode::Guest => {}
        }
        if let Some(operations) = &entry.operations {
            row.operations.add(operations);
        }
        if self.keys.contains(&Key::Cacheline) {
            row.sharing.add(self.profile, entry, &frames[0]);
        }
        if let Some(window) = &entry.window {
            let opened = self.profile.frames(window.opened_at, self.detail);
            if opened[0].is_in_function_of(&frames[0]) {
                row.windows.add(entry.samples, &window.counts);
            }
        }
    }

    /// Recursion repeats rows and calls in one stack, and each may count only once.
    fn add_calls(&mut self, entry: &Entry) {
        let mut rows = FxHashSet::default();
        let mut edges = FxHashSet::default();
        let mut inner: Option<(usize, Value)> = None;
        for frame in self.profile.stack_frames(entry, self.detail) {
            let row = self.row(entry, &frame);
            let function = Key::Symbol.value(self.profile, entry, &frame);
            rows.insert(row);
            if let Some((callee_row, callee)) = inner.replace((row, function.clone())) {
                edges.insert((callee_row, Side::Caller, function));
                edges.insert((row, Side::Callee, callee));
            }
        }
        for row in rows {
            self.rows[row].total += entry.weight;
        }
        for edge in edges {
            *self.edges.entry(edge).or_default() += entry.weight;
        }
    }

    fn finish(mut self) -> Vec<Row> {
        let mut edges: Vec<_> = self.edges.into_iter().collect();
        edges.sort_by(|a, b| (Reverse(a.1), &a.0 .2).cmp(&(Reverse(b.1), &b.0 .2)));
        for ((row, side, function), weight) in edges {
            let row = &mut self.rows[row];
            match side {
                Side::Caller => row.callers.push(Neighbour { function, weight }),
                Side::Callee => row.callees.push(Neighbour { function, weight }),
            }
        }
        let rank = |row: &Row| Reverse((row.weight, row.total));
        self.rows
            .sort_by(|a, b| (rank(a), &a.values).cmp(&(rank(b), &b.values)));
        self.rows
    }
}
