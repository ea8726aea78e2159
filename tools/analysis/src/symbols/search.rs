// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the very file that a process had mapped, and the files that hold its debugging information.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use object::Object as _;
use pmi_processes::Object;
use pmi_recording::BuildId;
use rustc_hash::FxHashMap;

use super::bytes::{map_path, Bytes};
use super::elf::{self, Elf};
use super::problem::{Problem, Problems};
use super::servers::{Client, Kind};
use super::sources::Sources;

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// The most names that are listed under the debug folders.
const MOST_INDEXED: usize = 200_000;

/// What a process can map code from.
pub(super) enum Found {
    Elf(Elf),
    /// A zip file, whose libraries are stored without compression.
    Archive(Bytes),
}

pub(crate) struct Finder {
    sysroot: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    /// Every ELF file under `debug_dirs`, listed once a search by name has failed.
    index: OnceCell<FxHashMap<BuildId, Vec<PathBuf>>>,
    servers: Option<Client>,
    pub problems: Problems,
}

impl Finder {
    pub fn new(sources: &Sources) -> Self {
        Self {
            sysroot: sources.sysroot.clone(),
            debug_dirs: sources.debug_dirs.clone(),
            index: OnceCell::new(),
            servers: sources.servers.clone().map(Client::new),
            problems: Problems::default(),
        }
    }

    /// Opens `object`: from the recording if it was `saved` there, else from this machine. The
    /// message of a problem that is no damage begins with the file's name.
    pub(super) fn mapped_file(
        &self,
        object: &Object,
        saved: Option<&Bytes>,
    ) -> Result<Found, Problem> {
        let path = object.path.as_path();
        if let Some(bytes) = saved {
            return recognise(bytes, None).map_err(|error| {
                let path = path.display();
                Problem::damage(format!("the saved copy of {path} is corrupt: {error:#}"))
            });
        }
        open_if_same(&self.rooted(path), object, self.sysroot.is_some()).or_else(|problem| {
            // Away from its path, only a build-id can vouch for a file.
            let Some(id) = &object.build_id else {
                return Err(problem);
            };
            // A debug file has the build-id too, but not the code.
            let has_code = |elf: &Elf| elf.section(".text").is_ok_and(|text| !text.is_empty());
            let copy = self.by_build_id(id, path, has_code);
            let copy = copy.or_else(|| self.fetch(id, Kind::Executable));
            copy.map(Found::Elf).ok_or(problem)
        })
    }

    /// Looks where gdb does: by build-id, and then by the name in `.gnu_debuglink`.
    pub(super) fn debug_file(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let by_id =
            |wanted: fn(&Elf) -> bool| self.by_build_id(elf.build_id.as_ref()?, path, wanted);
        by_id(|debug| debug.has_dwarf)
            .or_else(|| self.by_debug_link(elf, path))
            .or_else(|| (!elf.has_symtab).then(|| by_id(|debug| debug.has_symtab))?)
    }

