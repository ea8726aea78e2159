// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens a JIT's files as its process sees them, and only if they can be that process's own.
//!
//! Anybody can write to /tmp, and a map outlives its process. So a file counts only if it belongs
//! to the process's user or to root, and was written after the process began.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{open, openat, openat2, Mode, OFlags, ResolveFlags};
use rustix::time::{clock_gettime, ClockId};

use crate::clock::now;

/// Files get their times from a clock that advances only at each tick.
const TICK: Duration = Duration::from_millis(20);

pub(super) struct Owner {
    pid: u32,
    /// As the process itself knows it.
    own_pid: u32,
    user: u32,
    began: SystemTime,
    /// Held open, so that it outlasts a container.
    tmp: Option<OwnedFd>,
}

/// How long ago the process began.
fn age(pid: u32) -> Option<Duration> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let ticks: u64 = String::from_utf8_lossy(after_name)
        .split_whitespace()
        .nth(19)?
        .parse()
        .ok()?;
    let began = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    Duration::try_from(clock_gettime(ClockId::Boottime))
        .ok()?
        .checked_sub(began)
}

/// The folder that `pid` calls `path`. If the process has gone, ours is the best guess.
fn folder(pid: u32, path: &Path) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let root = open(format!("/proc/{pid}/root"), flags, Mode::empty());
    let root = root.or_else(|_| open("/", flags, Mode::empty())).ok()?;
    openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok()
}

impl Owner {
    /// `time` is when the process was seen to map memory for code, or 0 if that was earlier.
    pub fn of(pid: u32, time: u64) -> Self {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let last_of = |name: &str| -> Option<u32> {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next_back()?.parse().ok()
        };
        let age = age(pid).unwrap_or(Duration::from_nanos(now().saturating_sub(time)));
        Self {
            pid,
            own_pid: last_of("NStgid:").unwrap_or(pid),
            user: last_of("Uid:").unwrap_or(rustix::process::geteuid().as_raw()),
            began: SystemTime::now() - age - TICK,
            tmp: folder(pid, "/tmp".as_ref()),
        }
    }

    pub fn open_map(&self) -> Option<File> {
        self.open_in(
            self.tmp.as_ref()?,
            format!("perf-{}.map", self.own_pid).as_ref(),
        )
    }

    pub fn open(&self, path: &Path) -> Option<File> {
        self.open_in(
            &folder(self.pid, path.parent()?)?,
            path.file_name()?.as_ref(),
        )
    }

    fn open_in(&self, folder: &OwnedFd, name: &Path) -> Option<File> {
        // It is looked at before it is really opened, since opening a device can have effects.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = File::from(openat(folder, name, flags, Mode::empty()).ok()?);
        let found = handle.metadata().ok()?;
        let is_own = [0, self.user].contains(&found.uid()) && found.modified().ok()? >= self.began;
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle));
        (found.is_file() && is_own).then(|| File::open(path).ok())?
    }
}
