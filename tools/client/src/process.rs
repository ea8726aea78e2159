// SPDX-License-Identifier: MIT OR Apache-2.0

//! Launches a command, and looks at running processes.

mod environment;
mod launch;

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

pub use launch::{Child, Held, LaunchError};

fn numbered_entries(folder: &str) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut ids: Vec<u32> = entries
        .filter_map(|e| e.file_name().to_str()?.parse().ok())
        .collect();
    ids.sort_unstable();
    Ok(ids)
}

/// Every process that /proc shows.
pub fn all() -> io::Result<Vec<u32>> {
    numbered_entries("/proc")
}

/// The threads of a process.
pub fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{pid}/task")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::new(error.kind(), format!("no such process: {pid}")),
        _ => error,
    })
}

/// Calls `attach` for each thread of `pids`, and for those that start meanwhile. An error that
/// says that the thread has exited is ignored.
///
/// A thread that starts meanwhile may have inherited its parent's events too.
pub fn for_each_thread(
    pids: &[u32],
    mut attach: impl FnMut(u32) -> io::Result<()>,
) -> io::Result<()> {
    // Each round leaves only the children of the last round's threads, so few are needed.
    const ROUNDS: usize = 8;
    let mut seen = HashSet::new();
    for _ in 0..ROUNDS {
        let before = seen.len();
        for &pid in pids {
            for tid in threads(pid)
                .into_iter()
                .flatten()
                .filter(|&tid| seen.insert(tid))
            {
                match attach(tid) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    attached => attached?,
                }
            }
        }
        if seen.len() == before {
            break;
        }
    }
    Ok(())
}

/// The user time and the system time of all the children that we have waited for.
pub fn children_times() -> (Duration, Duration) {
    // SAFETY: All zeroes are a valid `rusage`, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (duration(usage.ru_utime), duration(usage.ru_stime))
}

/// What /proc says of a thread at one moment.
#[derive(Debug)]
pub struct Status(String);

impl Status {
    /// `None` means that the thread is gone.
    pub fn of(tid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{tid}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into()))
    }

    /// The value of the line that has `name` before its colon.
    pub fn field(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines();
        lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }
}

/// The process that a thread belongs to.
pub fn of_thread(tid: u32) -> Option<u32> {
    Status::of(tid)?.field("Tgid")?.parse().ok()
}

/// The arguments of a process. A kernel thread and a zombie have none.
pub fn command_line(pid: u32) -> io::Result<Vec<Vec<u8>>> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline"))?;
    let arguments = bytes.split_inclusive(|&byte| byte == 0);
    Ok(arguments
        .map(|word| word.strip_suffix(&[0]).unwrap_or(word).to_vec())
        .collect())
}

/// The name that a VMM's command line gives its VM: QEMU's `-name [guest=]NAME[,...]`, kvmtool's
/// and crosvm's `--name NAME`, or Firecracker's `--id NAME`.
pub fn vm_name<T: AsRef<[u8]>>(arguments: &[T]) -> Option<String> {
    let words: Vec<_> = arguments
        .iter()
        .map(|w| String::from_utf8_lossy(w.as_ref()))
        .collect();
    let value_of = |flag: &str| {
        words
            .iter()
            .enumerate()
            .skip(1)
            .rev()
            .find_map(|(index, word)| match word.strip_prefix(flag)? {
                "" => words.get(index + 1).map(|value| &**value),
                rest => rest.strip_prefix('='),
            })
    };
    let name = value_of("-name")
        .or(value_of("--name"))
        .and_then(qemu_guest_option);
    name.or(value_of("--id").map(String::from))
        .filter(|name| !name.is_empty())
}

/// In QEMU's options a doubled comma is a comma, and the first key may be left out.
fn qemu_guest_option(options: &str) -> Option<String> {
    let options = options.replace(",,", "\0");
    let named = options
        .split(',')
        .find_map(|option| option.strip_prefix("guest="));
    let first = options
        .split(',')
        .next()
        .filter(|option| !option.contains('='));
    named.or(first).map(|name| name.replace('\0', ","))
}
