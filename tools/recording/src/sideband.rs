// SPDX-License-Identifier: MIT OR Apache-2.0

//! What gives samples their names: processes, mappings, cgroups and saved binaries.
//!
//! Times are on the samples' clock. What existed before the recording has time 0.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::text::hex;
use crate::{BuildId, Text};

/// A change to the recorded system.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs)] // Each type says it.
pub enum Sideband {
    Mmap(Mmap),
    Fork(Fork),
    Exit(Exit),
    Comm(Comm),
    CommandLine(CommandLine),
    Cgroup(Cgroup),
    Functions(Functions),
    Code(Code),
    /// A type from a later version. A reader never yields it.
    #[serde(other)]
    Unknown,
}

impl Sideband {
    /// When it happened. A cgroup's name and a file's functions hold for the whole recording.
    pub fn time(&self) -> u64 {
        match self {
            Self::Mmap(Mmap { time, .. })
            | Self::Code(Code { time, .. })
            | Self::Fork(Fork { time, .. })
            | Self::Exit(Exit { time, .. })
            | Self::Comm(Comm { time, .. })
            | Self::CommandLine(CommandLine { time, .. }) => *time,
            Self::Cgroup(_) | Self::Functions(_) | Self::Unknown => 0,
        }
    }
}

/// A process mapped executable memory, over whatever was there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mmap {
    /// When.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The first address.
    #[serde(with = "hex")]
    pub start: u64,
    /// The size in bytes.
    pub length: u64,
    /// The offset of `start` in the file.
    pub offset: u64,
    /// The path as the process saw it, or `[vdso]`, `//anon` and the like.
    pub path: Text,
    /// The mapped file's build-id.
    pub build_id: Option<BuildId>,
    /// Identifies a file without a build-id.
    pub stamp: Option<FileStamp>,
    /// `path` led the recorder to another file or to none: the process was in a container, or
    /// the file was deleted. A file at `path` is this one only if the build-ids match.
    #[serde(default)]
    pub foreign: bool,
    /// The id of the [`Binary`] with the file's contents. It is saved only if it was sampled.
    pub binary: Option<u32>,
}

/// A JIT put a function into memory, over whatever functions were there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    /// Since when samples there are this function's.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The first address.
    #[serde(with = "hex")]
    pub start: u64,
    /// The size in bytes.
    pub length: u64,
    /// As the JIT gave it.
    pub name: Text,
}

/// Tells a file from a rebuilt one, for want of a build-id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    /// Its size in bytes.
    pub size: u64,
    /// When it was last modified, in seconds since 1970.
    pub modified: i64,
}

/// A thread began, with its parent's name. If `pid != parent_pid`, so did a process, with a copy
/// of its parent's mappings and command line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fork {
    /// When.
    pub time: u64,
    /// The new thread's process.
    pub pid: u32,
    /// The new thread.
    pub tid: u32,
    /// The process that made it.
    pub parent_pid: u32,
    /// The thread that made it.
    pub parent_tid: u32,
}

/// A thread is ending. Samples of its last steps in the kernel may follow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// When.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
}

/// A thread got a name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comm {
    /// When.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The name.
    pub name: Text,
    /// It did so by an exec, which also drops the process's mappings.
    pub exec: bool,
}

/// A process's arguments. They follow its exec and have the same time, unless it ended too soon.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandLine {
    /// Since when.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The arguments, from the program's name on.
    pub arguments: Vec<Text>,
}

/// The name of a cgroup.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    /// Its id, whose low half is in samples.
    pub id: u64,
    /// Its path, such as `/` or `/system.slice/cron.service`.
    pub path: Text,
}

/// The functions near the samples in one file. They name those samples once the file is rebuilt or
/// gone. One file can have several such records.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Functions {
    /// As in the file's [`Mmap`] records.
    pub path: Text,
    /// The same.
    pub build_id: Option<BuildId>,
    /// The same.
    pub stamp: Option<FileStamp>,
    /// In order of offset.
    pub functions: Vec<Function>,
}

/// One function in a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// Where in the file its code starts.
    pub offset: u64,
    /// The size of its code in bytes.
    pub size: u64,
    /// Its name, still mangled.
    pub name: String,
    /// If the file has other functions of that name: what tells this one apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

/// An ELF file that a report could not find by its path: the vDSO, or a container's program.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    /// What [`Mmap::binary`] calls it.
    pub id: u32,
    /// The path under which it was first mapped.
    pub path: Text,
    /// Its build-id.
    pub build_id: Option<BuildId>,
    /// The whole file.
    #[serde(skip)]
    pub bytes: Bytes,
}
