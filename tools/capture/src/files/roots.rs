// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps containers' file systems within reach for a moment after their last process.
//!
//! A container's program may end before we hear that it began, and its mounts go with it. But a
//! runtime's own processes come first, so we hold on to each foreign namespace that we see in use.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{fstat, open, Mode, OFlags};

/// Each takes two descriptors.
const MAX_HELD: usize = 16;

struct Held {
    /// The inodes of the namespace and the root, and the root's device.
    identity: (u64, u64, u64),
    /// Without it, the mounts below the root would be gone.
    _namespace: File,
    root: OwnedFd,
    /// The process that was last seen in it, and whether that had ended by the last sweep.
    pid: u32,
    had_ended: bool,
}

pub(super) struct Roots {
    own_namespace: Option<u64>,
    /// The most recent first.
    held: VecDeque<Held>,
}

fn namespace_of(process: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{process}/ns/mnt")).ok()?.ino())
}

impl Default for Roots {
    fn default() -> Self {
        Self {
            own_namespace: namespace_of("self"),
            held: VecDeque::new(),
        }
    }
}

impl Roots {
    /// Holds the root of `pid`, if it still runs and has other mounts than ours. Says whether it
    /// was new.
    pub(super) fn hold(&mut self, pid: u32) -> Option<bool> {
        namespace_of(&pid.to_string()).filter(|&found| Some(found) != self.own_namespace)?;
        let namespace = File::open(format!("/proc/{pid}/ns/mnt")).ok()?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = open(format!("/proc/{pid}/root"), flags, Mode::empty()).ok()?;
        let status = fstat(&root).ok()?;
        let identity = (
            namespace.metadata().ok()?.ino(),
            status.st_ino,
            status.st_dev,
        );
        let known = self.held.iter().position(|held| held.identity == identity);
        let is_new = known.and_then(|index| self.held.remove(index)).is_none();
        self.held.push_front(Held {
            identity,
            _namespace: namespace,
            root,
            pid,
            had_ended: false,
        });
        self.held.truncate(MAX_HELD);
        Some(is_new)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.held.iter().map(|held| held.root.as_fd())
    }

    /// Lets go of those whose process has been gone since the last call.
    pub(super) fn sweep(&mut self) {
        self.held.retain_mut(|held| {
            let has_ended = namespace_of(&held.pid.to_string()) != Some(held.identity.0);
            !std::mem::replace(&mut held.had_ended, has_ended)
        });
    }
}
