// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives addresses their functions and lines.

mod guests;
mod kernel;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{ensure, Result};
use rustc_hash::FxHashMap;

pub use self::guests::GuestSymbols;
use self::guests::Guests;
pub(crate) use self::kernel::{Kernel, KernelId};
use crate::machine::{MappingId, ObjectId};
use crate::profile::{Entry, Location, Place, Profile};
use crate::symbols::elf::Binary;
use crate::symbols::{demangle, search, Symbol};

pub(crate) const UNKNOWN: &str = "[unknown]";

/// Where to look for names, beyond the recording and the paths in it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stands for the recorded machine's `/`.
    pub sysroot: Option<PathBuf>,
    /// Folders of programs and debug files.
    pub debug_dirs: Vec<PathBuf>,
    /// The host's kernel.
    pub vmlinux: Option<PathBuf>,
    /// What the guests ran.
    pub guests: Vec<GuestSymbols>,
}

/// Why a result is not all that it could be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Problem {
    /// The cause, and what to do.
    pub message: String,
    /// Whether a file is truncated or corrupt, and not just absent.
    pub is_damage: bool,
}

impl Problem {
    pub(crate) fn warning(message: String) -> Self {
        Self {
            message,
            is_damage: false,
        }
    }

    pub(crate) fn damage(message: String) -> Self {
        Self {
            message,
            is_damage: true,
        }
    }
}

/// How much to find out about an address. Anything past its function needs DWARF, which is slow.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Detail {
    Functions,
    /// One frame still, with the innermost line.
    Lines,
    /// A frame for each inlined function too.
    Inlined,
}

/// One function on a stack.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub function: Rc<str>,
    pub dso: Rc<str>,
    /// Where the real function starts, if one was found. Like `address`, as its file was linked.
    pub start: Option<u64>,
    pub address: Option<u64>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    pub is_kernel: bool,
    pub is_guest: bool,
    pub is_inlined: bool,
}

impl Frame {
    fn unnamed(dso: &str, address: Option<u64>) -> Self {
        Self {
            function: UNKNOWN.into(),
            dso: dso.into(),
            start: None,
            address,
            file: None,
            line: None,
            is_kernel: false,
            is_guest: false,
            is_inlined: false,
        }
    }

    fn name(&mut self, symbol: Option<&Symbol>) {
        if let Some(symbol) = symbol {
            self.function = demangle(&symbol.name).into();
            self.start = Some(symbol.start);
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.start.is_none() && &*self.function == UNKNOWN
    }

    pub fn is_in_function_of(&self, other: &Self) -> bool {
        self.start.is_some()
            && (self.start, &self.dso, &self.function) == (other.start, &other.dso, &other.function)
    }
}

type FrameCache = FxHashMap<(Location, Detail), Rc<[Frame]>>;

/// Symbol tables, each read when it is first needed.
pub(crate) struct Names {
    sources: Sources,
    pub kernel: Kernel,
    guests: Guests,
    /// The recording's copies of files.
    saved: FxHashMap<u32, Rc<[u8]>>,
    binaries: RefCell<FxHashMap<ObjectId, Option<Rc<Binary>>>>,
    frames: RefCell<FrameCache>,
    problems: RefCell<Vec<Problem>>,
}

impl Names {
    pub fn new(sources: Sources) -> Result<Self> {
        for folder in sources.sysroot.iter().chain(&sources.debug_dirs) {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        Ok(Self {
            kernel: Kernel::new(sources.vmlinux.as_deref())?,
            guests: Guests::load(&sources.guests)?,
            sources,
            saved: FxHashMap::default(),
            binaries: RefCell::default(),
            frames: RefCell::default(),
            problems: RefCell::default(),
        })
    }

    /// In a live session a copy can come late, so what was not found gets another chance.
    pub fn save(&mut self, id: u32, bytes: Rc<[u8]>) {
        self.saved.insert(id, bytes);
        self.binaries.get_mut().retain(|_, binary| binary.is_some());
    }

    pub fn forget_frames(&mut self) {
        self.frames.get_mut().clear();
    }

    pub fn complain(&self, problem: Problem) {
        let mut problems = self.problems.borrow_mut();
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
}

impl Profile {
    /// What was wrong with the recording, and with the files that have been needed so far.
    pub fn problems(&self) -> Vec<Problem> {
        self.names.problems.borrow().clone()
    }

    /// Fails if guest symbols were given for a VM that is not there.
    pub(crate) fn check_guest_symbols(&self) -> Result<()> {
        self.names.guests.check(self.vms())
    }

    /// Innermost first, and never empty.
    pub(crate) fn frames(&self, location: Location, detail: Detail) -> Rc<[Frame]> {
        let mut cache = self.names.frames.borrow_mut();
        let frames = cache.entry((location, detail)).or_insert_with(|| {
            let frame = self.function_at(location);
            match detail {
                Detail::Functions => Rc::new([frame]),
                Detail::Lines | Detail::Inlined => self.add_lines(location, frame, detail).into(),
            }
        });
        frames.clone()
    }

    /// All of an entry's frames, innermost first.
    pub(crate) fn stack_frames<'a>(
        &'a self,
        entry: &'a Entry,
        detail: Detail,
    ) -> impl Iterator<Item = Frame> + 'a {
        entry.stack.iter().flat_map(move |&location| {
            let frames = self.frames(location, detail);
            (0..frames.len()).map(move |index| frames[index].clone())
        })
    }

