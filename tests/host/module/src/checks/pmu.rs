// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The counters' rules, against a register model. QEMU has no `PMZR_EL0`.

use crate::arch::pmu::{reenable, CommonEvents, Registers, Version};

struct Model {
    has_pmzr: bool,
    is_at_el2: bool,
    enabled: u64,
    /// Thirty-one event counters, then the cycle counter and the instruction counter.
    counters: [u64; 33],
    accesses: u32,
}

impl Registers for Model {
    fn write_counter(&mut self, index: u32, value: u64) {
        self.accesses += 1;
        self.counters[index as usize] = value;
    }

    fn write_pmzr(&mut self, mask: u64) {
        assert!(self.has_pmzr, "PMZR_EL0 is undefined here");
        assert!(self.is_at_el2, "this traps to a hypervisor that dies of it");
        assert_eq!(mask >> 33, 0, "these bits are reserved");
        self.accesses += 1;
        (0..33)
            .filter(|n| mask >> n & 1 != 0)
            .for_each(|n| self.counters[n] = 0);
    }

    fn read_pmcntenset(&self) -> u64 {
        self.enabled
    }

    fn write_pmcntenset(&mut self, mask: u64) {
        self.enabled |= mask;
    }

    fn is_at_el2(&self) -> bool {
        self.is_at_el2
    }
}

impl Model {
    fn new(has_pmzr: bool, is_at_el2: bool) -> Self {
        Self {
            has_pmzr,
            is_at_el2,
            enabled: 0b01,
            counters: [7; 33],
            accesses: 0,
        }
    }
}

#[test]
fn opening_a_window_zeroes_our_counters_and_leaves_perfs() {
    let mut random = fastrand::Rng::with_seed(4);
    for (version, has_pmzr) in [
        (1, false),
        (6, false),
        (8, false),
        (9, true),
        (10, true),
        (15, false),
    ] {
        for _ in 0..200 {
            let mask = random.u64(1..1 << 33);
            let mut model = Model::new(has_pmzr, true);
            Version(version).zero(&mut model, mask);
            assert_eq!(
                model.counters,
                std::array::from_fn(|n| 7 * (!mask >> n & 1))
            );
            assert_eq!(model.accesses, if has_pmzr { 1 } else { mask.count_ones() });
        }
    }
}

#[test]
fn a_kernel_at_el1_zeroes_without_pmzr() {
    let mut model = Model::new(true, false);
    Version(9).zero(&mut model, 0b101);
    assert_eq!(model.counters[..4], [0, 7, 0, 7]);
}

#[test]
fn reenabling_starts_no_counter_that_perf_has_stopped() {
    let mut model = Model::new(false, false);
    reenable(&mut model, 0b11);
    assert_eq!(model.enabled, 0b01);
}

#[test]
fn a_preload_overflows_at_the_counters_own_width() {
    assert_eq!(Version(4).preload(0, 1000), 0xffff_fc18);
    assert_eq!(Version(4).preload(31, 1000), 0xffff_ffff_ffff_fc18);
    assert_eq!(Version(6).preload(0, 1000), 0xffff_ffff_ffff_fc18);
}

#[test]
fn only_common_events_are_looked_up() {
    let events = CommonEvents {
        base: 1 << 0x11 | 1 << 0x1e,
        extended: 1 << 5,
    };
    let allowed = |version, code| events.allow(Version(version), code);
    assert!([0x11, 0x40, 0x4005, 0x8000]
        .iter()
        .all(|&code| allowed(4, code)));
    assert!([0x08, 0x1e, 0x3f, 0x4004]
        .iter()
        .all(|&code| !allowed(4, code)));
    assert!(!allowed(1, 0x411));
}
