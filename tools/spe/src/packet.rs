// SPDX-License-Identifier: MIT OR Apache-2.0

//! The packets of which a record is made. A header's bits 5:4 give the size of its payload.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Packet {
    Padding,
    /// Ends a record, with or without a timestamp.
    End(Option<u64>),
    Address {
        index: u8,
        value: u64,
    },
    Counter {
        index: u8,
        value: u64,
    },
    Context(u32),
    Operation {
        class: u8,
        subclass: u8,
    },
    Events(u64),
    /// Where data came from, in terms that differ from core to core.
    Source,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The bytes end inside it.
    Cut,
    Unknown,
}

/// The packet with which `bytes` start, and its size. They lie at `offset` in their buffer.
pub(crate) fn parse(bytes: &[u8], offset: u64) -> Result<(Packet, usize), Fault> {
    let byte = |index: usize| bytes.get(index).copied().ok_or(Fault::Cut);
    let (header, start, high_index) = match byte(0)? {
        0x00 => return Ok((Packet::Padding, 1)),
        0x01 => return Ok((Packet::End(None), 1)),
        // A second byte of header follows.
        first @ 0x20..=0x23 => (byte(1)?, 2, (first & 3) << 3),
        header => (header, 1, 0),
    };
    if (start, header) == (2, 0) {
        let alignment = 2 << (bytes[0] & 0xf);
        return Ok((Packet::Padding, (alignment - offset % alignment) as usize));
    }

    let index = high_index | (header & 7);
    let make: &dyn Fn(u64) -> Packet = match header {
        0xb0..=0xb7 => &|value| Packet::Address { index, value },
        0x98..=0x9f => &|value| Packet::Counter { index, value },
        _ if start == 2 => return Err(Fault::Unknown),
        0x71 => &|ticks| Packet::End(Some(ticks)),
        0x64..=0x67 => &|value| Packet::Context(value as u32),
        0x48..=0x4b => &|value| Packet::Operation {
            class: header & 3,
            subclass: value as u8,
        },
        0x42 | 0x52 | 0x62 | 0x72 => &Packet::Events,
        0x43 | 0x53 | 0x63 | 0x73 => &|_| Packet::Source,
        _ => return Err(Fault::Unknown),
    };
    let end = start + (1 << ((header >> 4) & 3));
    let payload = bytes.get(start..end).ok_or(Fault::Cut)?;
    let value = (payload.iter().rev()).fold(0, |value, &byte| (value << 8) | u64::from(byte));
    Ok((make(value), end))
}
