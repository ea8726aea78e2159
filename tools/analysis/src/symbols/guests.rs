// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols that the user gives for guests. Nothing of the host's is ever used for one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{ensure, Context, Result};

use super::binary::Binary;
use super::bytes::{map_file, Bytes};
use super::elf::{self, Elf};
use super::kallsyms;
use super::search::Finder;
use super::sources::GuestSymbols;
use super::table::Table;

/// The most that is read from a pipe.
const LARGEST_PIPED: u64 = 1 << 30;

enum Contents {
    Elf(Rc<Binary>),
    Text(Table),
}

pub(crate) struct GuestFile {
    pub vm: Option<String>,
    pub path: PathBuf,
    pub dso: String,
    contents: Contents,
}

impl GuestFile {
    fn load(given: &GuestSymbols, finder: &Rc<Finder>) -> Result<Self> {
        let bytes = read(&given.path)?;
        let contents = match bytes.starts_with(elf::MAGIC) {
            true => {
                let elf = Elf::new(bytes, Some(&given.path))?;
                Contents::Elf(Rc::new(Binary::new(elf, &given.path, finder)))
            }
            false => Contents::Text(kallsyms::table(&String::from_utf8_lossy(&bytes))),
        };
        let name = given.path.file_name().unwrap_or_default().to_string_lossy();
        let file = Self {
            vm: given.vm.clone(),
            path: given.path.clone(),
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

/// The user names this file, so it may be a pipe, as from `<(ssh guest cat /proc/kallsyms)`.
fn read(path: &Path) -> Result<Bytes> {
    let file = File::open(path)?;
    // The files of /proc say that they are empty.
    if file
        .metadata()
        .is_ok_and(|found| found.is_file() && found.len() > 0)
    {
        return map_file(&file);
    }
    let (mut bytes, mut pipe) = (Vec::new(), file.take(LARGEST_PIPED));
    pipe.read_to_end(&mut bytes)?;
    ensure!(
        pipe.limit() > 0,
        "it is longer than {} GiB; give it as a file",
        LARGEST_PIPED >> 30
    );
    Ok(bytes.into())
}

pub(crate) struct Guests(Vec<GuestFile>);

impl Guests {
    pub fn load(given: &[GuestSymbols], finder: &Rc<Finder>) -> Result<Self> {
        let load = |one: &GuestSymbols| {
            GuestFile::load(one, finder)
                .with_context(|| format!("cannot use {}", one.path.display()))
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

    pub fn files(&self) -> &[GuestFile] {
        &self.0
    }
}
