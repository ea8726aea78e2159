// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the file behind a mapping while that is possible, and saves one that a report could not.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{fstatfs, open, openat2, Mode, OFlags, ResolveFlags};

use super::{build_id, procfs};
use crate::{Binary, BuildId, FileStamp, Mmap, Text};

/// The largest file that is saved.
pub const MAX_BINARY_SIZE: u64 = 128 << 20;
/// The most that is saved in one recording.
pub const MAX_SAVED_SIZE: u64 = 256 << 20;
/// A cache is emptied at this many entries, so that a long run's memory stays flat.
const MAX_CACHED: usize = 4096;
/// How many recent processes may lend their root to one that has exited.
const MAX_WITNESSES: usize = 16;
const BTRFS_MAGIC: u32 = 0x9123_683e;
const OVERLAYFS_MAGIC: u32 = 0x794c_7630;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Which mapped files go into a recording. The vDSO always does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SaveBinaries {
    /// No other.
    None,
    /// Those that their path does not lead to: containers' files and deleted ones.
    #[default]
    Foreign,
    /// All, so that the recording can be read anywhere.
    All,
}

/// What the kernel says about a mapped file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    BuildId(BuildId),
    Inode { device: u64, inode: u64 },
}

/// One version of one file: device, inode, size, and the time of its last change.
type Version = (u64, u64, u64, i64, i64);

/// Contents that are saved once, however many paths lead to them.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Contents {
    /// With the size, as a stripped copy keeps its build-id.
    Built(BuildId, u64),
    Other(Version),
}

/// A regular file, held by a handle that did not run its `open`.
struct Found {
    handle: File,
    status: Metadata,
    build_id: Option<BuildId>,
}

impl Found {
    fn version(&self) -> Version {
        let status = &self.status;
        (
            status.dev(),
            status.ino(),
            status.size(),
            status.ctime(),
            status.ctime_nsec(),
        )
    }

