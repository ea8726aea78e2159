// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers a program's DWARF from all the files that it can be spread over.
//!
//! dwz moves what several programs share into a supplementary file. `-gsplit-dwarf` leaves most of
//! each unit in a `.dwo` file, and those may be packed into one `.dwp`.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::SplitDwarfLoad;
use anyhow::Result;
use gimli::{DwarfPackage, SectionId};
use object::Object;
use pmi_recording::BuildId;

use super::bytes::Bytes;
use super::elf::{reader, Elf, Reader};
use super::problem::Problem;
use super::search::Finder;
use super::servers::Kind;

type Sections = gimli::Dwarf<Reader>;

pub(super) struct DwarfFiles {
    finder: Rc<Finder>,
    /// The program's path in the recording.
    program: PathBuf,
    /// The program and its debug file on this machine. The other files may be beside them.
    near: Vec<PathBuf>,
    package: OnceCell<Option<DwarfPackage<Reader>>>,
}

impl DwarfFiles {
    /// Returns the sections of `elf` too, with those of its supplementary file.
    pub fn open(elf: &Elf, program: &Path, finder: Rc<Finder>) -> Result<(Self, Sections)> {
        // A link under .build-id leads to the file that relative names start from.
        let own = elf.path.iter().filter_map(|path| path.canonicalize().ok());
        let files = Self {
            near: own.chain([finder.rooted(program)]).collect(),
            finder,
            program: program.into(),
            package: OnceCell::new(),
        };
        let mut sections = Sections::load(|id| elf.section(id.name()).map(reader))?;
        if let Some(shared) = files.supplement(elf) {
            sections.load_sup(|id| shared.section(id.name()).map(reader))?;
        }
        Ok((files, sections))
    }

    fn supplement(&self, elf: &Elf) -> Option<Elf> {
        let (path, id) = match elf.file().ok()?.gnu_debugaltlink().ok()? {
            Some((path, id)) => (path_of(path), BuildId(id.into())),
            None => debug_sup(elf)?,
        };
        let is_it = |other: &Elf| {
            other.build_id.as_ref() == Some(&id) || debug_sup(other).is_some_and(|sup| sup.1 == id)
        };
        let found = (self.candidates(&path).find(is_it))
            .or_else(|| self.finder.by_build_id(&id, &path, |_| true))
            .or_else(|| self.finder.fetch(&id, Kind::DebugInfo));
        if found.is_none() {
            self.miss(&path.display().to_string());
        }
        found
    }

    /// The rest of a unit that was split.
    pub fn split_unit(&self, wanted: SplitDwarfLoad<Reader>) -> Option<Sections> {
        let packed = self.package.get_or_init(|| self.find_package()).as_ref();
        if let Some(Ok(Some(unit))) = packed.map(|all| all.find_cu(wanted.dwo_id, &wanted.parent)) {
            return Some(unit);
        }
        let text = |text: &Option<Reader>| text.as_deref().map(path_of).unwrap_or_default();
        let path = text(&wanted.comp_dir).join(text(&wanted.path));
        let found = self.candidates(&path).find_map(|elf| {
            let mut sections = Sections::load(|id| split_section(&elf, id)).ok()?;
            sections.make_dwo(&wanted.parent);
            let (mut headers, id) = (sections.units(), Some(wanted.dwo_id));
            let mut headers = std::iter::from_fn(move || headers.next().ok()?);
            let is_it =
                headers.any(|header| sections.unit(header).is_ok_and(|unit| unit.dwo_id == id));
            is_it.then_some(sections)
        });
        if found.is_none() {
            self.miss(".dwo files, or its .dwp file,");
        }
        found
    }

    fn find_package(&self) -> Option<DwarfPackage<Reader>> {
        let mut path = self.program.clone().into_os_string();
        path.push(".dwp");
        self.candidates(path.as_ref()).find_map(|elf| {
            DwarfPackage::load(|id| split_section(&elf, id), reader(Bytes::new())).ok()
        })
    }

    fn candidates(&self, path: &Path) -> impl Iterator<Item = Elf> {
        let places = self.finder.places_of(path, &self.near).into_iter();
        places.filter_map(|place| Elf::open(&place).ok())
    }

    fn miss(&self, what: &str) {
        self.finder.problems.add(Problem::warning(format!(
            "no inlined functions for {}: its {what} must be of the same build, and beside it or in \
             a --debug-dir",
            self.program.display()
        )));
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn split_section(elf: &Elf, id: SectionId) -> Result<Reader> {
    let bytes = id.dwo_name().map(|name| elf.section(name)).transpose()?;
    Ok(reader(bytes.unwrap_or_default()))
}

/// DWARF 5's link to a supplementary file, which has the same checksum in its own `.debug_sup`.
fn debug_sup(elf: &Elf) -> Option<(PathBuf, BuildId)> {
    let section = elf.section(".debug_sup").ok()?;
    // A version and a flag precede the name. The checksum's length follows it.
    let rest = section.get(3..)?;
    let name = CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
    Some((path_of(name), BuildId(rest.get(name.len() + 2..)?.into())))
}
