// SPDX-License-Identifier: MIT OR Apache-2.0

//! Copies sampled files into the recording, each once and within the limits.

use std::collections::{HashMap, HashSet};

use pmi_recording::{Binary, BuildId, Text};

use super::find::{Found, Version};

/// The largest file that is saved.
pub const MAX_BINARY_SIZE: u64 = 128 << 20;
/// The most that is saved in one recording.
pub const MAX_SAVED_SIZE: u64 = 256 << 20;
/// Programs and libraries, and archives that libraries are mapped from.
const MAGICS: [&[u8]; 2] = [b"\x7fELF", b"PK\x03\x04"];

/// Contents that are saved once, however many paths lead to them.
#[derive(PartialEq, Eq, Hash)]
enum Contents {
    /// With the size, as a stripped copy keeps its build-id.
    Built(BuildId, u64),
    Other(Version),
}

#[derive(Default)]
pub(super) struct Copies {
    ids: HashMap<Contents, u32>,
    last_id: u32,
    /// What the current recording has, and its size.
    saved: HashSet<u32>,
    size: u64,
    pub(super) too_large: HashSet<u32>,
}

impl Copies {
    /// The id that the copy of `file` will have. It is never 0.
    pub(super) fn id(&mut self, file: &Found) -> u32 {
        let built = file
            .build_id
            .clone()
            .map(|id| Contents::Built(id, file.stamp().size));
        let contents = built.unwrap_or(Contents::Other(file.version()));
        *self.ids.entry(contents).or_insert_with(|| {
            self.last_id += 1;
            self.last_id
        })
    }

    pub(super) fn has(&self, id: u32) -> bool {
        self.saved.contains(&id)
    }

    /// Maps `found`, to be written at once, unless it holds no code or does not fit.
    pub(super) fn save(&mut self, id: u32, found: &Found, path: &Text) -> Option<Binary> {
        let contents = found.map()?;
        MAGICS.iter().find(|magic| contents.starts_with(magic))?;
        let size = contents.len() as u64;
        if size > MAX_BINARY_SIZE || self.size + size > MAX_SAVED_SIZE {
            self.too_large.insert(id);
            return None;
        }
        self.size += size;
        self.saved.insert(id);
        Some(Binary {
            id,
            path: path.clone(),
            build_id: found.build_id.clone(),
            bytes: contents,
        })
    }

    /// Forgets the ids that are not `in_use`, unless their contents are saved.
    pub(super) fn retain(&mut self, in_use: &HashSet<u32>) {
        self.ids
            .retain(|_, id| in_use.contains(id) || self.saved.contains(id));
    }

    /// Begins a recording that has no copy yet.
    pub(super) fn start_over(&mut self) {
        self.saved.clear();
        self.size = 0;
    }
}
