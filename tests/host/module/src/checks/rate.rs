// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The governor, the audit's rate check and the phases together, against a simulated task.

use crate::{
    overflow::governor::{
        phase::{left_of, Phases},
        rate_check::{RateCheck, Reading, Running},
        Governor, Interval,
    },
    stream::rate::Rate,
};

const HERTZ: u32 = 4000;
const MS: u64 = 1_000_000;
const BURST: u64 = 32;
const STEP_NS: u64 = 1000;
const AUDIT_NS: u64 = 40 * MS;

/// A task that runs for `slice_ns` and then sleeps for `sleep_ns`.
struct Task {
    slice_ns: u64,
    sleep_ns: u64,
    governor: Governor,
    check: RateCheck,
    seen: Reading,
    time: u64,
    /// The running period, and the events in it so far.
    period: u32,
    count: f64,
    /// The time and the overflows at the last review.
    reviewed: (u64, u64),
}

impl Task {
    fn new(slice_ns: u64, sleep_ns: u64, period: u32) -> Self {
        Self {
            slice_ns,
            sleep_ns,
            governor: Governor::new(Rate::Hertz(HERTZ), period, 25, None),
            check: RateCheck::new(Reading::default()),
            seen: Reading::default(),
            time: 0,
            period,
            count: 0.0,
            reviewed: (0, 0),
        }
    }

    /// Goes on for `ns`, and returns the samples for each second that it ran.
    fn run(&mut self, ns: u64, events_per_second: f64) -> f64 {
        let before = self.seen;
        for _ in 0..ns / STEP_NS {
            self.time += STEP_NS;
            if self.time % (self.slice_ns + self.sleep_ns) < self.slice_ns {
                self.seen.running.ns += STEP_NS;
                self.count += events_per_second * STEP_NS as f64 / 1e9;
                if self.count >= self.period.into() {
                    self.overflow();
                }
            }
            if self.time % AUDIT_NS == 0 {
                self.audit();
            }
        }
        let seconds = (self.seen.running.ns - before.running.ns) as f64 / 1e9;
        (self.seen.overflows - before.overflows) as f64 / seconds
    }

    fn overflow(&mut self) {
        self.seen.overflows += 1;
        self.seen.events += self.count as u64;
        self.count = self.count.fract();
        let (ns, overflows) = (
            self.time - self.reviewed.0,
            self.seen.overflows - self.reviewed.1,
        );
        let is_calm = self.governor.is_calm();
        let span = if is_calm { 16 * MS } else { MS };
        if ns >= span
            || self
                .governor
                .burst(is_calm)
                .is_some_and(|most| overflows >= most)
        {
            let slice = |time| time / (self.slice_ns + self.sleep_ns);
            self.governor.review(&Interval {
                ns,
                overflows,
                busy_ns: 0,
                unbroken: slice(self.time) == slice(self.reviewed.0),
                sharers: 1,
            });
            self.reviewed = (self.time, self.seen.overflows);
        }
        self.period = self.governor.next_period();
    }

    fn audit(&mut self) {
        self.seen.period = self.governor.period();
        let Some(correction) = self.check.review(HERTZ, 1, self.seen) else {
            return;
        };
        self.governor.correct(correction.period);
        let (done, period) = (self.count as u32, correction.period);
        let left = left_of(period, done.into(), self.period - done);
        if let Some(left) = left.filter(|_| correction.is_urgent) {
            (self.period, self.count) = (period, (period - left).into());
        }
    }
}

fn assert_near(rate: f64) {
    assert!((rate / f64::from(HERTZ) - 1.0).abs() < 0.3, "{rate} Hz");
}

#[test]
fn the_rate_comes_back_within_four_audits_when_the_event_gets_rare() {
    for slice_ns in [MS / 10, 4 * MS, 10_000 * MS] {
        let mut task = Task::new(slice_ns, MS / 100, 1);
        task.run(10 * MS, 1e8);
        assert_near(task.run(90 * MS, 1e8));
        task.run(4 * AUDIT_NS, 1e5);
        assert_near(task.run(100 * MS, 1e5));
    }
}

