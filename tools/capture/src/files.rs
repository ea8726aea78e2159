// SPDX-License-Identifier: MIT OR Apache-2.0

//! Holds on to the files that processes map, and keeps what names the samples in them.
//!
//! A file can be reached for certain only while it is mapped, but whether it was sampled is known
//! only later. So each is held by a handle from its mapping until shortly after its last process.
//! At its first sample it may be copied whole. If not, its sampled functions are listed when it is
//! let go, which is mostly at the end, when the work disturbs nobody.

mod copies;
mod find;
mod roots;

use std::collections::BTreeSet;

use pmi_processes::Object;
use pmi_recording::{Binary, BuildId, Bytes, Function, Functions, Mmap, Text};
use pmi_unwind::{Rule, Rules};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::{getrlimit, Resource};

use crate::pages::PAGE;
use crate::sideband::entry::Identity;
use crate::sideband::procfs;
use crate::{build_id, Options, SaveBinaries};
use copies::Copies;
pub use copies::{MAX_BINARY_SIZE, MAX_SAVED_SIZE};
use find::{Finder, Found};

/// The id under which the vDSO is saved.
const VDSO: u32 = 0;
/// The most functions in one record.
const RECORD_SIZE: usize = 4096;

struct Tracked {
    identity: Identity,
    /// `None` if descriptors were short. It is then looked for again when it is sampled.
    file: Option<Found>,
    /// The offsets of the sampled pages, and of those among them whose functions are yet to be kept.
    sampled: FxHashSet<u64>,
    unnamed: BTreeSet<u64>,
    /// Its unwind rules, once they have been asked for.
    rules: Option<Option<Rules>>,
}

pub(crate) struct Files {
    options: Options,
    finder: Finder,
    copies: Copies,
    tracked: FxHashMap<Object, Tracked>,
    /// Spares a look at files that are mapped again and again.
    by_build_id: FxHashMap<(Text, BuildId), Object>,
    spare_descriptors: u64,
    vdso: Option<Binary>,
    vdso_rules: Option<Option<Rules>>,
    /// How many mappings were of a file or a container that was not yet held.
    pub(crate) novelties: u64,
    /// What the sink has yet to get.
    pub(crate) binaries: Vec<Binary>,
    pub(crate) functions: Vec<Functions>,
}

impl Files {
    pub(crate) fn new(options: Options) -> Self {
        let vdso = procfs::own_vdso().map(|bytes| Binary {
            id: VDSO,
            path: "[vdso]".into(),
            build_id: build_id::of_elf(bytes),
            bytes: Bytes::from_static(bytes),
        });
        Self {
            options,
            finder: Finder::default(),
            copies: Copies::default(),
            tracked: FxHashMap::default(),
            by_build_id: FxHashMap::default(),
            spare_descriptors: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4,
            novelties: 0,
            binaries: vdso.iter().cloned().collect(),
            vdso,
            vdso_rules: None,
            functions: Vec::new(),
        }
    }

    pub(crate) fn unsaved(&self) -> usize {
        self.copies.too_large.len()
    }

    /// Notes a process that may share its root with one that will be gone before we look.
    pub(crate) fn witness(&mut self, pid: u32) {
        self.finder.witness(pid);
    }

    /// Keeps the files of `pid` within reach for a moment, if it is in a container.
    pub(crate) fn hold_root(&mut self, pid: u32) {
        self.novelties += u64::from(self.finder.roots.hold(pid) == Some(true));
    }

    /// Fills in what `mapping` says about its file, and holds on to that.
    pub(crate) fn describe(&mut self, mapping: &mut Mmap, identity: Identity) {
        let path = &mut mapping.path.0;
        // A 32-bit process has another vDSO than ours.
        if let (Some(vdso), true) = (
            &self.vdso,
            path == b"[vdso]" && mapping.start > u32::MAX.into(),
        ) {
            (mapping.binary, mapping.build_id) = (Some(VDSO), vdso.build_id.clone());
        }
        if !path.starts_with(b"/") || path.starts_with(b"//") {
            return;
        }
        path.truncate(procfs::without_deleted(path).len());
        if let Identity::BuildId(id) = &identity {
            mapping.build_id = Some(id.clone());
            if let Some(known) = self.by_build_id.get(&(mapping.path.clone(), id.clone())) {
                (mapping.foreign, mapping.binary) = (known.foreign, known.saved);
                return;
            }
        }
        match self.finder.find(mapping.pid, &mapping.path, &identity) {
            Some((file, is_foreign)) => {
                mapping.foreign = is_foreign;
                self.track(mapping, identity, file);
            }
            None => {
                mapping.foreign = true;
                self.novelties += 1;
            }
        }
    }

