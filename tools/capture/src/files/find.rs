// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the very file behind a mapping, wherever its process got it from.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File, Metadata};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::Mmap;
use pmi_recording::{BuildId, Bytes, FileStamp, Text};
use rustix::fs::{fstatfs, open, openat2, Mode, OFlags, ResolveFlags};

use super::roots::Roots;
use crate::build_id;
use crate::sideband::entry::Identity;
use crate::sideband::procfs;

/// The cache is emptied at this many entries, so that a long run's memory stays flat.
const MAX_CACHED: usize = 4096;
/// How many recent processes may lend their root to one that has exited.
const MAX_WITNESSES: usize = 16;
/// How many of a process's descriptors are searched.
const MAX_DESCRIPTORS: usize = 1024;
const BTRFS_MAGIC: u32 = 0x9123_683e;
const OVERLAYFS_MAGIC: u32 = 0x794c_7630;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// One version of one file: device, inode, size, and the time of its last modification.
pub(super) type Version = (u64, u64, u64, i64, i64);

fn version(status: &Metadata) -> Version {
    (
        status.dev(),
        status.ino(),
        status.size(),
        status.mtime(),
        status.mtime_nsec(),
    )
}

/// A regular file, held by a handle that did not run its `open`.
pub(super) struct Found {
    handle: File,
    status: Metadata,
    pub(super) build_id: Option<BuildId>,
}

impl Found {
    pub(super) fn version(&self) -> Version {
        version(&self.status)
    }

    pub(super) fn stamp(&self) -> FileStamp {
        FileStamp {
            size: self.status.size(),
            modified: self.status.mtime(),
        }
    }

    /// Opens it for reading, unless it has been overwritten with something else.
    pub(super) fn open(&self) -> Option<File> {
        let file = File::open(format!("/proc/self/fd/{}", self.handle.as_raw_fd())).ok()?;
        let is_untouched = version(&file.metadata().ok()?) == self.version();
        let is_same_build = || self.build_id.is_some() && self.build_id == build_id_of(&file);
        (is_untouched || is_same_build()).then_some(file)
    }

    /// Maps it, for a caller that reads it straight away and keeps no more than copies.
    pub(super) fn map(&self) -> Option<Bytes> {
        // SAFETY: A file that changes in that moment gives wrong bytes. Callers checksum them, or
        // parse them as untrusted input, so no invariant rests on them.
        let contents = unsafe { Mmap::map(&self.open()?) }.ok()?;
        Some(Bytes::from_owner(contents))
    }

    fn is(&self, identity: &Identity) -> bool {
        // On these, stat names another device than a mapping does.
        let layered = || {
            let kind = fstatfs(&self.handle).map(|system| system.f_type as u32);
            matches!(kind, Ok(BTRFS_MAGIC | OVERLAYFS_MAGIC))
        };
        match *identity {
            Identity::BuildId(ref id) => self.build_id.as_ref() == Some(id),
            Identity::Inode { device, inode } => {
                self.status.ino() == inode && (self.status.dev() == device || layered())
            }
        }
    }
}

fn build_id_of(file: &File) -> Option<BuildId> {
    build_id::of_elf(&object::ReadCache::new(file))
}

fn handle(path: impl AsRef<Path>) -> Option<OwnedFd> {
    open(path.as_ref(), HANDLE, Mode::empty()).ok()
}

/// Opens `path` under `root`, and lets no symbolic link lead out of that.
fn handle_under(root: impl AsFd, path: &Path) -> Option<OwnedFd> {
    openat2(root, path, HANDLE, Mode::empty(), ResolveFlags::IN_ROOT).ok()
}

/// Opens `path` as the process at `folder` would.
fn handle_in_root(folder: &str, path: &Path) -> Option<OwnedFd> {
    handle_under(handle(format!("{folder}/root"))?, path)
}

#[derive(Default)]
pub(super) struct Finder {
    /// By version and time of the last change, which no program can set back.
    build_ids: HashMap<(Version, i64, i64), Option<BuildId>>,
    witnesses: VecDeque<u32>,
    pub(super) roots: Roots,
}

impl Finder {
    /// Notes a process that may share its root with one that will be gone before we look.
    pub(super) fn witness(&mut self, pid: u32) {
        self.witnesses.retain(|&known| known != pid);
        self.witnesses.push_front(pid);
        self.witnesses.truncate(MAX_WITNESSES);
    }

    /// The file that `pid` has mapped as `path`, and whether our own `path` leads elsewhere.
    pub(super) fn find(
        &mut self,
        pid: u32,
        path: &Text,
        identity: &Identity,
    ) -> Option<(Found, bool)> {
        let ours = match self.inspect(handle(path.as_path())) {
            Some(ours) if ours.is(identity) => return Some((ours, false)),
            ours => ours.and_then(|ours| ours.build_id),
        };
        let theirs = self.in_process(pid, path, identity).or_else(|| {
            let held = self.roots.all();
            let held: Vec<_> = held
                .map(|root| handle_under(root, path.as_path()))
                .collect();
            let witnesses = self.witnesses.clone().into_iter();
            let rooted =
                witnesses.map(|pid| handle_in_root(&format!("/proc/{pid}"), path.as_path()));
            self.first(held.into_iter().chain(rooted), identity)
        })?;
        let is_foreign = ours.is_none() || ours != theirs.build_id;
        Some((theirs, is_foreign))
    }

    /// Looks through the mappings themselves. That takes privilege, so then under the process's
    /// root, at its program, and among its open files.
    fn in_process(&mut self, pid: u32, path: &Text, identity: &Identity) -> Option<Found> {
        // The loader may split the ranges between our listing them and opening one.
        let mapped = (0..2).find_map(|_| {
            let (folder, ranges) = procfs::ranges_of(pid, path)?;
            let links = ranges
                .iter()
                .map(|range| handle(format!("{folder}/map_files/{range}")));
            self.first(links, identity)
        });
        mapped.or_else(|| {
            let (folder, _) = procfs::ranges_of(pid, path)?;
            let direct = [
                handle_in_root(&folder, path.as_path()),
                handle(format!("{folder}/exe")),
            ];
            let entries = fs::read_dir(format!("{folder}/fd"))
                .into_iter()
                .flatten()
                .flatten();
            let links = entries.take(MAX_DESCRIPTORS).map(|entry| entry.path());
            let named = links.filter(|link| {
                let target = fs::read_link(link).unwrap_or_default().into_os_string();
                procfs::without_deleted(target.as_encoded_bytes()) == path.0
            });
            self.first(direct.into_iter().chain(named.map(handle)), identity)
        })
    }

    fn first(
        &mut self,
        mut handles: impl Iterator<Item = Option<OwnedFd>>,
        identity: &Identity,
    ) -> Option<Found> {
        handles.find_map(|handle| self.inspect(handle).filter(|found| found.is(identity)))
    }

    fn inspect(&mut self, handle: Option<OwnedFd>) -> Option<Found> {
        let handle = File::from(handle?);
        let status = handle.metadata().ok().filter(Metadata::is_file)?;
        let key = (version(&status), status.ctime(), status.ctime_nsec());
        let mut found = Found {
            handle,
            status,
            build_id: None,
        };
        if self.build_ids.len() >= MAX_CACHED {
            self.build_ids.clear();
        }
        let read = || build_id_of(&found.open()?);
        found.build_id = self.build_ids.entry(key).or_insert_with(read).clone();
        Some(found)
    }
}
