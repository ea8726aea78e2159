// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols that the user gives for guests. Nothing of the host's is ever used for one.

use std::rc::Rc;

use anyhow::{ensure, Context, Result};

use super::bytes::Bytes;
use super::elf::Binary;
use super::kallsyms;
use super::sources::GuestSymbols;
use super::table::Table;

enum Contents {
    Elf(Rc<Binary>),
    Text(Table),
}

pub(crate) struct GuestFile {
    vm: Option<String>,
    pub dso: String,
    contents: Contents,
}

impl GuestFile {
    fn load(given: &GuestSymbols) -> Result<Self> {
        let bytes = Bytes::map(&given.path)?;
        let contents = match bytes.starts_with(b"\x7fELF") {
            true => Contents::Elf(Rc::new(Binary::open(bytes)?)),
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

pub(crate) struct Guests(Vec<GuestFile>);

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

    /// The file that names `address` in the VM that answers to `is_called`.
    pub fn find(&self, is_called: impl Fn(&str) -> bool, address: u64) -> Option<&GuestFile> {
        let mut own = (self.0.iter()).filter(|file| file.vm.as_deref().is_none_or(&is_called));
        own.find(|file| file.symbols().find(address).is_some())
    }

    /// The VMs that files were given for.
    pub fn vms(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|file| file.vm.as_deref())
    }
}
