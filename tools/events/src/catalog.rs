// SPDX-License-Identifier: MIT OR Apache-2.0

//! The events that have names on one machine, and how to find one.

use std::path::Path;

use crate::aliases::{fold, same_name, ALIASES, PRESETS};
use crate::event::{table, vendor_events, Event, Kind};
use crate::{file, Core, Error, SOFTWARE_EVENTS};

/// How alike a known name must be, from 0 to 1, to be offered for an unknown one.
const SUGGESTION_LIKENESS: f64 = 0.6;
/// Longer text is no typing error, and comparing it would be slow.
const SUGGESTION_LENGTH: usize = 64;

/// The common and recommended events, those of a machine's cores, and those loaded from files.
#[derive(Clone, Debug)]
pub struct Catalog {
    /// From general to particular: of two events with one name, the later wins.
    events: Vec<Event>,
}

impl Default for Catalog {
    /// The events that mean the same on every core.
    fn default() -> Self {
        Self::new([])
    }
}

impl Catalog {
    /// The events of a machine whose cores have these values of MIDR_EL1.
    pub fn new(midrs: impl IntoIterator<Item = u64>) -> Self {
        let mut events: Vec<Event> = [
            (include_str!("../data/common.txt"), Kind::Common),
            (include_str!("../data/recommended.txt"), Kind::Recommended),
            (include_str!("../data/extended.txt"), Kind::Common),
        ]
        .into_iter()
        .flat_map(|(text, kind)| table(text, kind, None))
        .collect();
        events.sort_by_key(|event| event.code);

        let present: Vec<&Core> = midrs.into_iter().filter_map(Core::from_midr).collect();
        for core in Core::all().iter().filter(|core| present.contains(core)) {
            events.extend(vendor_events(core));
        }
        Self { events }
    }

    /// Adds the events of a JSON file in perf's or Arm's format, or of a folder of such files.
    pub fn load(&mut self, path: &Path) -> Result<(), Error> {
        let loaded = file::load(path)?;
        self.add(loaded);
        Ok(())
    }

    /// As [`Catalog::load`], for a file's contents. The error has no path in it.
    pub fn load_json(&mut self, json: &str) -> Result<(), String> {
        let loaded = file::parse(json)?;
        self.add(loaded);
        Ok(())
    }

    fn add(&mut self, loaded: Vec<Event>) {
        let known = self.events.len();
        for event in loaded {
            let same = |old: &Event| old.code == event.code && old.name == event.name;
            if !self.events[..known].iter().any(same) {
                self.events.push(event);
            }
        }
    }

    /// Every event: the architecture's by number, then the cores', then the files'.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The event with this number, unless it has no name or differs between this machine's cores.
    pub fn by_code(&self, code: u16) -> Option<&Event> {
        let mut matches = self.events.iter().rev().filter(|event| event.code == code);
        let last = matches.next()?;
        let disputed = last.core.is_some() && matches.any(|other| other.core.is_some());
        (!disputed).then_some(last)
    }

    /// The event with this name or alias, in any letter case.
    pub fn by_name(&self, name: &str) -> Result<&Event, Error> {
        let named = self.events.iter().rev().find(|e| same_name(&e.name, name));
        let aliased = || {
            let (_, code) = ALIASES.iter().find(|alias| same_name(alias.0, name))?;
            self.events.iter().find(|event| event.code == *code)
        };
        named.or_else(aliased).ok_or_else(|| self.explain(name))
    }

    fn explain(&self, name: &str) -> Error {
        let has_it = |core: &&'static Core| vendor_events(core).any(|e| same_name(&e.name, name));
        match Core::all().iter().find(has_it) {
            Some(core) => Error::OtherCore {
                name: name.to_owned(),
                core: core.name,
            },
            None => Error::Unknown {
                name: name.to_owned(),
                suggestion: self.suggest(name),
            },
        }
    }

    fn suggest(&self, name: &str) -> Option<String> {
        if name.len() > SUGGESTION_LENGTH {
            return None;
        }
        let folded = |text: &str| text.chars().map(fold).collect::<String>();
        let typed = folded(name);
        let likeness = |known| strsim::normalized_damerau_levenshtein(&typed, &folded(known));
        // The last of equals wins, so the most familiar names come last.
        (self.events.iter().rev().map(|event| &*event.name))
            .chain(PRESETS.iter().map(|preset| preset.name))
            .chain(SOFTWARE_EVENTS.iter().map(|software| software.names[0]))
            .chain(ALIASES.iter().rev().map(|alias| alias.0))
            .map(|known| (likeness(known), known))
            .filter(|(likeness, _)| *likeness >= SUGGESTION_LIKENESS)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, known)| known.to_ascii_lowercase())
    }
}