#[test]
fn a_sudden_rise_costs_a_few_bursts_of_samples() {
    let mut task = Task::new(4 * MS, MS / 100, 25);
    assert_near(task.run(100 * MS, 1e5));
    let samples = task.run(5 * MS, 1e8) * 0.005;
    assert!(samples < (20 + 4 * BURST) as f64, "{samples}");
    assert_near(task.run(50 * MS, 1e8));
}

#[test]
fn sleep_does_not_raise_the_rate_of_a_burst() {
    // The first guess is right, far too low, or far too high.
    for period in [250_000, 1, 20_000_000] {
        let mut task = Task::new(MS / 5, 20 * MS, period);
        task.run(3000 * MS, 1e9);
        assert_near(task.run(2000 * MS, 1e9));
    }
}

#[test]
fn the_rate_does_not_lock_onto_a_program_that_a_timer_drives() {
    let mut task = Task::new(10_000 * MS, 1, 250_000);
    // The samples in each tenth of a round that takes a millisecond.
    let mut tenths = [0u64; 10];
    for step in 0..10_000 {
        let before = task.seen.overflows;
        task.run(MS / 10, 1e9);
        tenths[step % 10] += task.seen.overflows - before;
    }
    assert!(
        tenths.iter().all(|&samples| samples.abs_diff(400) < 40),
        "{tenths:?}"
    );
}

#[test]
fn a_running_time_that_is_mostly_doubt_leads_back_to_the_first_guess() {
    // Four audits of a CPU that is busy for a hundredth of the time, of which the kernel saw none.
    let reading = |period| Reading {
        running: Running {
            ns: 0,
            doubt_ns: 4 * AUDIT_NS / 16,
        },
        overflows: 1_600_000 / u64::from(period),
        events: 1_600_000,
        period,
    };
    let corrected = |period| {
        let correction = RateCheck::new(Reading::default()).review(HERTZ, 250_000, reading(period));
        correction.map(|correction| correction.period)
    };
    assert_eq!([250_000, 50_000].map(corrected), [None, Some(250_000)]);
}

#[test]
fn short_lives_are_sampled_in_proportion_from_their_first_event_to_their_last() {
    const PERIOD: u32 = 250_000;
    const TASKS: u32 = 400;
    for life in [
        PERIOD / 4,
        PERIOD / 2,
        PERIOD - 1,
        PERIOD,
        PERIOD * 3 / 2,
        PERIOD * 4,
    ] {
        let (phases, mut samples) = (Phases::default(), [0u32; 2]);
        for _ in 0..TASKS {
            let first = PERIOD - phases.head_start(PERIOD);
            for at in (first..=life).step_by(PERIOD as usize) {
                samples[usize::from(at > life / 2)] += 1;
            }
        }
        let due = f64::from(TASKS) * f64::from(life / 2) / f64::from(PERIOD);
        assert!(
            samples.iter().all(|&n| (f64::from(n) - due).abs() <= 2.0),
            "{samples:?} for {due}"
        );
    }
}

#[test]
fn with_jitter_the_weights_of_short_lives_add_up_to_their_length() {
    const PERIOD: u32 = 250_000;
    const TASKS: u32 = 200_000;
    for life in (2..12).map(|quarters| PERIOD / 4 * quarters) {
        let mut governor = Governor::new(Rate::Period(PERIOD), PERIOD, 25, Some(1));
        let (phases, mut weight) = (Phases::default(), 0.0);
        for _ in 0..TASKS {
            let mut period = governor.begin();
            let mut at = period - phases.head_start(period);
            while at <= life {
                weight += f64::from(period);
                period = governor.next_period();
                at += period;
            }
        }
        let part = weight / f64::from(TASKS) / f64::from(life);
        assert!((part - 1.0).abs() < 0.003, "{part} of {life}");
    }
}
