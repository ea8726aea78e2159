// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs an atomic increment on a model CPU whose interrupts clear the exclusive monitor.

use crate::overflow::sampler::exclusive::{Code, Stepper, SHORT_PERIOD};

const NOP: u32 = 0xd503_201f;
const LDXR: u32 = 0xc85f_7c20;
/// Its status goes to w2.
const STXR: u32 = 0xc802_7c20;
const CBNZ_BACK: u32 = 0x35ff_ffa2;
const B_BACK: u32 = 0x17ff_fffb;
const CASP: u32 = 0x4820_7c82;
const LOOP: [u32; 6] = [NOP, LDXR, NOP, STXR, CBNZ_BACK, B_BACK];

#[derive(Default)]
struct Cpu {
    at: usize,
    monitor: bool,
    failed: bool,
    retired: u64,
    stores: u32,
    /// Cycles already spent on the current instruction, which an interrupt throws away.
    spent: u32,
}

impl Cpu {
    fn cycle(&mut self, latency: u32) {
        self.spent += 1;
        if self.spent < latency {
            return;
        }
        (self.spent, self.retired) = (0, self.retired + 1);
        self.at = match LOOP[self.at] {
            LDXR => {
                self.monitor = true;
                self.at + 1
            }
            STXR => {
                self.failed = !std::mem::take(&mut self.monitor);
                self.stores += u32::from(!self.failed);
                self.at + 1
            }
            CBNZ_BACK if self.failed => 1,
            B_BACK => 0,
            _ => self.at + 1,
        };
    }
}

impl Code for Cpu {
    fn instruction(&self, address: u64) -> Option<u32> {
        LOOP.get(address as usize / 4).copied()
    }

    fn register(&self, number: u32) -> u64 {
        if number == 2 {
            self.failed.into()
        } else {
            self.retired
        }
    }
}

/// The stores that succeed in 2,000 interrupts.
fn stores(period: u32, latency: u32, mut next: impl FnMut(&Cpu) -> u32) -> u32 {
    let (mut cpu, mut step) = (Cpu::default(), period);
    for _ in 0..2000 {
        (0..step).for_each(|_| cpu.cycle(latency));
        (cpu.monitor, cpu.spent) = (false, 0);
        step = next(&cpu);
    }
    cpu.stores
}

#[test]
fn the_model_livelocks_without_help() {
    assert_eq!(stores(1, 1, |_| 1), 0);
}

#[test]
fn every_short_period_gets_through_at_every_latency() {
    for period in 1..=SHORT_PERIOD {
        for latency in [1, 2, 5, 40] {
            let mut stepper = Stepper::new(true);
            let done = stores(period, latency, |cpu| {
                stepper.stretch(period, cpu.at as u64 * 4, cpu)
            });
            assert!(
                done >= 20,
                "{done} stores at period {period} and latency {latency}"
            );
        }
    }
}

#[test]
fn unreadable_code_gets_through_too() {
    let mut stepper = Stepper::new(true);
    assert!(stores(1, 1, |_| stepper.stretch_blindly(1)) > 0);
}

#[test]
fn period_one_skips_exactly_the_sequence() {
    let mut stepper = Stepper::new(true);
    let steps = [0, 1, 4, 5].map(|at| stepper.stretch(1, at * 4, &Cpu::default()));
    assert_eq!(steps, [1, 3, 1, 1]);
}

#[test]
fn compare_and_swap_is_no_sequence() {
    struct Lse;
    impl Code for Lse {
        fn instruction(&self, _: u64) -> Option<u32> {
            Some(CASP)
        }
        fn register(&self, _: u32) -> u64 {
            0
        }
    }
    assert_eq!(Stepper::new(true).stretch(1, 4, &Lse), 1);
}
