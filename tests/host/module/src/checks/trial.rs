// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The test overflow, against a GIC that delivers late. QEMU's delivers at once.

use crate::overflow::probe::trial::{cost_ns, Failure, Wire};
use std::cell::Cell;

const COST_NS: u64 = 330;

#[derive(Default)]
struct Model {
    hertz: u64,
    /// How many of the prober's accesses pass before the interrupt. `None`: it never comes.
    delay: Option<u32>,
    countdown: Cell<Option<u32>>,
    is_raised: Cell<bool>,
    arrivals: Cell<u64>,
    ns: Cell<u64>,
}

impl Model {
    fn new(hertz: u64, delay: Option<u32>) -> Self {
        Self {
            hertz,
            delay,
            ..Default::default()
        }
    }

    /// The interrupt may come just before any access.
    fn step(&self) {
        let countdown = self.countdown.get();
        self.countdown.set(countdown.and_then(|n| n.checked_sub(1)));
        self.ns.set(self.ns.get() + 1);
        if countdown == Some(0) {
            self.is_raised.set(false);
            self.arrivals.set(self.arrivals.get() + 1);
            // A timer tick gets into every seventh.
            let tick = if self.arrivals.get() % 7 == 0 {
                5000
            } else {
                0
            };
            self.ns.set(self.ns.get() + COST_NS + tick);
        }
    }
}

impl Wire for Model {
    fn ticks_per_second(&self) -> u64 {
        self.hertz
    }

    fn ticks(&self) -> u64 {
        self.step();
        self.ns.get() * self.hertz / 1_000_000_000
    }

    fn raise(&self) -> Option<u64> {
        self.ns.set(self.ns.get() + 61);
        let before = self.ticks();
        self.is_raised.set(true);
        self.countdown.set(self.delay);
        Some(before)
    }

    fn is_raised(&self) -> bool {
        self.step();
        self.is_raised.get()
    }

    fn arrivals(&self) -> u64 {
        self.step();
        self.arrivals.get()
    }
}

#[test]
fn an_overflow_that_arrives_between_any_two_reads_counts() {
    for delay in 0..12 {
        let cost = cost_ns(&Model::new(1_000_000_000, Some(delay)));
        assert!(
            cost.is_ok_and(|ns| ns.abs_diff(COST_NS) < 20),
            "{delay}: {cost:?}"
        );
    }
}

#[test]
fn a_slow_timer_gives_the_cost_to_within_a_fraction_of_a_tick() {
    for hertz in [19_200_000, 24_000_000, 25_000_000, 54_000_000] {
        let cost = cost_ns(&Model::new(hertz, Some(0))).unwrap();
        assert!(
            cost.abs_diff(COST_NS) < COST_NS / 25,
            "{cost} ns at {hertz} Hz"
        );
    }
}

#[test]
fn a_line_that_leads_nowhere_is_silent() {
    assert_eq!(cost_ns(&Model::new(19_200_000, None)), Err(Failure::Silent));
}
