// SPDX-License-Identifier: MIT OR Apache-2.0

//! The file's framing: its header, and the header of each chunk.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MAGIC: [u8; 8] = *b"PMIDATA\n";
/// What is written. Every earlier version is read too.
pub(crate) const VERSION: u32 = 2;
/// The size of the file's header, and of a chunk's.
pub(crate) const HEADER_SIZE: usize = 16;
/// The longest chunk. Only those that are mapped or streamed can be this long.
const MAX_LENGTH: usize = 512 << 20;
/// The longest chunk that a reader holds in memory.
pub(crate) const MAX_HELD_LENGTH: usize = 64 << 20;

pub(crate) const METADATA: u32 = 1;
pub(crate) const SAMPLES: u32 = 2;
pub(crate) const SIDEBAND: u32 = 3;
pub(crate) const KERNEL_SYMBOLS: u32 = 4;
pub(crate) const BINARY: u32 = 5;
pub(crate) const TOTALS: u32 = 6;
pub(crate) const PACKED_SAMPLES: u32 = 8;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FileHeader {
    magic: [u8; 8],
    pub(crate) version: U32,
    zero: U32,
}

impl FileHeader {
    pub(crate) const CURRENT: Self = Self {
        magic: MAGIC,
        version: U32::new(VERSION),
        zero: U32::ZERO,
    };
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Header {
    kind: U32,
    length: U32,
    checksum: U32,
    /// Of the other fields. It tells a damaged length from a file that ends early.
    own_checksum: U32,
}

impl Header {
    /// The header for a payload in `parts`, unless it is too long.
    pub(crate) fn new(kind: u32, parts: &[&[u8]]) -> Option<Self> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let limit = if kind == BINARY {
            MAX_LENGTH
        } else {
            MAX_HELD_LENGTH
        };
        if length > limit {
            return None;
        }
        let mut hasher = crc32fast::Hasher::new();
        parts.iter().for_each(|part| hasher.update(part));
        let mut header = Self {
            kind: kind.into(),
            length: (length as u32).into(),
            checksum: hasher.finalize().into(),
            own_checksum: U32::ZERO,
        };
        header.own_checksum = header.expected_checksum().into();
        Some(header)
    }

    /// `None` if the header is damaged.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let header = Self::read_from_bytes(bytes).ok()?;
        let is_sound = header.own_checksum == header.expected_checksum();
        (is_sound && header.length() <= MAX_LENGTH).then_some(header)
    }

    fn expected_checksum(&self) -> u32 {
        crc32fast::hash([self.kind, self.length, self.checksum].as_bytes())
    }

    pub(crate) fn kind(&self) -> u32 {
        self.kind.get()
    }

    pub(crate) fn length(&self) -> usize {
        self.length.get() as usize
    }

    pub(crate) fn matches(&self, payload: &[u8]) -> bool {
        self.checksum == crc32fast::hash(payload)
    }
}