    fn open(&self) -> Option<File> {
        File::open(format!("/proc/self/fd/{}", self.handle.as_raw_fd())).ok()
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

#[derive(Default)]
pub(super) struct Files {
    policy: SaveBinaries,
    build_ids: HashMap<Version, Option<BuildId>>,
    /// `Mmap::foreign` and `Mmap::binary`, for files that are mapped again and again.
    verdicts: HashMap<(Text, BuildId), (bool, Option<u32>)>,
    witnesses: VecDeque<u32>,
    /// The id and the size of each saved file.
    saved: HashMap<Contents, (u32, u64)>,
    too_large: HashSet<Contents>,
    last_id: u32,
    /// The vDSO's build-id, once its image is saved.
    vdso: Option<Option<BuildId>>,
    /// Saved files that the sink has yet to get.
    pub(super) outbox: Vec<Binary>,
}

impl Files {
    /// The id under which the vDSO is saved.
    pub(super) const VDSO: u32 = 0;

    pub(super) fn new(policy: SaveBinaries) -> Self {
        let mut files = Self {
            policy,
            ..Self::default()
        };
        if let Some(bytes) = procfs::own_vdso() {
            let build_id = build_id::of_elf(&*bytes);
            files.vdso = Some(build_id.clone());
            files.outbox.push(Binary {
                id: Self::VDSO,
                path: "[vdso]".into(),
                build_id,
                bytes,
            });
        }
        files
    }

    pub(super) fn unsaved(&self) -> usize {
        self.too_large.len()
    }

    /// Notes a process that may share its root with one that will be gone before we look.
    pub(super) fn witness(&mut self, pid: u32) {
        self.witnesses.retain(|&known| known != pid);
        self.witnesses.push_front(pid);
        self.witnesses.truncate(MAX_WITNESSES);
    }

    /// Forgets the saved files for which `keep` is false, so that they are saved again if mapped.
    pub(super) fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        self.saved.retain(|_, (id, _)| keep(*id));
        self.verdicts.clear();
    }

    /// Fills in what `mapping` says about its file.
    pub(super) fn describe(&mut self, mapping: &mut Mmap, identity: &Identity) {
        let path = &mut mapping.path.0;
        // A 32-bit process has another vDSO than ours.
        if path == b"[vdso]" && mapping.start > u32::MAX.into() {
            if let Some(build_id) = &self.vdso {
                (mapping.binary, mapping.build_id) = (Some(Self::VDSO), build_id.clone());
            }
        }
        if !path.starts_with(b"/") || path.starts_with(b"//") {
            return;
        }
        if let Some(plain) = path.strip_suffix(b" (deleted)") {
            path.truncate(plain.len());
        }
        let Identity::BuildId(id) = identity else {
            self.examine(mapping, identity);
            return;
        };
        mapping.build_id = Some(id.clone());
        let key = (mapping.path.clone(), id.clone());
        if let Some(&verdict) = self.verdicts.get(&key) {
            (mapping.foreign, mapping.binary) = verdict;
        } else if self.examine(mapping, identity) {
            make_room(&mut self.verdicts);
            self.verdicts.insert(key, (mapping.foreign, mapping.binary));
        }
    }

    /// Says whether the file could be found.
    fn examine(&mut self, mapping: &mut Mmap, identity: &Identity) -> bool {
        let ours = self.inspect(open(mapping.path.as_path(), HANDLE, Mode::empty()).ok());
        let file = match ours {
            Some(ours) if ours.is(identity) => ours,
            ours => {
                mapping.foreign = true;
                let Some(theirs) = self.search(mapping, identity) else {
                    return false;
                };
                let our_id = ours.and_then(|ours| ours.build_id);
                mapping.foreign = our_id.is_none() || our_id != theirs.build_id;
                theirs
            }
        };
        mapping.build_id.clone_from(&file.build_id);
        let stamp = FileStamp {
            size: file.status.size(),
            modified: file.status.mtime(),
        };
        mapping.stamp = file.build_id.is_none().then_some(stamp);
        match (self.policy, mapping.foreign) {
            (SaveBinaries::All, _) | (SaveBinaries::Foreign, true) => {
                mapping.binary = self.save(&file, &mapping.path);
            }
            _ => {}
        }
        true
    }

    /// Looks through the mapping itself, then under the roots of its process and of others.
    fn search(&mut self, mapping: &Mmap, identity: &Identity) -> Option<Found> {
        let &Mmap {
            pid, start, length, ..
        } = mapping;
        let link = format!(
            "/proc/{pid}/map_files/{start:x}-{:x}",
            start.wrapping_add(length)
        );
        let direct = open(link, HANDLE, Mode::empty()).ok();
        let pids: Vec<_> = [pid]
            .into_iter()
            .chain(self.witnesses.iter().copied())
            .collect();
        let rooted = pids
            .into_iter()
            .map(|pid| open_in_root(pid, mapping.path.as_path()));
        let mut handles = [direct].into_iter().chain(rooted);
        handles.find_map(|handle| self.inspect(handle).filter(|found| found.is(identity)))
    }

    fn inspect(&mut self, handle: Option<OwnedFd>) -> Option<Found> {
        let handle = File::from(handle?);
        let status = handle.metadata().ok().filter(Metadata::is_file)?;
        let mut found = Found {
            handle,
            status,
            build_id: None,
        };
        make_room(&mut self.build_ids);
        let read = || build_id::of_elf(&object::ReadCache::new(found.open()?));
        found.build_id = self
            .build_ids
            .entry(found.version())
            .or_insert_with(read)
            .clone();
        Some(found)
    }

    /// Copies the file at once: to keep it open would keep a container's mounts busy.
    fn save(&mut self, found: &Found, path: &Text) -> Option<u32> {
        let (size, build_id) = (found.status.size(), found.build_id.clone());
        let built = build_id.clone().map(|id| Contents::Built(id, size));
        let contents = built.unwrap_or(Contents::Other(found.version()));
        if let Some(&(id, _)) = self.saved.get(&contents) {
            return Some(id);
        }
        let (file, mut magic) = (found.open()?, [0; 4]);
        file.read_exact_at(&mut magic, 0)
            .ok()
            .filter(|()| magic == object::elf::ELFMAG)?;
        let used: u64 = self.saved.values().map(|&(_, size)| size).sum();
        if size > MAX_BINARY_SIZE || used + size > MAX_SAVED_SIZE {
            self.too_large.insert(contents);
            return None;
        }
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, 0).ok()?;
        self.last_id += 1;
        self.saved.insert(contents, (self.last_id, size));
        self.outbox.push(Binary {
            id: self.last_id,
            path: path.clone(),
            build_id,
            bytes,
        });
        Some(self.last_id)
    }
}

/// Opens `path` as `pid` would, without letting a symbolic link lead out of its root.
fn open_in_root(pid: u32, path: &Path) -> Option<OwnedFd> {
    let root = open(format!("/proc/{pid}/root"), HANDLE, Mode::empty()).ok()?;
    openat2(root, path, HANDLE, Mode::empty(), ResolveFlags::IN_ROOT).ok()
}

fn make_room<K, V>(cache: &mut HashMap<K, V>) {
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
}
