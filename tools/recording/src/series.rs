// SPDX-License-Identifier: MIT OR Apache-2.0

//! The files of a rotation: FILE.000001, FILE.000002 and so on.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The path of one file of the series that is called `path`.
pub fn part_path(path: &Path, part: u32) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{part:06}"));
    name.into()
}

/// The numbers of the files that the series called `path` has, from the lowest.
pub fn parts(path: &Path) -> Vec<u32> {
    let folder = path.parent().map(|folder| Path::new(".").join(folder));
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let digits = name.as_bytes().rsplit(|&byte| byte == b'.').next()?;
        let part = std::str::from_utf8(digits).ok()?.parse().ok()?;
        (part_path(path, part).file_name()? == name).then_some(part)
    };
    let entries = folder.into_iter().flat_map(fs::read_dir).flatten();
    let mut parts: Vec<u32> = entries.flatten().filter_map(number).collect();
    parts.sort_unstable();
    parts
}
