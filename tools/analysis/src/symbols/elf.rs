// SPDX-License-Identifier: MIT OR Apache-2.0

//! One ELF file: its identity, its sections and its segments.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use object::{Architecture, CompressionFormat, Object, ObjectSection, ObjectSegment};
use pmi_recording::BuildId;

use super::bytes::{map_path, Bytes};

/// The most that a compressed section may unpack to.
pub(super) const LARGEST_SECTION: u64 = 4 << 30;

pub(super) const MAGIC: &[u8] = b"\x7fELF";

/// A section, as gimli reads it.
pub(super) type Reader = gimli::EndianReader<gimli::LittleEndian, Section>;

#[derive(Clone, Debug)]
pub(crate) struct Section(Bytes);

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: `Bytes` holds a pointer to memory outside itself, which only its `&mut` methods change.
// `Section` calls none of them.
unsafe impl gimli::StableDeref for Section {}
// SAFETY: a clone of `Bytes` points to the same memory, and keeps it alive.
unsafe impl gimli::CloneStableDeref for Section {}

pub(super) fn reader(bytes: Bytes) -> Reader {
    Reader::new(Section(bytes), gimli::LittleEndian)
}

#[derive(Clone)]
struct Segment {
    offsets: Range<u64>,
    address: u64,
}

#[derive(Clone)]
pub(crate) struct Elf {
    pub bytes: Bytes,
    /// Where it is on this machine, unless it is in memory.
    pub path: Option<PathBuf>,
    pub build_id: Option<BuildId>,
    pub is_arm64: bool,
    pub has_dwarf: bool,
    /// Whether it names its local functions too. A stripped file does not.
    pub has_symtab: bool,
    segments: Vec<Segment>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(map_path(path)?, Some(path))
    }

    pub fn new(bytes: Bytes, path: Option<&Path>) -> Result<Self> {
        let file = object::File::parse(&*bytes).context("not a whole ELF file")?;
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                offsets: offset..offset.saturating_add(size).min(bytes.len() as u64),
                address: segment.address(),
            }
        });
        Ok(Self {
            path: path.map(Path::to_owned),
            build_id: file.build_id().ok().flatten().map(|id| BuildId(id.into())),
            is_arm64: file.architecture() == Architecture::Aarch64,
            has_dwarf: file.has_debug_symbols(),
            has_symtab: file.symbols().next().is_some(),
            segments: segments.collect(),
            bytes: bytes.clone(),
        })
    }

    /// Parses the headers again, which is cheap.
    pub fn file(&self) -> Result<object::File<'_>> {
        Ok(object::File::parse(&*self.bytes)?)
    }

    /// A section's contents, unpacked. One that is absent is empty.
    pub fn section(&self, name: &str) -> Result<Bytes> {
        let file = self.file()?;
        let Some(section) = file.section_by_name(name) else {
            return Ok(Bytes::new());
        };
        let stored = section.compressed_data()?;
        ensure!(
            stored.format == CompressionFormat::None || stored.uncompressed_size <= LARGEST_SECTION,
            "{name} would unpack to more than {} GiB",
            LARGEST_SECTION >> 30
        );
        let unpacked = stored.decompress();
        Ok(
            match unpacked.with_context(|| format!("cannot unpack {name}"))? {
                Cow::Borrowed(bytes) => self.bytes.slice_ref(bytes),
                Cow::Owned(bytes) => bytes.into(),
            },
        )
    }

    /// A section's link-time addresses.
    pub fn extent(&self, name: &str) -> Option<Range<u64>> {
        let file = self.file().ok()?;
        let section = file.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// The link-time address of the byte at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|s| s.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    /// Where the file has the link-time `addresses`, if it has them all.
    pub fn offsets_of(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        self.segments.iter().find_map(|segment| {
            let skipped = addresses.start.checked_sub(segment.address)?;
            let start = segment.offsets.start.checked_add(skipped)?;
            let end = start.checked_add(addresses.end.checked_sub(addresses.start)?)?;
            (end <= segment.offsets.end).then_some(start..end)
        })
    }

    /// The file's bytes at link-time `addresses`.
    pub fn code(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let offsets = self.offsets_of(addresses)?;
        self.bytes.get(offsets.start as usize..offsets.end as usize)
    }
}

pub(crate) fn instruction_words(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> + '_ {
    code.chunks_exact(4)
        .map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]))
}