    /// The ELF file that holds `location`, and the address that it has there.
    pub(crate) fn binary_at(&self, location: Location) -> Option<(Rc<Binary>, u64)> {
        match location.place {
            Place::Mapped(id) => {
                let binary = self.binary_of(id)?;
                let address = binary.address_of(self.offset_in_file(id, location.address))?;
                Some((binary, address))
            }
            Place::Kernel(table) => self.names.kernel.in_vmlinux(table?, location.address),
            Place::Guest(process) => {
                let file = self
                    .names
                    .guests
                    .find(self.vm(process)?, location.address)?;
                Some((file.binary()?.clone(), location.address))
            }
            Place::Unmapped | Place::WorldSwitch | Place::UnsampledGuest => None,
        }
    }

    fn offset_in_file(&self, id: MappingId, address: u64) -> u64 {
        let (mapping, _) = self.machine.mapping(id);
        (address - mapping.start).wrapping_add(mapping.offset)
    }

    fn binary_of(&self, id: MappingId) -> Option<Rc<Binary>> {
        let (mapping, object) = self.machine.mapping(id);
        let mut binaries = self.names.binaries.borrow_mut();
        let binary = binaries.entry(mapping.object).or_insert_with(|| {
            let saved = object.saved.and_then(|id| self.names.saved.get(&id));
            if saved.is_none() && !object.is_file() {
                return None;
            }
            let found = search::find(object, saved, &self.names.sources);
            found
                .map(Rc::new)
                .map_err(|problem| self.names.complain(problem))
                .ok()
        });
        binary.clone()
    }

    fn function_at(&self, location: Location) -> Frame {
        let Location { place, address } = location;
        let mut frame = match place {
            Place::Mapped(id) => {
                let path = self.machine.mapping(id).1.path.to_string_lossy();
                Frame::unnamed(if path == "//anon" { "[anon]" } else { &path }, None)
            }
            Place::Unmapped => Frame::unnamed(UNKNOWN, Some(address)),
            Place::Kernel(table) => {
                let (dso, symbol) = self.names.kernel.find(table, address);
                let mut frame = Frame::unnamed(&dso, Some(address));
                frame.name(symbol);
                if self.names.kernel.is_hidden() && self.about.has_sideband {
                    self.names.complain(Problem::warning(kernel::HIDDEN.into()));
                }
                frame
            }
            Place::Guest(process) => {
                let file = self
                    .vm(process)
                    .and_then(|vm| self.names.guests.find(vm, address));
                let mut frame = Frame::unnamed(file.map_or("[guest]", |f| &f.dso), Some(address));
                frame.function = "[guest]".into();
                frame.name(file.and_then(|file| file.symbols().find(address)));
                frame
            }
            Place::WorldSwitch => Frame {
                function: "[entering and leaving guests]".into(),
                ..Frame::unnamed(kernel::IMAGE, None)
            },
            Place::UnsampledGuest => Frame {
                function: "[guest]".into(),
                ..Frame::unnamed("[guest]", None)
            },
        };
        if let Some((binary, address)) = self.binary_at(location) {
            frame.address = Some(address);
            frame.name(binary.symbols.find(address));
        }
        frame.is_kernel = matches!(place, Place::Kernel(_) | Place::WorldSwitch);
        frame.is_guest = matches!(place, Place::Guest(_) | Place::UnsampledGuest);
        frame
    }

    fn add_lines(&self, location: Location, real: Frame, detail: Detail) -> Vec<Frame> {
        let found = self.binary_at(location).and_then(|(binary, address)| {
            let frames = match binary.dwarf()? {
                Ok(dwarf) => dwarf.frames(address).map_err(|error| format!("{error:#}")),
                Err(error) => Err(format!("{error:#}")),
            };
            let complain = |why| {
                let message = format!("cannot read the lines of {}: {why}", real.dso);
                self.names.complain(Problem::warning(message));
            };
            frames.map_err(complain).ok()
        });
        let mut found = found.unwrap_or_default();
        if found.is_empty() {
            return vec![real];
        }
        if detail == Detail::Lines {
            found.truncate(1);
        }
        let outermost = found.len() - 1;
        let frames = found.into_iter().enumerate().map(|(depth, source)| Frame {
            function: match source.name.filter(|_| depth < outermost) {
                Some(name) => demangle(&name).into(),
                None => real.function.clone(),
            },
            file: source.file.map(Rc::from),
            line: source.line,
            is_inlined: depth < outermost,
            ..real.clone()
        });
        frames.collect()
    }
}
