// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a reader gives.

use std::collections::{BTreeMap, HashSet};

use pmi_client::abi::pmi_lost;
use pmi_client::Sample;

use crate::{Binary, KernelSymbols, Sideband, Totals};

/// One thing in a recording.
#[derive(Debug)]
#[allow(missing_docs)] // Each type says it.
pub enum Item<'a> {
    Sample(&'a Sample<'a>),
    Lost(pmi_lost),
    Sideband(Sideband),
    KernelSymbols(KernelSymbols),
    Binary(Binary),
}

/// All that a recording holds to name its samples.
#[derive(Debug, Clone, Default)]
pub struct Context {
    /// Ordered by time.
    pub sideband: Vec<Sideband>,
    /// The kernel's image and its modules.
    pub kernel_symbols: Vec<KernelSymbols>,
    /// Saved files.
    pub binaries: Vec<Binary>,
}

/// The accounts of what has been read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    /// The recorded totals, or else what the records imply.
    pub totals: Totals,
    /// Whether a file reached its totals, or a raw stream ended between two records.
    pub complete: bool,
}

impl Context {
    /// Adds the next file of a series, without what it repeats so as to stand alone.
    pub(super) fn extend(&mut self, mut next: Context) {
        next.sideband.retain(|record| match record {
            Sideband::Cgroup(_) | Sideband::Functions(_) => true,
            _ if record.time() == 0 => false,
            _ => {
                let first = self
                    .sideband
                    .partition_point(|old| old.time() < record.time());
                let same_time = self.sideband[first..].iter();
                !same_time
                    .take_while(|old| old.time() == record.time())
                    .any(|old| old == record)
            }
        });
        self.sideband.extend(next.sideband);
        self.kernel_symbols.extend(next.kernel_symbols);
        let known: HashSet<u32> = self.binaries.iter().map(|binary| binary.id).collect();
        next.binaries.retain(|binary| !known.contains(&binary.id));
        self.binaries.extend(next.binaries);
        self.put_in_order();
    }

    /// Sorts the sideband, and joins the pieces of each kernel table.
    pub(super) fn put_in_order(&mut self) {
        self.sideband.sort_by_key(Sideband::time);
        let mut places = BTreeMap::new();
        let mut tables: Vec<KernelSymbols> = Vec::new();
        for piece in self.kernel_symbols.drain(..) {
            let place = *places.entry(piece.table()).or_insert(tables.len());
            match tables.get_mut(place) {
                Some(table) => table.text += &piece.text,
                None => tables.push(piece),
            }
        }
        self.kernel_symbols = tables;
    }
}
