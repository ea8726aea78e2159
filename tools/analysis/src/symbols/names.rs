// SPDX-License-Identifier: MIT OR Apache-2.0

//! All the symbol tables of one recording, each read when it is first needed.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{ensure, Result};
use pmi_processes::Object;
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::elf::Binary;
use super::guests::Guests;
use super::kernel::Kernel;
use super::problem::Problems;
use super::search;
use super::sources::Sources;

pub(crate) struct Names {
    sources: Sources,
    pub kernel: Kernel,
    pub guests: Guests,
    pub problems: Problems,
    /// The recording's copies of files.
    saved: FxHashMap<u32, Bytes>,
    binaries: RefCell<FxHashMap<Rc<Object>, Option<Rc<Binary>>>>,
}

impl Names {
    pub fn new(sources: Sources) -> Result<Self> {
        for folder in sources.sysroot.iter().chain(&sources.debug_dirs) {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        Ok(Self {
            kernel: Kernel::new(sources.vmlinux.as_deref())?,
            guests: Guests::load(&sources.guests)?,
            problems: Problems::default(),
            sources,
            saved: FxHashMap::default(),
            binaries: RefCell::default(),
        })
    }

    /// In a live session a copy can come late, so what was not found gets another chance.
    pub fn save(&mut self, id: u32, bytes: pmi_recording::Bytes) {
        self.saved.insert(id, bytes.into());
        self.binaries.get_mut().retain(|_, binary| binary.is_some());
    }

    /// Closes the files that `is_needed` turns down.
    pub fn retain(&mut self, is_needed: impl Fn(&Object) -> bool) {
        (self.binaries.get_mut()).retain(|object, _| is_needed(object));
    }

    /// The ELF file of `object`. If there should be one and it is not found, a problem says why.
    pub fn binary(&self, object: &Rc<Object>) -> Option<Rc<Binary>> {
        let mut binaries = self.binaries.borrow_mut();
        let binary = binaries.entry(object.clone()).or_insert_with(|| {
            let saved = object.saved.and_then(|id| self.saved.get(&id));
            if saved.is_none() && !object.is_file() {
                return None;
            }
            let found = search::find(object, saved, &self.sources).map(Rc::new);
            found.map_err(|problem| self.problems.add(problem)).ok()
        });
        binary.clone()
    }
}
