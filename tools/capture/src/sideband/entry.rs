// SPDX-License-Identifier: MIT OR Apache-2.0

//! The records of perf's log, in our terms.

use std::ops::Range;

use linux_perf_event_reader::{EventRecord, Mmap2FileId, RawEventRecord, RecordType};
use pmi_client::perf::sys;
use pmi_recording::{BuildId, Cgroup, Comm, Exit, Fork, Mmap, Sideband};
use zerocopy::FromBytes;

/// What the kernel says about a mapped file. It gives the inode when the file has no build-id, or
/// its first page is not in memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    BuildId(BuildId),
    Inode { device: u64, inode: u64 },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Entry {
    /// Its file has yet to be looked at.
    Mapping(Mmap, Identity),
    /// The kernel made code, or without a `name` removed it.
    KernelCode {
        time: u64,
        code: Range<u64>,
        module: &'static str,
        name: Option<String>,
    },
    /// Records after this time did not fit.
    Loss(u64),
    Other(Sideband),
}

/// The start of `PERF_RECORD_KSYMBOL`, which the parser leaves raw.
#[derive(FromBytes)]
#[repr(C)]
struct Ksymbol {
    address: u64,
    length: u32,
    kind: u16,
    flags: u16,
}

const KSYMBOL_BPF: u16 = 1;

/// A task outside our namespace has 0, and one that is gone has -1.
fn visible(pid: i32) -> Option<u32> {
    (pid > 0).then_some(pid as u32)
}

/// Whether the bytes of two records map the same plain memory, as a JIT does at each change of
/// protection.
pub(super) fn repeats(own: &[u8], earlier: &[u8]) -> bool {
    /// The header, the ids, the address and the length.
    const PLACE: usize = 32;
    const PATH: Range<usize> = 72..80;
    let place = own.first_chunk::<PLACE>();
    place.is_some_and(|place| place.starts_with(&sys::PERF_RECORD_MMAP2.to_ne_bytes()))
        && place == earlier.first_chunk()
        && [own, earlier].map(|map| map.get(PATH)) == [Some(&b"//anon\0\0"[..]); 2]
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Entry {
    pub(crate) fn time(&self) -> u64 {
        match self {
            Self::Mapping(Mmap { time, .. }, _)
            | Self::KernelCode { time, .. }
            | Self::Loss(time) => *time,
            Self::Other(record) => record.time(),
        }
    }

    pub(super) fn parse(raw: &RawEventRecord) -> Option<Self> {
        let time = raw.timestamp()?;
        Some(Self::Other(match raw.parse().ok()? {
            EventRecord::Mmap2(map) => {
                let mapping = Mmap {
                    time,
                    pid: visible(map.pid)?,
                    start: map.address,
                    length: map.length,
                    offset: map.page_offset,
                    path: map.path.as_slice()[..].into(),
                    ..Mmap::default()
                };
                let identity = match map.file_id {
                    Mmap2FileId::BuildId(id) => Identity::BuildId(BuildId(id)),
                    Mmap2FileId::InodeAndVersion(file) => Identity::Inode {
                        device: rustix::fs::makedev(file.major, file.minor),
                        inode: file.inode,
                    },
                };
                return Some(Self::Mapping(mapping, identity));
            }
            EventRecord::Comm(comm) => Sideband::Comm(Comm {
                time,
                pid: visible(comm.pid)?,
                tid: comm.tid as u32,
                name: comm.name.as_slice()[..].into(),
                exec: comm.is_execve,
            }),
            EventRecord::Fork(fork) => Sideband::Fork(Fork {
                time,
                pid: visible(fork.pid)?,
                tid: fork.tid as u32,
                parent_pid: fork.ppid as u32,
                parent_tid: fork.ptid as u32,
            }),
            EventRecord::Exit(exit) => Sideband::Exit(Exit {
                time,
                pid: visible(exit.pid)?,
                tid: exit.tid as u32,
            }),
            _ if raw.record_type == RecordType::CGROUP => {
                let body = raw.data.as_slice();
                let (id, path) = u64::read_from_prefix(&body).ok()?;
                Sideband::Cgroup(Cgroup {
                    id,
                    path: until_nul(path).into(),
                })
            }
            _ if raw.record_type == RecordType::KSYMBOL => {
                return Self::kernel_code(time, &raw.data.as_slice())
            }
            _ => return None,
        }))
    }

    fn kernel_code(time: u64, body: &[u8]) -> Option<Self> {
        let (symbol, name) = Ksymbol::read_from_prefix(body).ok()?;
        let is_removal = u32::from(symbol.flags) & sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER != 0;
        Some(Self::KernelCode {
            time,
            code: symbol.address..symbol.address.checked_add(symbol.length.into())?,
            // The others are ftrace's trampolines and kprobes' pages.
            module: if symbol.kind == KSYMBOL_BPF {
                "bpf"
            } else {
                "generated"
            },
            name: (!is_removal).then(|| String::from_utf8_lossy(until_nul(name)).into()),
        })
    }
}
