// SPDX-License-Identifier: MIT OR Apache-2.0

//! A range of addresses, and the file or memory behind it.

use pmi_recording::{BuildId, Code, FileStamp, Mmap, Sideband, Text};

/// Equal mappings share one id, also across processes.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct MappingId(pub(crate) u32);

/// Equal objects share one id.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ObjectId(pub(crate) u32);

/// A file that holds code, or memory with a label such as `[vdso]`. The fields are [`Mmap`]'s.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Object {
    /// The path as the process saw it.
    pub path: Text,
    /// Tells apart two builds with one path.
    pub build_id: Option<BuildId>,
    /// Does that for a file without a build-id.
    pub stamp: Option<FileStamp>,
    /// Whether `path` led to another file even during the recording.
    pub foreign: bool,
    /// The id of its copy in the recording.
    pub saved: Option<u32>,
    /// If it is one function that a JIT made: its name.
    pub function: Option<Text>,
}

impl Object {
    /// What `map` maps.
    pub fn of(map: &Mmap) -> Self {
        Self {
            path: map.path.clone(),
            build_id: map.build_id.clone(),
            stamp: map.stamp,
            foreign: map.foreign,
            saved: map.binary,
            function: None,
        }
    }

    pub(crate) fn of_code(code: &Code) -> Self {
        Self {
            path: "//anon".into(),
            function: Some(code.name.clone()),
            ..Self::default()
        }
    }

    /// Whether it is plain memory, under any of the kernel's names for that.
    pub fn is_anonymous(&self) -> bool {
        let names = ["//anon", "/anon_hugepage", "/dev/zero", "[anon:"];
        (names.iter()).any(|name| self.path.0.starts_with(name.as_bytes()))
    }

    /// Whether `path` is a place in a file system.
    pub fn is_file(&self) -> bool {
        let path = &self.path.0;
        path.starts_with(b"/") && !path.starts_with(b"/memfd:") && !self.is_anonymous()
    }
}

/// Where a process has an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The first address past it.
    pub end: u64,
    /// The offset of `start` in the file.
    pub offset: u64,
    /// What is mapped.
    pub object: ObjectId,
}

impl Mapping {
    /// The offset of `address` in the file.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }

    /// The record that says that `pid` had this mapping from the start.
    pub(crate) fn record(&self, pid: u32, object: &Object) -> Sideband {
        if let Some(name) = object.function.clone() {
            let (start, length) = (self.start, self.end - self.start);
            return Sideband::Code(Code {
                time: 0,
                pid,
                start,
                length,
                name,
            });
        }
        Sideband::Mmap(Mmap {
            time: 0,
            pid,
            start: self.start,
            length: self.end - self.start,
            offset: self.offset,
            path: object.path.clone(),
            build_id: object.build_id.clone(),
            stamp: object.stamp,
            foreign: object.foreign,
            binary: object.saved,
        })
    }
}
