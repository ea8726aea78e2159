// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads from /proc what perf logs only when it changes. A process that is gone gives nothing.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use pmi_client::process;

use super::files::Identity;
use crate::{Comm, CommandLine, Mmap, Text};

/// Arguments past this many bytes are left out.
const MAX_COMMAND_LINE: usize = 32 << 10;

/// The name of each thread.
pub(super) fn names(pid: u32, time: u64) -> impl Iterator<Item = Comm> {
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
pub(super) fn command_line(pid: u32, time: u64) -> Option<CommandLine> {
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
pub(super) fn is_running(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// The executable mappings.
pub(super) fn mappings(pid: u32, time: u64) -> Vec<(Mmap, Identity)> {
    // The first thread may have exited, and then shows none.
    let read = |tid| fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok();
    let threads = process::threads(pid).unwrap_or_default();
    let maps = threads
        .into_iter()
        .filter_map(read)
        .find(|maps| !maps.is_empty());
    let parsed = maps.iter().flat_map(|maps| parse_maps(maps));
    parsed
        .map(|(mapping, identity)| {
            (
                Mmap {
                    time,
                    pid,
                    ..mapping
                },
                identity,
            )
        })
        .collect()
}

fn parse_maps(maps: &[u8]) -> impl Iterator<Item = (Mmap, Identity)> + '_ {
    maps.split(|&byte| byte == b'\n').filter_map(parse_mapping)
}

/// Parses `start-end r-xp offset major:minor inode    path`.
fn parse_mapping(line: &[u8]) -> Option<(Mmap, Identity)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || std::str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    field().filter(|permissions| permissions.contains('x'))?;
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
pub(super) fn own_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let (vdso, _) = parse_maps(&maps).find(|(mapping, _)| mapping.path.0 == b"[vdso]")?;
    let mut bytes = vec![0; vdso.length as usize];
    File::open("/proc/self/mem")
        .ok()?
        .read_exact_at(&mut bytes, vdso.start)
        .ok()?;
    Some(bytes)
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