    fn track(&mut self, mapping: &mut Mmap, identity: Identity, file: Found) {
        mapping.build_id.clone_from(&file.build_id);
        mapping.stamp = file.build_id.is_none().then(|| file.stamp());
        if let (SaveBinaries::All, _) | (SaveBinaries::Foreign, true) =
            (self.options.save_binaries, mapping.foreign)
        {
            mapping.binary = Some(self.copies.id(&file));
        }
        let object = Object::of(mapping);
        let identity = file.build_id.clone().map_or(identity, Identity::BuildId);
        if let Identity::BuildId(id) = &identity {
            self.by_build_id
                .insert((mapping.path.clone(), id.clone()), object.clone());
        }
        self.tracked.entry(object).or_insert_with(|| {
            self.novelties += 1;
            let file = (self.spare_descriptors > 0).then_some(file);
            self.spare_descriptors -= u64::from(file.is_some());
            Tracked {
                identity,
                file,
                sampled: FxHashSet::default(),
                unnamed: BTreeSet::new(),
                rules: None,
            }
        });
    }

    /// Notes that `pid` ran in the page at `offset` of `object`.
    pub(crate) fn sampled(&mut self, pid: u32, object: &Object, offset: u64) {
        let Some(tracked) = self.tracked.get_mut(object) else {
            return;
        };
        let is_copied = |copies: &Copies| object.saved.is_some_and(|id| copies.has(id));
        if is_copied(&self.copies) || !tracked.sampled.insert(offset) {
            return;
        }
        let mut found_again = None;
        if tracked.file.is_none() {
            found_again = self
                .finder
                .find(pid, &object.path, &tracked.identity)
                .map(|found| found.0);
        }
        let Some(file) = tracked.file.as_ref().or(found_again.as_ref()) else {
            return;
        };
        if let (Some(id), 1) = (object.saved, tracked.sampled.len()) {
            self.binaries
                .extend(self.copies.save(id, file, &object.path));
        }
        if !is_copied(&self.copies) {
            tracked.unnamed.insert(offset);
        }
        if let Some(file) = &found_again {
            let pages = std::mem::take(&mut tracked.unnamed);
            self.functions
                .extend(functions_in(&self.options, object, file, &pages));
        }
    }

    /// The rule for the instruction at `offset` of `object`, which `pid` has mapped.
    pub(crate) fn rule(&mut self, pid: u32, object: &Object, offset: u64) -> Rule {
        let read = |bytes: Option<Bytes>| self.options.read_rules?(bytes?);
        let rules = match self.tracked.get_mut(object) {
            Some(tracked) => tracked.rules.get_or_insert_with(|| {
                read(match &tracked.file {
                    Some(file) => file.map(),
                    None => self
                        .finder
                        .find(pid, &object.path, &tracked.identity)?
                        .0
                        .map(),
                })
            }),
            None if object.saved == Some(VDSO) => (self.vdso_rules)
                .get_or_insert_with(|| read(self.vdso.as_ref().map(|vdso| vdso.bytes.clone()))),
            None => return Rule::Unknown,
        };
        rules.as_ref().map_or(Rule::Unknown, |rule| rule(offset))
    }

    /// Lets go of the containers that have been gone since the last call.
    pub(crate) fn sweep_roots(&mut self) {
        self.finder.roots.sweep();
    }

    /// Lets go of every file that is not among `mappings`. To hold one keeps its mount busy.
    pub(crate) fn retain(&mut self, mappings: impl Iterator<Item = Mmap>) {
        let mapped: FxHashSet<Object> = mappings.map(|mapping| Object::of(&mapping)).collect();
        self.name_pages(|object| !mapped.contains(object));
        self.tracked.retain(|object, tracked| {
            let is_mapped = mapped.contains(object);
            self.spare_descriptors += u64::from(!is_mapped && tracked.file.is_some());
            is_mapped
        });
        self.by_build_id.retain(|_, object| mapped.contains(object));
        self.copies
            .retain(&mapped.iter().filter_map(|object| object.saved).collect());
    }

    /// Lists the functions of the sampled pages, in the files that are `due`.
    pub(crate) fn name_pages(&mut self, due: impl Fn(&Object) -> bool) {
        for (object, tracked) in self.tracked.iter_mut().filter(|(object, _)| due(object)) {
            let pages = std::mem::take(&mut tracked.unnamed);
            if let Some(file) = &tracked.file {
                self.functions
                    .extend(functions_in(&self.options, object, file, &pages));
            }
        }
    }

    /// Forgets what was given out, for a new file.
    pub(crate) fn start_over(&mut self) {
        self.copies.start_over();
        self.binaries.extend(self.vdso.clone());
        self.tracked
            .values_mut()
            .for_each(|tracked| tracked.sampled.clear());
    }
}

/// Records of the functions that have code in `pages`.
fn functions_in(
    options: &Options,
    object: &Object,
    file: &Found,
    pages: &BTreeSet<u64>,
) -> Vec<Functions> {
    let list = options.list_functions.filter(|_| !pages.is_empty());
    let all = list.and_then(|list| Some(list(&file.open()?, object.path.as_path())));
    let mut functions = all.unwrap_or_default();
    functions.retain(|&Function { offset, size, .. }| {
        size > 0
            && pages
                .range(offset.saturating_sub(PAGE - 1)..offset + size)
                .next()
                .is_some()
    });
    functions.sort_by_key(|function| function.offset);
    let record = |functions: &[Function]| Functions {
        path: object.path.clone(),
        build_id: object.build_id.clone(),
        stamp: object.stamp,
        functions: functions.into(),
    };
    functions.chunks(RECORD_SIZE).map(record).collect()
}
