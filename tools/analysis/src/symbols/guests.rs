// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols that the user gives for guests. Nothing of the host's is ever used for one.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{ensure, Context, Result};
use object::{Object, ObjectKind};

use super::binary::Binary;
use super::bytes::{map_file, Bytes};
use super::elf::{self, Elf};
use super::guest_programs::{Digests, Placement, Witnesses};
use super::kallsyms;
use super::search::Finder;
use super::sources::GuestSymbols;
use super::table::Table;

/// The most that is read from a pipe.
const LARGEST_PIPED: u64 = 1 << 30;

/// Linux moves its image by multiples of this.
const SLIDE_UNIT: u64 = 64 << 10;
/// Against Spectre-BHB, a CPU may use one of up to four other tables, which lie this far apart.
const VECTORS_SIZE: u64 = 2 << 10;

enum Contents {
    Elf(Rc<Binary>),
    Text(Table),
}

pub(crate) struct GuestFile {
    pub vm: Option<String>,
    pub path: PathBuf,
    pub dso: String,
    contents: Contents,
    /// If it is a Linux kernel: where `VBAR_EL1` may point.
    vectors: Vec<u64>,
    /// Its functions, without those of any modules.
    image: Range<u64>,
    digests: OnceCell<Option<Digests>>,
}

impl GuestFile {
    fn load(given: &GuestSymbols, finder: &Rc<Finder>) -> Result<Self> {
        let bytes = read(&given.path)?;
        let (contents, without_modules) = match bytes.starts_with(elf::MAGIC) {
            true => {
                let elf = Elf::new(bytes, Some(&given.path))?;
                let binary = Binary::new(elf, &given.path, finder);
                (Contents::Elf(Rc::new(binary)), None)
            }
            false => {
                let text = String::from_utf8_lossy(&bytes);
                let image = kallsyms::image(&text);
                (Contents::Text(kallsyms::table(&text)), Some(image))
            }
        };
        let name = given.path.file_name().unwrap_or_default().to_string_lossy();
        let mut file = Self {
            vm: given.vm.clone(),
            path: given.path.clone(),
            dso: format!("[guest {name}]"),
            contents,
            vectors: Vec::new(),
            image: 0..0,
            digests: OnceCell::new(),
        };
        let all = file.symbols().all();
        let start_of = |name: &str| Some(all.iter().find(|s| &*s.name == name)?.start);
        let hardened = start_of("__bp_harden_el1_vectors").into_iter();
        let hardened =
            hardened.flat_map(|first| (0..4).map(move |n| first.wrapping_add(n * VECTORS_SIZE)));
        let usual = start_of("vectors").filter(|&address| address >> 63 != 0);
        let whole = all.first().zip(all.last()).map(|(a, b)| a.start..b.end);
        (file.vectors, file.image) = (
            usual.into_iter().chain(hardened).collect(),
            without_modules.or(whole).unwrap_or_default(),
        );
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

    /// The link-time address of `address` in a kernel that has its vectors at `vectors`.
    pub fn in_kernel(&self, address: u64, vectors: Option<u64>) -> Option<u64> {
        let Some(vectors) = vectors.filter(|_| !self.vectors.is_empty()) else {
            return Some(address);
        };
        let mut slides = self.vectors.iter().map(|own| vectors.wrapping_sub(*own));
        let slide = slides.find(|slide| slide % SLIDE_UNIT == 0)?;
        // Modules do not move with the image.
        Some(address.wrapping_sub(slide)).filter(|at| slide == 0 || self.image.contains(at))
    }

    /// Where a process has this program or library, if its code shows that.
    pub fn place(&self, witnesses: &Witnesses) -> Option<Placement> {
        let digests = self.digests.get_or_init(|| {
            let elf = &self.binary().filter(|_| self.vectors.is_empty())?.elf;
            let can_move = elf.file().ok()?.kind() == ObjectKind::Dynamic;
            // A damaged symbol may claim more code than the file has.
            let longest = self.image.start.saturating_add(elf.bytes.len() as u64);
            let code = self.image.start..self.image.end.min(longest);
            Some(Digests::new(code, can_move, |block| elf.code(block)))
        });
        digests.as_ref()?.place(witnesses)
    }

    /// Whether the two are one build of a program.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let id = |file: &Self| file.binary()?.elf.build_id.clone();
        self.path == other.path || (id(self).is_some() && id(self) == id(other))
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

    pub fn files(&self) -> &[GuestFile] {
        &self.0
    }
}
