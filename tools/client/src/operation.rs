// SPDX-License-Identifier: MIT OR Apache-2.0

//! The extension in which a recording keeps what SPE saw of an operation. The device never gives it.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::pmi_extension;
use crate::Wire;

/// Tags from here up are left to the tools.
pub(crate) const TAG: u8 = 128;

const HAS_LATENCY: u16 = 1;
const HAS_DATA: u16 = 2;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Raw {
    extension: pmi_extension,
    known: u16,
    latency: u16,
    events: u64,
    data: u64,
}

/// What an operation does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum OperationKind {
    #[default]
    Other,
    Load,
    Store,
    Branch,
}

/// One operation that SPE followed through the pipeline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// What it does.
    pub kind: OperationKind,
    /// The bits of SPE's events packet.
    pub events: u64,
    /// Cycles from its dispatch to its completion. It saturates.
    pub latency: Option<u16>,
    /// The virtual address that it loaded or stored, without a tag.
    pub data: Option<u64>,
}

impl Operation {
    fn had(&self, event: u32) -> bool {
        (self.events >> event) & 1 != 0
    }

    /// Whether it refilled the first data cache.
    pub fn missed_l1(&self) -> bool {
        self.had(3)
    }

    /// Whether it walked the page tables.
    pub fn missed_tlb(&self) -> bool {
        self.had(5)
    }

    /// Whether it was a branch that was mispredicted.
    pub fn was_mispredicted(&self) -> bool {
        self.had(7)
    }

    /// Whether it missed the last cache.
    pub fn missed_llc(&self) -> bool {
        self.had(9)
    }

    /// Appends it as an extension.
    pub fn append_to(&self, output: &mut Vec<u8>) {
        let raw = Raw {
            extension: pmi_extension {
                size: size_of::<Raw>() as u16,
                tag: TAG,
                value: self.kind as u8,
            },
            known: self.latency.map_or(0, |_| HAS_LATENCY) | self.data.map_or(0, |_| HAS_DATA),
            latency: self.latency.unwrap_or(0),
            events: self.events,
            data: self.data.unwrap_or(0),
        };
        output.extend_from_slice(Wire::as_bytes(&raw));
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let raw = <Raw as Wire>::read_from(bytes)?;
        Some(Self {
            kind: match raw.extension.value {
                1 => OperationKind::Load,
                2 => OperationKind::Store,
                3 => OperationKind::Branch,
                _ => OperationKind::Other,
            },
            events: raw.events,
            latency: (raw.known & HAS_LATENCY != 0).then_some(raw.latency),
            data: (raw.known & HAS_DATA != 0).then_some(raw.data),
        })
    }
}
