// SPDX-License-Identifier: MIT OR Apache-2.0

//! Follows the files in which JITs announce their functions: /tmp/perf-PID.map, and jitdumps.

mod announced;
mod dump;
mod map;
mod owner;

use std::collections::HashMap;

use pmi_processes::Object;
use pmi_recording::{Code, Mmap};

use self::announced::Announced;
use self::dump::Dump;
use self::map::Map;
use self::owner::Owner;
use crate::clock::now;
use crate::sideband::procfs;

/// Each costs up to three descriptors.
const MOST_PROCESSES: usize = 4096;

/// A process that has generated code.
struct Followed {
    owner: Owner,
    map: Option<Map>,
    dump: Option<Dump>,
    announced: Announced,
}

impl Followed {
    fn read(&mut self, found: &mut Vec<Code>) {
        let began = now();
        if self.map.is_none() {
            self.map = self.owner.open_map().map(Map::new);
        }
        let mut announce = |function| found.extend(self.announced.add(function, now()));
        // A dump has times, so a map beside it could only blur them.
        match (&mut self.dump, &mut self.map) {
            (Some(dump), _) => dump.read(&mut announce),
            (_, Some(map)) => map.read(&mut announce),
            _ => {}
        }
        self.announced.complete_until(began);
    }
}

#[derive(Default)]
pub(crate) struct Jits {
    followed: HashMap<u32, Followed>,
    found: Vec<Code>,
}

impl Jits {
    /// Begins to follow a process when it maps memory for code. It cannot wait for a sample there:
    /// by then the process may be gone, and its container's /tmp with it.
    pub(crate) fn mapped(&mut self, mapping: &Mmap) {
        let object = Object::of(mapping);
        let name = mapping
            .path
            .as_path()
            .file_name()
            .unwrap_or_default()
            .as_encoded_bytes();
        let is_dump = name.starts_with(b"jit-") && name.ends_with(b".dump");
        let is_generated = object.is_anonymous() || mapping.path.0.starts_with(b"/memfd:");
        let is_full =
            self.followed.len() >= MOST_PROCESSES && !self.followed.contains_key(&mapping.pid);
        if !(is_dump || is_generated) || is_full {
            return;
        }
        let followed = self
            .followed
            .entry(mapping.pid)
            .or_insert_with(|| Followed {
                owner: Owner::of(mapping.pid, mapping.time),
                map: None,
                dump: None,
                announced: Announced::new(mapping.pid, mapping.time),
            });
        if is_dump && followed.dump.is_none() {
            followed.dump = followed.owner.open(mapping.path.as_path()).map(Dump::new);
        }
    }

    /// From now on `pid` is another program.
    pub(crate) fn replaced(&mut self, pid: u32) {
        if let Some(mut followed) = self.followed.remove(&pid) {
            followed.read(&mut self.found);
        }
    }

    /// Whether some process has generated code that only a perf map, which has no times, can name.
    pub(crate) fn need_frequent_looks(&self) -> bool {
        self.followed
            .values()
            .any(|followed| followed.dump.is_none())
    }

    /// The functions that were announced since the last call.
    pub(crate) fn take(&mut self) -> Vec<Code> {
        self.followed.retain(|&pid, followed| {
            // Asked first, so that what a process writes as it exits is still read.
            let is_running = procfs::is_running(pid);
            followed.read(&mut self.found);
            is_running
        });
        std::mem::take(&mut self.found)
    }
}
