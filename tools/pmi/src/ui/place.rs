// SPDX-License-Identifier: MIT OR Apache-2.0

//! Follows a path to the folder and name that it stands for, but not through a stranger's link.
//!
//! Root often records in folders that others can write to. Each step goes from one open folder to
//! the next, so nothing can be swapped in between a check and its use.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags, Stat, PROC_SUPER_MAGIC};
use rustix::io::Errno;
use rustix::process::geteuid;

/// As the kernel's limit.
const MAX_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A name in an open folder.
pub struct Place {
    pub folder: OwnedFd,
    pub name: OsString,
    /// What is there now. It is a link only in /proc, where that stands for an open file.
    pub occupant: Option<(OwnedFd, Stat)>,
}

/// The id in sudo's `variable`, if we run under sudo.
pub fn sudo_id(variable: &str) -> Option<u32> {
    std::env::var(variable)
        .ok()?
        .parse()
        .ok()
        .filter(|_| geteuid().is_root())
}

/// Fails unless `status` is of something that we, sudo's user or the system own.
pub fn require_trusted(status: &Stat, what: &str) -> io::Result<()> {
    // In a user namespace, the system's owner is not 0.
    let system = fs::stat("/")?.st_uid;
    let trusted = [
        Some(0),
        Some(system),
        Some(geteuid().as_raw()),
        sudo_id("SUDO_UID"),
    ];
    match trusted.contains(&Some(status.st_uid)) {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "{what} belongs to another user ({}); remove it, or choose another name",
            status.st_uid
        ))),
    }
}

/// The steps of `path`, last first.
fn steps(path: &Path) -> impl Iterator<Item = OsString> + '_ {
    path.iter().rev().map(OsStr::to_owned)
}

impl Place {
    pub fn of(path: &Path) -> io::Result<Self> {
        if path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Errno::ISDIR.into());
        }
        let mut folder =
            fs::open(".", HANDLE, Mode::empty()).or_else(|error| match path.is_absolute() {
                true => fs::open("/", HANDLE, Mode::empty()),
                false => Err(error),
            })?;
        let (mut rest, mut links): (Vec<_>, _) = (steps(path).collect(), 0);
        while let Some(name) = rest.pop() {
            let entry = match fs::openat(&folder, &name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::NOENT) if rest.is_empty() => {
                    return Ok(Self {
                        folder,
                        name,
                        occupant: None,
                    })
                }
                entry => entry?,
            };
            let status = fs::fstat(&entry)?;
            let is_link = FileType::from_raw_mode(status.st_mode) == FileType::Symlink;
            if is_link && fs::fstatfs(&entry)?.f_type != PROC_SUPER_MAGIC {
                require_trusted(&status, &format!("the link {}", Path::new(&name).display()))?;
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = fs::readlinkat(&entry, "", Vec::new())?;
                rest.extend(steps(Path::new(OsStr::from_bytes(target.as_bytes()))));
            } else if rest.is_empty() {
                return Ok(Self {
                    folder,
                    name,
                    occupant: Some((entry, status)),
                });
            } else if is_link {
                folder = fs::openat(&folder, &name, HANDLE, Mode::empty())?;
            } else {
                folder = entry;
            }
        }
        Err(Errno::NOENT.into())
    }
}
