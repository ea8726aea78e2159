// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the very file that a process had mapped, and its debugging information.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use pmi_processes::Object;

use super::bytes::Bytes;
use super::elf::Binary;
use super::problem::Problem;
use super::sources::Sources;

/// Opens `object`: from the recording if it was `saved` there, else from this machine.
pub(crate) fn find(
    object: &Object,
    saved: Option<&Bytes>,
    sources: &Sources,
) -> Result<Binary, Problem> {
    let path = object.path.as_path();
    let mut binary = match saved {
        Some(bytes) => Binary::open(bytes.clone()).map_err(|error| {
            Problem::damage(format!(
                "the saved copy of {} is corrupt: {error:#}",
                path.display()
            ))
        })?,
        None => find_on_disk(object, sources)?,
    };
    if !binary.has_dwarf {
        if let Some(debug) = debug_file(&binary, path, sources) {
            binary.adopt(debug);
        }
    }
    Ok(binary)
}

fn find_on_disk(object: &Object, sources: &Sources) -> Result<Binary, Problem> {
    let at_its_path = open_if_same(
        &rooted(sources, object.path.as_path()),
        object,
        sources.sysroot.is_some(),
    );
    at_its_path.or_else(|problem| {
        // Away from its path, only a build-id can vouch for a file.
        let Some(build_id) = &object.build_id else {
            return Err(problem);
        };
        let name = object.path.as_path().file_name().unwrap_or_default();
        let by_name = sources.debug_dirs.iter().map(|dir| dir.join(name));
        let by_id = by_build_id(&build_id.to_string(), "", sources);
        let mut others = by_name.chain(by_id);
        others
            .find_map(|path| open_if_same(&path, object, true).ok())
            .ok_or(problem)
    })
}

/// A copy has a new time of modification, so for one `is_copy` only its size can be compared.
fn open_if_same(path: &Path, object: &Object, is_copy: bool) -> Result<Binary, Problem> {
    const REMEDY: &str = "give the recorded file with --sysroot or --debug-dir";
    let shown = path.display();
    let unnamed = |why: String| Problem::warning(format!("no names for {shown}: {why}; {REMEDY}"));
    if object.foreign && object.build_id.is_none() {
        return Err(Problem::warning(format!(
            "no names for {shown}: it was deleted or in a container, and the recorder could not save it"
        )));
    }
    let file = fs::metadata(path).map_err(|error| unnamed(error.to_string()))?;
    if let (None, Some(stamp)) = (&object.build_id, object.stamp) {
        if stamp.size != file.size() || (!is_copy && stamp.modified != file.mtime()) {
            return Err(unnamed("it has changed since the recording".into()));
        }
    }
    let bytes = Bytes::map(path).map_err(|error| unnamed(format!("{error:#}")))?;
    let binary =
        Binary::open(bytes.clone()).map_err(|error| match bytes.starts_with(b"\x7fELF") {
            true => Problem::damage(format!(
                "{shown} is truncated or corrupt ({error:#}); {REMEDY}"
            )),
            false => unnamed(format!("{error:#}")),
        })?;
    match &object.build_id {
        Some(recorded) if Some(recorded) != binary.build_id.as_ref() => {
            let found = binary.build_id.map_or("none".into(), |id| id.to_string());
            Err(unnamed(format!(
                "build-id mismatch, {found} now and {recorded} when recorded"
            )))
        }
        _ => Ok(binary),
    }
}

/// Looks where gdb does: by build-id, and then by the name in `.gnu_debuglink`.
fn debug_file(binary: &Binary, path: &Path, sources: &Sources) -> Option<Binary> {
    let mut places = Vec::new();
    if let Some(build_id) = &binary.build_id {
        places.extend(by_build_id(&build_id.to_string(), ".debug", sources));
        // An unstripped build serves as well.
        let name = path.file_name().unwrap_or_default();
        places.extend(sources.debug_dirs.iter().map(|dir| dir.join(name)));
    }
    if let Some((name, _)) = &binary.debug_link {
        let name = Path::new(OsStr::from_bytes(name)).file_name()?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        let system = Path::new("/usr/lib/debug").join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), system];
        places.extend(folders.map(|folder| rooted(sources, &folder.join(name))));
        places.extend(sources.debug_dirs.iter().map(|dir| dir.join(name)));
    }
    places.into_iter().find_map(|place| {
        let bytes = Bytes::map(&place).ok()?;
        let debug = Binary::open(bytes.clone()).ok()?;
        let belongs = match (&binary.build_id, &binary.debug_link) {
            (Some(_), _) => debug.build_id == binary.build_id,
            (_, Some((_, checksum))) => crc32fast::hash(&bytes) == *checksum,
            _ => false,
        };
        let adds = debug.has_dwarf || debug.symbols.all().len() > binary.symbols.all().len();
        (belongs && adds).then_some(debug)
    })
}

fn by_build_id(hex: &str, suffix: &str, sources: &Sources) -> Vec<PathBuf> {
    let (first, rest) = hex.split_at(hex.len().min(2));
    let tail = format!(".build-id/{first}/{rest}{suffix}");
    let system = rooted(sources, &Path::new("/usr/lib/debug").join(&tail));
    sources
        .debug_dirs
        .iter()
        .map(|dir| dir.join(&tail))
        .chain([system])
        .collect()
}

/// `path` of the recorded machine, on this one.
fn rooted(sources: &Sources, path: &Path) -> PathBuf {
    let Some(root) = &sources.sysroot else {
        return path.into();
    };
    let inside = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    root.join(inside.collect::<PathBuf>())
}
