// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols that the user gives for guests. Nothing of the host's is ever used for one.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use anyhow::{bail, ensure, Context, Result};

use crate::report::Vm;
use crate::symbols::elf::{read_regular, Binary, Source};
use crate::symbols::{kallsyms, Table};

/// A file that names a guest's addresses: an ELF file as it was linked, or text like kallsyms.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestSymbols {
    /// The VM's name or its VMM's pid. Without one, every VM.
    pub vm: Option<String>,
    /// The file.
    pub path: PathBuf,
}

impl FromStr for GuestSymbols {
    type Err = Infallible;

    /// Reads `[VM=]FILE`. A file that exists may have `=` in its name.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = text.split_once('=').filter(|_| !Path::new(text).exists());
        Ok(Self {
            vm: named.map(|(vm, _)| vm.into()),
            path: named.map_or(text, |(_, path)| path).into(),
        })
    }
}

enum Contents {
    Elf(Rc<Binary>),
    Text(Table),
}

pub(super) struct GuestFile {
    vm: Option<String>,
    pub dso: String,
    contents: Contents,
}

impl GuestFile {
    fn load(given: &GuestSymbols) -> Result<Self> {
        let bytes = read_regular(&given.path)?;
        let contents = match bytes.starts_with(b"\x7fELF") {
            true => Contents::Elf(Rc::new(Binary::open(Source::File(given.path.clone()))?)),
            false => Contents::Text(kallsyms::table(&String::from_utf8_lossy(&bytes))),
        };
        let name = given.path.file_name().unwrap_or_default().to_string_lossy();
        let file = Self {
            vm: given.vm.clone(),
            dso: format!("[guest {name}]"),
            contents,
        };
        ensure!(
            !file.symbols().all().is_empty(),
            "it names no function; give an unstripped vmlinux or program, or the guest's \
             /proc/kallsyms as root reads it with kernel.kptr_restrict below 2"
        );
        Ok(file)
    }

    pub fn symbols(&self) -> &Table {
        match &self.contents {
            Contents::Elf(binary) => &binary.symbols,
            Contents::Text(table) => table,
        }
    }

    pub fn binary(&self) -> Option<&Rc<Binary>> {
        match &self.contents {
            Contents::Elf(binary) => Some(binary),
            Contents::Text(_) => None,
        }
    }
}

pub(super) struct Guests(Vec<GuestFile>);

impl Guests {
    pub fn load(given: &[GuestSymbols]) -> Result<Self> {
        let load = |one: &GuestSymbols| {
            GuestFile::load(one).with_context(|| format!("cannot use {}", one.path.display()))
        };
        let mut files = given.iter().map(load).collect::<Result<Vec<_>>>()?;
        // What was given for one VM outranks what was given for all.
        files.sort_by_key(|file| file.vm.is_none());
        Ok(Self(files))
    }

    pub fn find(&self, vm: &Vm, address: u64) -> Option<&GuestFile> {
        let mut own = self
            .0
            .iter()
            .filter(|f| f.vm.as_ref().is_none_or(|name| vm.is_called(name)));
        own.find(|file| file.symbols().find(address).is_some())
    }

    pub fn check(&self, vms: Vec<&Vm>) -> Result<()> {
        for name in self.0.iter().filter_map(|file| file.vm.as_ref()) {
            if !vms.iter().any(|vm| vm.is_called(name)) {
                let names: Vec<&str> = vms.iter().map(|vm| &*vm.name).collect();
                let known = if names.is_empty() {
                    "none".into()
                } else {
                    names.join(", ")
                };
                bail!("--guest-symbols is for the VM \"{name}\", but the recording's VMs are: {known}");
            }
        }
        Ok(())
    }
}