    fn by_debug_link(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let (name, checksum) = elf.file().ok()?.gnu_debuglink().ok()??;
        let name = Path::new(OsStr::from_bytes(name)).file_name()?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        let system = Path::new(SYSTEM_DEBUG_DIR).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), system];
        let folders = folders.iter().map(|folder| self.rooted(folder));
        folders.chain(self.debug_dirs.clone()).find_map(|folder| {
            let debug = Elf::open(&folder.join(name)).ok()?;
            let belongs = match &elf.build_id {
                Some(_) => debug.build_id == elf.build_id,
                None => crc32fast::hash(&debug.bytes) == checksum,
            };
            (belongs && (debug.has_dwarf || debug.has_symtab)).then_some(debug)
        })
    }

    /// A file of this machine that has the build-id, and is `wanted`. It may be named as `path` is.
    pub(super) fn by_build_id(
        &self,
        id: &BuildId,
        path: &Path,
        wanted: impl Fn(&Elf) -> bool,
    ) -> Option<Elf> {
        let open = |path: &PathBuf| {
            let elf = Elf::open(path).ok()?;
            (elf.build_id.as_ref() == Some(id) && wanted(&elf)).then_some(elf)
        };
        let hex = id.to_string();
        let (first, rest) = hex.split_at(hex.len().min(2));
        let system = self.rooted(Path::new(SYSTEM_DEBUG_DIR));
        let mut places: Vec<PathBuf> = self.in_debug_dirs(path).collect();
        for folder in self.debug_dirs.iter().chain([&system]) {
            places.extend(
                [".debug", ""].map(|end| folder.join(format!(".build-id/{first}/{rest}{end}"))),
            );
        }
        let indexed = || self.index.get_or_init(|| self.list()).get(id);
        (places.iter().find_map(open)).or_else(|| indexed()?.iter().find_map(open))
    }

    fn list(&self) -> FxHashMap<BuildId, Vec<PathBuf>> {
        let mut index: FxHashMap<BuildId, Vec<PathBuf>> = FxHashMap::default();
        let (mut folders, mut seen) = (self.debug_dirs.clone(), 0);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MOST_INDEXED {
                    self.problems.add(Problem::warning(format!(
                        "--debug-dir was searched only as far as {MOST_INDEXED} files; give a smaller folder"
                    )));
                    return index;
                }
                // Links to folders are not followed, since they can form a loop.
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                } else if let Some(id) = Elf::open(&entry.path()).ok().and_then(|elf| elf.build_id)
                {
                    index.entry(id).or_default().push(entry.path());
                }
            }
        }
        index
    }

    pub(super) fn fetch(&self, id: &BuildId, kind: Kind) -> Option<Elf> {
        self.servers.as_ref()?.fetch(id, kind, &self.problems)
    }

    /// Where a file that debugging information names as `path` may be. `near` is a file beside it.
    pub(super) fn places_of(&self, path: &Path, near: &[PathBuf]) -> Vec<PathBuf> {
        let name = path.file_name().unwrap_or_default();
        let mut places = vec![self.rooted(path), path.into()];
        for folder in near.iter().filter_map(|file| file.parent()) {
            places.extend([folder.join(path), folder.join(name)]);
        }
        places.extend(self.in_debug_dirs(path));
        places
    }

    fn in_debug_dirs<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        let name = path.file_name().unwrap_or_default();
        self.debug_dirs.iter().map(move |folder| folder.join(name))
    }

    /// `path` of the recorded machine, on this one.
    pub(super) fn rooted(&self, path: &Path) -> PathBuf {
        let Some(root) = &self.sysroot else {
            return path.into();
        };
        let inside = path
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        root.join(inside.collect::<PathBuf>())
    }
}

fn recognise(bytes: &Bytes, path: Option<&Path>) -> anyhow::Result<Found> {
    match bytes.starts_with(ZIP_MAGIC) {
        true => Ok(Found::Archive(bytes.clone())),
        false => Elf::new(bytes.clone(), path).map(Found::Elf),
    }
}

/// A copy has a new time of modification, so for one `is_copy` only its size can be compared.
fn open_if_same(path: &Path, object: &Object, is_copy: bool) -> Result<Found, Problem> {
    const REMEDY: &str = "give the recorded file with --sysroot or --debug-dir";
    let shown = path.display();
    let unnamed = |why: String| Problem::warning(format!("{shown}: {why}; {REMEDY}"));
    if object.foreign && object.build_id.is_none() {
        return Err(Problem::warning(format!(
            "{shown}: it was deleted or in a container, and the recorder could not save it"
        )));
    }
    let file = fs::metadata(path).map_err(|error| unnamed(error.to_string()))?;
    if let (None, Some(stamp)) = (&object.build_id, object.stamp) {
        if stamp.size != file.size() || (!is_copy && stamp.modified != file.mtime()) {
            return Err(unnamed("it has changed since the recording".into()));
        }
    }
    let bytes = map_path(path).map_err(|error| unnamed(format!("{error:#}")))?;
    let found =
        recognise(&bytes, Some(path)).map_err(|error| match bytes.starts_with(elf::MAGIC) {
            true => Problem::damage(format!(
                "{shown} is truncated or corrupt ({error:#}); {REMEDY}"
            )),
            false => unnamed(format!("{error:#}")),
        })?;
    let build_id = match &found {
        Found::Elf(elf) => elf.build_id.as_ref(),
        Found::Archive(_) => None,
    };
    match &object.build_id {
        Some(recorded) if Some(recorded) != build_id => {
            let now = build_id.map_or("none".into(), |id| id.to_string());
            Err(unnamed(format!(
                "build-id mismatch, {now} now and {recorded} when recorded"
            )))
        }
        _ => Ok(found),
    }
}

/// The library in `archive` that holds the byte at `offset`, and where it starts.
pub(super) fn member(archive: &Bytes, offset: u64) -> Option<(Elf, u64)> {
    // To be mapped in place, it must start on a page boundary.
    const PAGE: usize = 4096;
    let starts = (0..=usize::try_from(offset).ok()?.min(archive.len()) / PAGE).map(|n| n * PAGE);
    let start = starts
        .rev()
        .find(|&start| archive[start..].starts_with(elf::MAGIC))?;
    Some((Elf::new(archive.slice(start..), None).ok()?, start as u64))
}
