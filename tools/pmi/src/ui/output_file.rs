// SPDX-License-Identifier: MIT OR Apache-2.0

//! Creates the file of `-o FILE`: an earlier one becomes FILE.old, and sudo's user owns the new.
//!
//! The new file begins as .FILE.new, and is locked for as long as it is open. So a second writer
//! is refused at any moment, and a run that fails to start has touched nothing.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, CWD};
use rustix::io::Errno;

use super::outlet::{unless_stuck, Outlet};
use super::place::{require_trusted, sudo_id, Place};

/// The mode of a file with kernel addresses or others' command lines in it.
pub const PRIVATE: u32 = 0o600;
/// The mode of any other file, before the umask.
pub const ORDINARY: u32 = 0o666;

/// The name that a new file has yet to take. Dropping it removes the file, so a run that fails to
/// start leaves FILE and FILE.old as they were.
#[must_use]
#[derive(Default)]
pub struct Pending(Option<(Place, PathBuf)>);

/// Opens a file that [`Pending::commit`] will put at `path`, which the user typed. `-` is standard
/// output, and a device or a pipe is written as it is.
pub fn create(path: &Path, mode: u32) -> Result<(Outlet<File>, Pending)> {
    if path == Path::new("-") || path == Path::new("/dev/stdout") {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?;
        return Ok((Outlet(stdout.into()), Pending::default()));
    }
    open(path, mode, true).with_context(|| cannot_write(path))
}

/// As [`create`], for a name that we chose. It must not lead to a device or a pipe.
pub fn create_regular(path: &Path, mode: u32) -> Result<(Outlet<File>, Pending)> {
    open(path, mode, false).with_context(|| cannot_write(path))
}

/// Fails if another pmi is writing `path`.
pub fn require_unused(path: &Path) -> Result<()> {
    lock_existing(CWD, path.as_os_str())
        .map(drop)
        .with_context(|| cannot_write(path))
}

/// Moves a regular file at `path` to FILE.old.
pub fn set_aside(path: &Path) -> Result<()> {
    match path.is_file() {
        true => keep_as_old(CWD, path.as_os_str(), path),
        false => Ok(()),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn in_use() -> io::Error {
    io::Error::other("another pmi is writing it; stop that, or choose another name with -o")
}

fn affixed(prefix: &str, name: &OsStr, suffix: &str) -> OsString {
    [prefix.as_ref(), name, suffix.as_ref()]
        .into_iter()
        .collect()
}

fn draft_name(place: &Place) -> OsString {
    affixed(".", &place.name, ".new")
}

fn open(path: &Path, mode: u32, may_be_special: bool) -> io::Result<(Outlet<File>, Pending)> {
    let place = Place::of(path)?;
    if let Some((handle, status)) = &place.occupant {
        let kind = FileType::from_raw_mode(status.st_mode);
        match kind {
            FileType::RegularFile => {}
            FileType::Directory => return Err(Errno::ISDIR.into()),
            _ if !may_be_special => {
                return Err(io::Error::other(
                    "it is no regular file; remove it, or choose a name with -o",
                ))
            }
            FileType::Symlink => return append(&place.folder, &place.name),
            _ => {
                // Only root can make a device.
                if kind == FileType::Fifo {
                    require_trusted(status, "that pipe")?;
                }
                return append(
                    CWD,
                    format!("/proc/self/fd/{}", handle.as_raw_fd()).as_ref(),
                );
            }
        }
    }
    let file = claim(&place, mode)?;
    let pending = Pending(Some((place, path.into())));
    if let Some((place, _)) = &pending.0 {
        lock_existing(&place.folder, &place.name)?;
    }
    // Some file systems have no owners, and the file is still worth having.
    let _ = fchown(&file, sudo_id("SUDO_UID"), sudo_id("SUDO_GID"));
    Ok((Outlet(file.into()), pending))
}

fn append(folder: impl AsFd, name: &OsStr) -> io::Result<(Outlet<File>, Pending)> {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = unless_stuck(|| fs::openat(&folder, name, flags, Mode::empty()))?;
    Ok((Outlet(file.into()), Pending::default()))
}

/// Some file systems have no locks, which is no reason to refuse.
fn lock(file: &OwnedFd) -> io::Result<()> {
    match fs::flock(file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Err(in_use()),
        _ => Ok(()),
    }
}

/// Locks the file `name`, if there is one that we can open.
fn lock_existing(folder: impl AsFd, name: &OsStr) -> io::Result<Option<OwnedFd>> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty()).ok();
    file.as_ref().map(lock).transpose()?;
    Ok(file)
}

/// Creates and locks the draft, in place of one that a killed pmi has left.
fn claim(place: &Place, mode: u32) -> io::Result<OwnedFd> {
    let (folder, name) = (&place.folder, draft_name(place));
    let is_draft = |file: &OwnedFd| {
        let named = fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW);
        named.is_ok_and(|named| fs::fstat(file).is_ok_and(|own| own.st_ino == named.st_ino))
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let create = || fs::openat(folder, &name, flags, Mode::from_raw_mode(mode));
    let file = match create() {
        Err(Errno::EXIST) => {
            let stale = lock_existing(folder, &name)?;
            if stale.as_ref().is_none_or(is_draft) {
                let _ = fs::unlinkat(folder, &name, AtFlags::empty());
            }
            create().map_err(|error| {
                if error == Errno::EXIST {
                    in_use()
                } else {
                    error.into()
                }
            })?
        }
        file => file?,
    };
    // Until it is locked, another writer can take it for a stale one.
    let _ = fs::flock(&file, FlockOperation::LockExclusive);
    is_draft(&file).then_some(file).ok_or_else(in_use)
}

fn keep_as_old(folder: impl AsFd, name: &OsStr, path: &Path) -> Result<()> {
    match fs::renameat(&folder, name, &folder, affixed("", name, ".old")) {
        Err(Errno::NOENT) => Ok(()),
        moved => {
            moved.with_context(|| format!("cannot keep the earlier {0} as {0}.old", path.display()))
        }
    }
}

impl Pending {
    /// Moves an earlier file to FILE.old, and gives the new one its name.
    pub fn commit(mut self) -> Result<()> {
        if let Some((place, path)) = &self.0 {
            keep_as_old(&place.folder, &place.name, path)?;
            let named = fs::renameat(&place.folder, draft_name(place), &place.folder, &place.name);
            named.with_context(|| cannot_write(path))?;
        }
        self.0 = None;
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some((place, _)) = &self.0 {
            let _ = fs::unlinkat(&place.folder, draft_name(place), AtFlags::empty());
        }
    }
}
