// SPDX-License-Identifier: MIT OR Apache-2.0

//! The file's framing: its header, and the header of each chunk.

pub(crate) const MAGIC: [u8; 8] = *b"PMIDATA\n";
pub(crate) const VERSION: u32 = 1;
/// The size of the file's header, and of a chunk's.
pub(crate) const HEADER_SIZE: usize = 16;
/// The largest ring, or the largest saved binary, fits with room to spare.
pub(crate) const MAX_LENGTH: usize = 1 << 29;

pub(crate) const METADATA: u32 = 1;
pub(crate) const SAMPLES: u32 = 2;
pub(crate) const SIDEBAND: u32 = 3;
pub(crate) const KERNEL_SYMBOLS: u32 = 4;
pub(crate) const BINARY: u32 = 5;
pub(crate) const TOTALS: u32 = 6;

pub(crate) fn file_header() -> [u8; HEADER_SIZE] {
    let mut bytes = [0; HEADER_SIZE];
    bytes[..8].copy_from_slice(&MAGIC);
    bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
    bytes
}

/// The `index`th 32-bit field of a header.
pub(crate) fn field(header: &[u8; HEADER_SIZE], index: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|byte| header[index * 4 + byte]))
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) kind: u32,
    pub(crate) length: u32,
    checksum: u32,
}

impl Header {
    /// The header for a payload in `parts`, unless it is too long.
    pub(crate) fn new(kind: u32, parts: &[&[u8]]) -> Option<Self> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let checksum = checksum(kind, parts);
        (length <= MAX_LENGTH).then_some(Self {
            kind,
            length: length as u32,
            checksum,
        })
    }

    pub(crate) fn matches(&self, payload: &[u8]) -> bool {
        checksum(self.kind, &[payload]) == self.checksum
    }

    pub(crate) fn encode(&self) -> [u8; HEADER_SIZE] {
        let mut bytes = [0; HEADER_SIZE];
        for (slot, value) in bytes
            .chunks_mut(4)
            .zip([self.kind, self.length, self.checksum])
        {
            slot.copy_from_slice(&value.to_le_bytes());
        }
        let own = crc32fast::hash(&bytes[..12]);
        bytes[12..].copy_from_slice(&own.to_le_bytes());
        bytes
    }

    /// The header's own checksum is what tells a damaged length from a file that ends early.
    pub(crate) fn decode(bytes: &[u8; HEADER_SIZE]) -> Option<Self> {
        let [kind, length, checksum, own] = std::array::from_fn(|index| field(bytes, index));
        let sound = own == crc32fast::hash(&bytes[..12]) && length as usize <= MAX_LENGTH;
        sound.then_some(Self {
            kind,
            length,
            checksum,
        })
    }
}

/// Samples have none, as the recorder never looks at them.
fn checksum(kind: u32, parts: &[&[u8]]) -> u32 {
    if kind == SAMPLES {
        return 0;
    }
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}
