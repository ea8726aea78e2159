// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A host's memory with one small guest in it. A read of anything else fails the test.

use std::cell::Cell;

use crate::arch::{frames::Start, pstate::Pstate};
use crate::guest::space::{Physical, Space, System, MAX_PAGES};
use crate::guest::stack;
use crate::guest::tables::{Tables, Width, MAX_LEVELS};

pub(crate) const GUEST_PAGES: usize = 32;
const TABLE: u64 = 0x1000;
const GUEST: u64 = 0x100_0000;
const SECRET: u64 = 0x200_0000;
const NOT_RAM: u64 = 0x300_0000;
const DEPTH: usize = 64;

pub(crate) struct Host {
    pub(crate) guest: Vec<u64>,
    reads: Cell<usize>,
}

impl Physical for Host {
    fn is_ram(&self, address: u64) -> bool {
        address < NOT_RAM
    }

    unsafe fn word(&self, address: u64) -> Option<u64> {
        self.reads.set(self.reads.get() + 1);
        if !(TABLE..TABLE + 4096).contains(&address) {
            return Some(self.guest[(address - GUEST) as usize / 8]);
        }
        let page = |to, attribute: u64, access: u64| to | attribute << 2 | access << 6 | 3;
        let others = [
            page(SECRET, 1, 3),
            page(SECRET, 5, 3),
            page(SECRET, 0xf, 2),
            page(NOT_RAM, 0xf, 3),
        ];
        let index = (address - TABLE) / 8;
        Some(match (index as usize).checked_sub(GUEST_PAGES) {
            None => page(GUEST + index * 4096, [0xf, 6][index as usize % 2], 1),
            Some(other) => others.get(other).copied().unwrap_or(0),
        })
    }
}

impl Host {
    pub(crate) fn new(guest: Vec<u64>) -> Self {
        let reads = Cell::new(0);
        Self { guest, reads }
    }

    pub(crate) fn space(&self, system: System) -> Space<'_, Self> {
        let stage_2 = Tables {
            root: TABLE,
            input_bits: 21,
            page_bits: 12,
            levels: 1,
            width: Width::Narrow,
        };
        // SAFETY: `word` has that table, and checks every read.
        unsafe { Space::new(self, stage_2, system) }
    }
}

/// Makes a guest's registers and memory of `bytes`, walks its stack, and returns the frames' number.
pub(crate) fn walk_anything(bytes: &[u8]) -> usize {
    // Few random words would lead anywhere, so most are bent into pointers and descriptors.
    let near = |word: u64| word >> 8 & (2 * GUEST_PAGES as u64 * 4096 - 1) >> (word >> 4 & 3);
    let bend = |word: u64| match word % 8 {
        0..=2 => near(word) & !0xfff | 3,
        3 | 4 => near(word) & !7,
        5 => near(word) & !7 | u64::MAX << 30,
        6 => word >> 62,
        _ => word,
    };
    let raw = bytes.chunks_exact(8);
    let raw: Vec<u64> = raw
        .map(|word| u64::from_le_bytes(word.try_into().unwrap()))
        .collect();
    let [sctlr, tcr, ttbr0, ttbr1, pc, pstate, frame_pointer, link, _, ..] = raw[..] else {
        return 0;
    };
    let memory = raw[8..].iter().cycle().take(GUEST_PAGES * 512);
    let host = Host::new(memory.map(|&word| bend(word)).collect());
    let mut space = host.space(System {
        sctlr,
        tcr,
        ttbr0: bend(ttbr0),
        ttbr1: bend(ttbr1),
        ..System::default()
    });
    let start = Start {
        pc: bend(pc),
        pstate: Pstate(pstate & 0x14),
        frame_pointer: bend(frame_pointer),
        link,
    };
    let walked = stack::walk(&mut space, start, &mut [0; DEPTH]);
    stack::code_at(&mut space, start.pc);
    let most = MAX_PAGES as usize * (2 * MAX_LEVELS + 1) + 7 * (DEPTH + 2);
    assert!(host.reads.get() <= most && walked.kernel + walked.user <= DEPTH);
    walked.kernel + walked.user
}
