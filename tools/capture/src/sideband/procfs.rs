// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads from /proc what perf logs only when it changes. A process that is gone gives nothing.

use std::fs;

use pmi_client::process;
use pmi_recording::{Comm, CommandLine, Mmap, Text};

use super::entry::Identity;

/// Arguments past this many bytes are left out.
const MAX_COMMAND_LINE: usize = 32 << 10;

/// The name of each thread.
pub(crate) fn names(pid: u32, time: u64) -> impl Iterator<Item = Comm> {
    process::threads(pid)
        .unwrap_or_default()
        .into_iter()
        .filter_map(move |tid| {
            let line = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
            let name = line.strip_suffix(b"\n").unwrap_or(&line).into();
            Some(Comm {
                time,
                pid,
                tid,
                name,
                exec: false,
            })
        })
}

/// The arguments, unless there are none yet or any more.
pub(crate) fn command_line(pid: u32, time: u64) -> Option<CommandLine> {
    let mut size = 0;
    let fitting = process::command_line(pid)
        .ok()?
        .into_iter()
        .take_while(|word| {
            size += word.len() + 1;
            size <= MAX_COMMAND_LINE
        });
    let arguments: Vec<_> = fitting.map(Text).collect();
    (!arguments.is_empty()).then_some(CommandLine {
        time,
        pid,
        arguments,
    })
}

/// Whether the process exists and is no zombie.
pub(crate) fn is_running(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// A thread that shows the process's memory, and its `maps`. The first may have exited.
fn read_maps(pid: u32) -> Option<(u32, Vec<u8>)> {
    let read = |tid| {
        let maps = fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok()?;
        (!maps.is_empty()).then_some((tid, maps))
    };
    read(pid).or_else(|| process::threads(pid).ok()?.into_iter().find_map(read))
}

/// The executable mappings.
pub(crate) fn mappings(pid: u32, time: u64) -> Vec<(Mmap, Identity)> {
    let (_, maps) = read_maps(pid).unwrap_or_default();
    let own = |(mapping, identity)| {
        (
            Mmap {
                time,
                pid,
                ..mapping
            },
            identity,
        )
    };
    parse_maps(&maps).map(own).collect()
}

/// A living thread's folder in /proc, and the names in its `map_files` for the file at `path`.
/// A loader maps a library whole and then splits it, so a logged range may be gone.
pub(crate) fn ranges_of(pid: u32, path: &Text) -> Option<(String, Vec<String>)> {
    let (tid, maps) = read_maps(pid)?;
    let all = maps
        .split(|&byte| byte == b'\n')
        .filter_map(|line| parse_mapping(line, ""));
    let same = all.filter(|(mapping, _)| without_deleted(&mapping.path.0) == path.0);
    let name = |(m, _): (Mmap, _)| format!("{:x}-{:x}", m.start, m.start + m.length);
    Some((format!("/proc/{tid}"), same.map(name).collect()))
}

/// A mapping's path, without the kernel's mark for a deleted file.
pub(crate) fn without_deleted(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

fn parse_maps(maps: &[u8]) -> impl Iterator<Item = (Mmap, Identity)> + '_ {
    maps.split(|&byte| byte == b'\n')
        .filter_map(|line| parse_mapping(line, "x"))
}

/// Parses `start-end r-xp offset major:minor inode    path`, if it has the `permission`.
fn parse_mapping(line: &[u8], permission: &str) -> Option<(Mmap, Identity)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || std::str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    field().filter(|permissions| permissions.contains(permission))?;
    let (start, end, offset) = (hex(start)?, hex(end)?, hex(field()?)?);
    let (major, minor) = field()?.split_once(':')?;
    let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
    let identity = Identity::Inode {
        device,
        inode: field()?.parse().ok()?,
    };
    let path = match fields.next().unwrap_or_default().trim_ascii_start() {
        [] => "//anon".into(),
        path => unescape_newlines(path),
    };
    let length = end.checked_sub(start)?;
    Some((
        Mmap {
            start,
            length,
            offset,
            path,
            ..Mmap::default()
        },
        identity,
    ))
}

fn unescape_newlines(mut path: &[u8]) -> Text {
    let mut plain = Vec::with_capacity(path.len());
    while let Some((&byte, rest)) = path.split_first() {
        let (byte, rest) = path
            .strip_prefix(b"\\012")
            .map_or((byte, rest), |rest| (b'\n', rest));
        plain.push(byte);
        path = rest;
    }
    Text(plain)
}

/// The image of our vDSO, which is that of every 64-bit process.
pub(crate) fn own_vdso() -> Option<&'static [u8]> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let (vdso, _) = parse_maps(&maps).find(|(mapping, _)| mapping.path.0 == b"[vdso]")?;
    // SAFETY: The kernel keeps the vDSO mapped, readable and unchanged for as long as we run.
    Some(unsafe { std::slice::from_raw_parts(vdso.start as *const u8, vdso.length as usize) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executable_mappings_keep_their_paths_byte_for_byte() {
        let maps = b"00400000-00401000 r--p 00000000 fe:01 12    /bin/a\n\
            00401000-00403000 r-xp 00001000 fe:01 12    /my  dir/a\\012\xff (deleted)\n\
            ffff0000-ffff1000 rwxp 00000000 00:00 0 \n";
        let found: Vec<_> = parse_maps(maps).collect();
        let [(file, identity), (anonymous, _)] = &found[..] else {
            panic!("{found:?}")
        };
        assert_eq!(
            (file.start, file.length, file.offset),
            (0x401000, 0x2000, 0x1000)
        );
        assert_eq!(file.path.0, b"/my  dir/a\n\xff (deleted)");
        assert_eq!(
            *identity,
            Identity::Inode {
                device: 0xfe01,
                inode: 12
            }
        );
        assert_eq!(anonymous.path, "//anon".into());
    }
}
