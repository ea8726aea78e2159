// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk of a guest's stack, against made-up memory.

use std::collections::HashMap;

use crate::abi::*;
use crate::arch::{frames::Start, pstate::Pstate};
use crate::guest::space::{System, MAX_PAGES};
use crate::guest::stack;
use crate::guest::tables::{Tables, Width};
use crate::made_up::{walk_anything, Host, GUEST_PAGES};

const EL1: Pstate = Pstate(5);
const UPPER: u64 = 0xffff_ff80_0000_0000;
/// 39 bits and 4K pages in both halves.
const TCR: u64 = 25 | 25 << 16 | 2 << 30;

/// A guest whose memory is mapped at the start of both halves, by one block.
fn guest(words: &[(u64, u64)]) -> (Host, System) {
    let mut host = Host::new(vec![0; GUEST_PAGES * 512]);
    for &(address, word) in [(0, 0x401)].iter().chain(words) {
        host.guest[(address & 0xf_ffff) as usize / 8] = word;
    }
    let system = System {
        sctlr: 1,
        tcr: TCR,
        ..System::default()
    };
    (host, system)
}

#[test]
fn a_kernels_frames_lead_through_an_interrupt_into_the_program() {
    // Where Linux has the empty frame record in its saved registers, before and since 6.13.
    for record_at in [304, 296] {
        let (inner, outer) = (UPPER + 0x2000, UPPER + 0x2400);
        let mut words = vec![(0x1000, inner + record_at), (0x1008, UPPER + 0x11)];
        if record_at == 296 {
            words.extend([(inner + 312, 2), (inner + 232, outer + 296)]);
            words.extend([(inner + 256, UPPER + 0x22), (outer + 312, 1)]);
        } else {
            words.extend([(inner + 304, outer + 304), (inner + 312, UPPER + 0x22)]);
        }
        words.extend([
            (outer + 232, 0x3000),
            (outer + 240, 0x44),
            (outer + 256, 0x33),
        ]);
        words.push((0x3008, 0x12 << 48 | 0x55));
        let (host, system) = guest(&words);
        let start = Start {
            pc: UPPER,
            pstate: EL1,
            frame_pointer: UPPER + 0x1000,
            link: UPPER ^ 0x21 << 48 | 0x66,
        };
        let mut frames = [0; 8];
        let walked = stack::walk(&mut host.space(system), start, &mut frames);
        assert_eq!(
            (walked.kernel, walked.user, walked.end),
            (2, 2, PMI_END_ROOT)
        );
        assert_eq!(frames[..4], [UPPER + 0x11, UPPER + 0x22, 0x33, 0x55]);
        assert_eq!((walked.kernel_link, walked.user_link), (UPPER + 0x66, 0x44));
    }
}

#[test]
fn only_readable_normal_ram_is_read() {
    let (host, system) = guest(&[]);
    let is_read = |page: usize| host.space(system).word(page as u64 * 4096).is_some();
    assert!((0..GUEST_PAGES).all(is_read));
    // After the guest's own come a device, uncached memory, a write-only page, what is not RAM, and
    // nothing.
    assert!(!(GUEST_PAGES..GUEST_PAGES + 5).any(is_read));
}

#[test]
fn a_cycle_between_two_pages_ends_at_the_limit_of_pages() {
    let (first, second) = (UPPER + 0x1000, UPPER + 0x2000);
    let (host, system) = guest(&[(first, second), (second, first)]);
    let start = Start {
        pc: UPPER,
        pstate: EL1,
        frame_pointer: first,
        link: UPPER,
    };
    let walked = stack::walk(&mut host.space(system), start, &mut [0; 256]);
    assert_eq!(walked.kernel, MAX_PAGES as usize);
    assert_eq!(walked.end, PMI_END_UNREADABLE);
}

#[test]
fn the_top_of_a_52_bit_address_is_found_in_each_format() {
    const HIGH: u64 = 0xd << 48;
    let cases = [
        (12, Width::Lpa2, 1 << 48 | 3 << 8, 1 << 59),
        (14, Width::Lpa2, 1 << 48 | 3 << 8, 1 << 59 | 2 << 14),
        (16, Width::Lpa, 0xd << 12, 6 << 32 | 1 << 14),
    ];
    for (page_bits, width, high, tcr) in cases {
        let tables = Tables::of_stage_1(tcr | 12, 0x10000 | 0xd << 2, false).unwrap();
        assert_eq!((tables.page_bits, tables.width), (page_bits, width));
        let memory = HashMap::from([(HIGH | 0x10000, high | 0x10000 | 3)]);
        let leaf = tables.translate(8, |_, at| memory.get(&at).copied());
        assert_eq!(leaf.unwrap().address, HIGH | 0x10008);
    }
}

#[test]
fn reserved_and_disabled_tables_are_refused() {
    for tcr in [
        TCR | 3 << 14,
        TCR | 1 << 7,
        TCR & !63,
        TCR & !63 | 12,
        TCR | 63,
    ] {
        assert!(Tables::of_stage_1(tcr, 0, false).is_none(), "{tcr:#x}");
    }
}

#[test]
fn made_up_tables_never_lead_outside_the_guest() {
    let (mut random, mut deepest) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut bytes = vec![0; 512];
        random.fill(&mut bytes);
        deepest = deepest.max(walk_anything(&bytes));
    }
    assert!(deepest > 20, "{deepest}");
}
