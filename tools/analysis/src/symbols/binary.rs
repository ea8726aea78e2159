// SPDX-License-Identifier: MIT OR Apache-2.0

//! A program or library, with all that names its code.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use pmi_recording::Function;

use super::bytes::map_file;
use super::cfi::UnwindTables;
use super::dwarf::Dwarf;
use super::elf::Elf;
use super::problem::Problem;
use super::search::Finder;
use super::servers::Kind;
use super::sources::Sources;
use super::table::Table;
use super::{go, plt, symtab};

pub(crate) struct Binary {
    pub elf: Elf,
    pub symbols: Table,
    pub unwind: UnwindTables,
    /// Whether only its exported functions have names.
    pub is_stripped: bool,
    /// Its path in the recording.
    path: PathBuf,
    debug: Option<Elf>,
    finder: Rc<Finder>,
    dwarf: OnceCell<Option<Result<Dwarf>>>,
}

impl Binary {
    pub fn new(elf: Elf, path: &Path, finder: &Rc<Finder>) -> Self {
        let mut debug = (!elf.has_dwarf)
            .then(|| finder.debug_file(&elf, path))
            .flatten();
        let mut symbols = symtab::functions(&elf);
        let mut is_stripped = !elf.has_symtab && debug.is_none();
        if is_stripped {
            let mini = symtab::mini_debug_info(&elf).unwrap_or_else(|error| {
                let message = format!("cannot read the symbols of {}: {error:#}", path.display());
                finder.problems.add(Problem::warning(message));
                None
            });
            let built_in = mini
                .as_ref()
                .map(symtab::functions)
                .or_else(|| go::functions(&elf));
            debug = built_in.is_none().then(|| fetch(&elf, finder)).flatten();
            is_stripped = built_in.is_none() && debug.is_none();
            symbols.extend(built_in.into_iter().flatten());
        }
        symbols.extend(debug.iter().flat_map(symtab::functions));

        let unwind = UnwindTables::new(&elf, debug.as_ref());
        for label in symbols.iter_mut().filter(|symbol| !symbol.sized) {
            label.end = label.end.min(unwind.bound(label.start).unwrap_or(u64::MAX));
        }
        let functions = Table::new(symbols);
        let stubs = plt::stubs(&elf, &functions);
        Self {
            symbols: functions.with(stubs),
            elf,
            unwind,
            is_stripped,
            path: path.into(),
            debug,
            finder: finder.clone(),
            dwarf: OnceCell::new(),
        }
    }

    /// The function that holds `address`, whether or not it has a name.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        let named = self.symbols.find(address);
        (named.map(|symbol| symbol.start..symbol.end)).or_else(|| self.unwind.function(address))
    }

    /// Found and parsed on first use, because most reports need no lines.
    pub fn dwarf(&self) -> Option<&Result<Dwarf>> {
        let load = || {
            let local = self
                .debug
                .iter()
                .chain([&self.elf])
                .find(|elf| elf.has_dwarf);
            let elf = local.cloned().or_else(|| fetch(&self.elf, &self.finder))?;
            Some(Dwarf::load(&elf, &self.path, self.finder.clone()))
        };
        self.dwarf.get_or_init(load).as_ref()
    }
}

fn fetch(elf: &Elf, finder: &Finder) -> Option<Elf> {
    finder.fetch(elf.build_id.as_ref()?, Kind::DebugInfo)
}

/// The named functions of the ELF `file`, which a process knows as `path`. It uses this machine's
/// debug files, and asks no server.
pub fn functions_of(file: &File, path: &Path) -> Vec<Function> {
    let Ok(elf) = map_file(file).and_then(|bytes| Elf::new(bytes, Some(path))) else {
        return Vec::new();
    };
    let binary = Binary::new(elf, path, &Rc::new(Finder::new(&Sources::default())));
    let functions = binary.symbols.all().iter().filter_map(|symbol| {
        let offsets = binary.elf.offsets_of(&(symbol.start..symbol.end))?;
        Some(Function {
            offset: offsets.start,
            size: offsets.end - offsets.start,
            name: symbol.name.to_string(),
            origin: binary
                .symbols
                .origin(symbol)
                .map(|origin| origin.to_string()),
        })
    });
    functions.collect()
}
