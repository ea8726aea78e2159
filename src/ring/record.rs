// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Packs the ABI's records into the 64-bit words of which a ring is made.

use crate::abi::*;

const _: () = assert!(cfg!(target_endian = "little"));

pub(crate) const SAMPLE_WORDS: usize = size_of::<pmi_sample>() / 8;
pub(crate) const DETAIL_WORDS: usize = size_of::<pmi_detail>() / 8;
pub(crate) const LOST_WORDS: usize = size_of::<pmi_lost>() / 8;
pub(crate) const CHAIN_WORDS: usize = size_of::<pmi_chain>() / 8;
pub(crate) const GUEST_WORDS: usize = size_of::<pmi_guest>() / 8;
pub(crate) const USER_STACK_WORDS: usize = size_of::<pmi_user_stack>() / 8;

/// A `pmi_header`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Header(pub(crate) u64);

impl Header {
    pub(crate) fn new(kind: u32, cpu: u32, words: usize) -> Self {
        Self(u64::from(cpu) << 32 | u64::from(kind) << 16).grown(words)
    }

    pub(crate) fn grown(self, words: usize) -> Self {
        Self(self.0.wrapping_add((words as u64) << 3))
    }

    pub(crate) fn with_flags(self, flags: u32) -> Self {
        Self(self.0 | u64::from(flags) << 24)
    }

    pub(crate) fn with_event(self, event: usize) -> Self {
        Self(self.0 | (event as u64) << 48)
    }

    pub(crate) fn with_mode(self, mode: u32) -> Self {
        Self(self.0 | u64::from(mode) << 56)
    }

    /// The record's size in bytes.
    pub(crate) fn size(self) -> u64 {
        self.0 & 0xffff
    }
}

/// A `pmi_sample`.
pub(crate) struct Sample {
    pub(crate) header: Header,
    pub(crate) time: u64,
    pub(crate) pc: u64,
    pub(crate) ids: (u32, u32),
    pub(crate) period: u32,
    pub(crate) sequence: u32,
    pub(crate) cgroup: u32,
    pub(crate) vmid: u16,
    pub(crate) skid: u16,
}

#[inline(always)]
pub(crate) fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Sample {
    #[inline(always)]
    pub(crate) fn words(&self) -> [u64; SAMPLE_WORDS] {
        [
            self.header.0,
            self.time,
            self.pc,
            pair(self.ids.0, self.ids.1),
            pair(self.period, self.sequence),
            pair(
                self.cgroup,
                u32::from(self.vmid) | u32::from(self.skid) << 16,
            ),
        ]
    }
}

pub(crate) fn detail_words(detail: &pmi_detail) -> [u64; DETAIL_WORDS] {
    let counts = u32::from_le_bytes([detail.nr_counts, detail.nr_kernel, detail.nr_user, 0]);
    [pair(counts, detail.window_length), detail.window_pc]
}

/// The first word of an extension of `words`. It ends with 32 bits of the extension's `own`.
#[inline(always)]
pub(crate) fn extension_word(words: usize, tag: u32, value: u32, own: u32) -> u64 {
    pair((words as u32) << 3 | tag << 16 | value << 24, own)
}

pub(crate) fn lost_words(cpu: u32, time: u64, count: u64) -> [u64; LOST_WORDS] {
    [Header::new(PMI_RECORD_LOST, cpu, LOST_WORDS).0, time, count]
}
