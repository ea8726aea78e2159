// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers packets into records. No input makes it panic.

use pmi_client::{Operation, OperationKind};

use crate::packet::{self, Fault, Packet};

const INSTRUCTION_ADDRESS: u8 = 0;
const DATA_ADDRESS: u8 = 2;
const TOTAL_LATENCY: u8 = 0;

/// One sampled operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its instruction.
    pub pc: u64,
    /// Whether that ran at EL0.
    pub is_user: bool,
    /// The generic timer's count.
    pub ticks: Option<u64>,
    /// `CONTEXTIDR`, where Linux may keep the thread's id.
    pub context: Option<u32>,
    /// What it was, and what became of it.
    pub operation: Operation,
}

/// A record that was cut short, lacks its instruction, or has bytes that are no packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Damaged;

/// The top byte of an address packet holds other things. Linux's addresses repeat bit 55 there.
fn address(value: u64) -> u64 {
    ((value << 8) as i64 >> 8) as u64
}

impl Record {
    /// Returns whether `packet` gave the instruction.
    fn take(&mut self, packet: Packet) -> bool {
        let operation = &mut self.operation;
        match packet {
            Packet::Address { index, value } if index == INSTRUCTION_ADDRESS => {
                (self.pc, self.is_user) = (address(value), (value >> 61) & 3 == 0);
                return true;
            }
            Packet::Address { index, value } if index == DATA_ADDRESS => {
                operation.data = Some(address(value));
            }
            Packet::Counter { index, value } if index == TOTAL_LATENCY => {
                operation.latency = Some(value as u16);
            }
            Packet::Operation { class, subclass } => {
                operation.kind = match (class, subclass & 1) {
                    (1, 0) => OperationKind::Load,
                    (1, _) => OperationKind::Store,
                    (2, _) => OperationKind::Branch,
                    _ => OperationKind::Other,
                };
            }
            Packet::Events(events) => operation.events = events,
            Packet::Context(context) => self.context = Some(context),
            Packet::End(ticks) => self.ticks = ticks,
            Packet::Address { .. } | Packet::Counter { .. } | Packet::Source | Packet::Padding => {}
        }
        false
    }
}

/// The records in `bytes`, which start between two, at `offset` in their buffer.
pub fn records(bytes: &[u8], offset: u64) -> impl Iterator<Item = Result<Record, Damaged>> + '_ {
    let mut done = 0;
    std::iter::from_fn(move || {
        let mut record = Record::default();
        let (mut has_begun, mut has_pc, mut is_sound) = (false, false, true);
        while done < bytes.len() {
            let (packet, size) =
                match packet::parse(&bytes[done..], offset.wrapping_add(done as u64)) {
                    Ok((packet, size)) => (Some(packet), size),
                    Err(Fault::Cut) => (None, bytes.len() - done),
                    Err(Fault::Unknown) => (None, 1),
                };
            done += size;
            has_begun |= packet != Some(Packet::Padding);
            is_sound &= packet.is_some();
            has_pc |= packet.is_some_and(|packet| record.take(packet));
            if let Some(Packet::End(_)) = packet {
                return Some((is_sound && has_pc).then_some(record).ok_or(Damaged));
            }
        }
        has_begun.then_some(Err(Damaged))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A load by the kernel that missed the first cache, and took 300 cycles.
    const LOAD: &[u8] = &[
        0xb0, 0x10, 0x32, 0x54, 0x80, 0x00, 0x80, 0xff, 0xc0, 0x49, 0x00, 0x42, 0x0e, 0x98, 0x2c,
        0x01, 0xb2, 0x40, 0, 0, 0, 0xaa, 0, 0, 0x0b, 0x71, 9, 0, 0, 0, 0, 0, 0, 0,
    ];

    fn decode(bytes: &[u8]) -> Vec<Result<Record, Damaged>> {
        records(bytes, 0).collect()
    }

    #[test]
    fn a_record_has_what_its_packets_say() {
        let [Ok(record)] = decode(LOAD)[..] else {
            panic!("not one record");
        };
        assert_eq!((record.pc, record.is_user), (0xffff_8000_8054_3210, false));
        assert_eq!((record.ticks, record.context), (Some(9), None));
        let Operation {
            kind,
            data,
            latency,
            ..
        } = record.operation;
        assert_eq!(
            (kind, data, latency),
            (OperationKind::Load, Some(0xaa_0000_0040), Some(300))
        );
        assert!(record.operation.missed_l1() && !record.operation.missed_tlb());
    }

    #[test]
    fn a_record_that_is_cut_anywhere_is_damaged_and_no_more() {
        for length in 1..LOAD.len() {
            let found = decode(&[LOAD, &[0; 3], &LOAD[..length]].concat());
            assert_eq!(found, [decode(LOAD)[0], Err(Damaged)], "{length}");
        }
    }

    #[test]
    fn a_byte_that_is_no_packet_spoils_only_its_own_record() {
        let found = decode(&[&LOAD[..9], &[0x04], &LOAD[9..], LOAD].concat());
        assert_eq!(found, [Err(Damaged), decode(LOAD)[0]]);
    }
}
