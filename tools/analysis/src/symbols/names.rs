// SPDX-License-Identifier: MIT OR Apache-2.0

//! All the symbol tables of one recording, each read when it is first needed.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{ensure, Result};
use pmi_processes::{Mapping, Object};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::bytes::Bytes;
use super::guests::Guests;
use super::kernel::Kernel;
use super::problem::Problem;
use super::recorded::Recorded;
use super::search::{self, Finder, Found};
use super::sources::Sources;

enum Opened {
    Binary(Rc<Binary>),
    /// With its libraries, by the offset that was mapped. Each has the offset at which it starts.
    Archive(Bytes, FxHashMap<u64, Option<(Rc<Binary>, u64)>>),
    /// With the reason, if there should be a file.
    Missing(Option<Problem>),
}

pub(crate) struct Names {
    pub kernel: Kernel,
    pub guests: Guests,
    pub recorded: Recorded,
    finder: Rc<Finder>,
    /// The recording's copies of files.
    saved: FxHashMap<u32, Bytes>,
    files: RefCell<FxHashMap<Rc<Object>, Opened>>,
}

impl Names {
    pub fn new(sources: Sources) -> Result<Self> {
        for folder in sources.sysroot.iter().chain(&sources.debug_dirs) {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        let finder = Rc::new(Finder::new(&sources));
        Ok(Self {
            kernel: Kernel::new(sources.vmlinux.as_deref(), &finder)?,
            guests: Guests::load(&sources.guests, &finder)?,
            recorded: Recorded::default(),
            finder,
            saved: FxHashMap::default(),
            files: RefCell::default(),
        })
    }

    pub fn complain(&self, problem: Problem) {
        self.finder.problems.add(problem);
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.finder.problems.all()
    }

    /// In a live session a copy can come late, so what was not found gets another chance.
    pub fn save(&mut self, id: u32, bytes: Bytes) {
        self.saved.insert(id, bytes);
        (self.files.get_mut()).retain(|_, file| !matches!(file, Opened::Missing(_)));
    }

    /// Closes the files that `is_needed` turns down.
    pub fn retain(&mut self, is_needed: impl Fn(&Object) -> bool) {
        self.files.get_mut().retain(|object, _| is_needed(object));
    }

    /// The ELF file behind a process's `address`, and the link-time address that it has there.
    pub fn binary_at(
        &self,
        mapping: &Mapping,
        object: &Rc<Object>,
        address: u64,
    ) -> Option<(Rc<Binary>, u64)> {
        let mut files = self.files.borrow_mut();
        let file = files
            .entry(object.clone())
            .or_insert_with(|| self.open(object));
        let (binary, start) = match file {
            Opened::Binary(binary) => (binary.clone(), 0),
            Opened::Archive(bytes, members) => {
                let member = members.entry(mapping.offset).or_insert_with(|| {
                    let (elf, start) = search::member(bytes, mapping.offset)?;
                    Some((
                        Rc::new(Binary::new(elf, object.path.as_path(), &self.finder)),
                        start,
                    ))
                });
                member.clone()?
            }
            Opened::Missing(_) => return None,
        };
        let address = binary
            .elf
            .address_of(mapping.offset_of(address).checked_sub(start)?)?;
        Some((binary, address))
    }

    /// Says why `object` gave no `what`, if that is because it was looked for and not found.
    pub fn explain(&self, object: &Object, what: &str) {
        if let Some(Opened::Missing(Some(problem))) = self.files.borrow().get(object) {
            let message = format!("no {what} for {}", problem.message);
            self.complain(Problem {
                message,
                ..*problem
            });
        }
    }

    fn open(&self, object: &Object) -> Opened {
        let saved = object.saved.and_then(|id| self.saved.get(&id));
        if saved.is_none() && !object.is_file() {
            return Opened::Missing(None);
        }
        match self.finder.mapped_file(object, saved) {
            Ok(Found::Elf(elf)) => Opened::Binary(Rc::new(Binary::new(
                elf,
                object.path.as_path(),
                &self.finder,
            ))),
            Ok(Found::Archive(bytes)) => Opened::Archive(bytes, FxHashMap::default()),
            Err(problem) if problem.is_damage => {
                self.complain(problem);
                Opened::Missing(None)
            }
            Err(problem) => Opened::Missing(Some(problem)),
        }
    }
}
