// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions that the recorder noted, for files that are rebuilt or gone.

use std::collections::BTreeMap;

use pmi_processes::Object;
use pmi_recording::{BuildId, FileStamp, Function, Functions, Text};
use rustc_hash::FxHashMap;

type Identity = (Text, Option<BuildId>, Option<FileStamp>);

/// For each file, by offset.
#[derive(Default)]
pub(crate) struct Recorded(FxHashMap<Identity, BTreeMap<u64, Function>>);

impl Recorded {
    pub fn add(&mut self, record: &Functions) {
        let identity = (record.path.clone(), record.build_id.clone(), record.stamp);
        let functions = record
            .functions
            .iter()
            .map(|function| (function.offset, function.clone()));
        self.0.entry(identity).or_default().extend(functions);
    }

    pub fn find(&self, object: &Object, offset: u64) -> Option<&Function> {
        let functions =
            self.0
                .get(&(object.path.clone(), object.build_id.clone(), object.stamp))?;
        let (_, function) = functions.range(..=offset).next_back()?;
        (offset - function.offset < function.size).then_some(function)
    }
}
