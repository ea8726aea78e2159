// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::{
    abi::PMI_MAX_PERIOD,
    overflow::governor::{
        cost::{Costs, Speed, Work},
        Governor, Interval,
    },
    stream::rate::Rate,
};

const COST: u64 = 700;

/// A millisecond or more of a program that makes an event every `ns_per_event`.
fn interval(governor: &Governor, ns_per_event: u64) -> Interval {
    let each = u64::from(governor.period()) * ns_per_event + COST;
    let overflows = 1_000_000u64.div_ceil(each);
    Interval {
        ns: overflows * each,
        overflows,
        busy_ns: overflows * COST,
        unbroken: true,
        sharers: 1,
    }
}

fn settle(governor: &mut Governor, ns_per_event: u64) -> Interval {
    (0..30).for_each(|_| governor.review(&interval(governor, ns_per_event)));
    interval(governor, ns_per_event)
}

#[test]
fn it_holds_any_share() {
    for share in [1, 5, 25, 50, 90] {
        let mut governor = Governor::new(Rate::Period(1), 1, share, None);
        let last = settle(&mut governor, 1);
        let got = 100.0 * last.busy_ns as f64 / last.ns as f64;
        assert!((got - f64::from(share)).abs() < 0.5, "{got}% for {share}%");
        assert!(governor.is_throttling());
    }
}

#[test]
fn a_rate_beyond_reach_leaves_the_program_some_time() {
    // Two million samples would take 1.4 s of each second, and a million 0.7 s.
    for (hertz, periods, is_throttled) in [(2_000_000, 20..40, true), (1_000_000, 290..320, false)]
    {
        let mut governor = Governor::new(Rate::Hertz(hertz), 1000, 100, None);
        for _ in 0..30 {
            settle(&mut governor, 1);
        }
        assert!(
            periods.contains(&governor.period()),
            "{}",
            governor.period()
        );
        assert_eq!(governor.is_throttling(), is_throttled);
    }
}

#[test]
fn events_on_one_cpu_together_keep_within_the_largest_share() {
    for shares in [[25; 7].as_slice(), &[5, 25], &[10, 50, 50]] {
        let new = |&share| Governor::new(Rate::Period(100), 100, share, None);
        let mut governors: Vec<Governor> = shares.iter().map(new).collect();
        let mut total = 0.0;
        for _ in 0..30 {
            // The program gets a millisecond, with an event each nanosecond.
            let overflows = |governor: &Governor| 1_000_000 / u64::from(governor.period());
            let busy_ns: u64 = governors.iter().map(|g| overflows(g) * COST).sum();
            for governor in &mut governors {
                governor.review(&Interval {
                    ns: 1_000_000 + busy_ns,
                    overflows: overflows(governor),
                    busy_ns: overflows(governor) * COST,
                    unbroken: true,
                    sharers: shares.len() as u32,
                });
            }
            total = 100.0 * busy_ns as f64 / (1_000_000 + busy_ns) as f64;
        }
        let mean = f64::from(shares.iter().sum::<u32>()) / shares.len() as f64;
        assert!((total - mean).abs() < 1.0, "{total}% for {shares:?}");
    }
}

#[test]
fn a_rate_has_jitter_only_while_tasks_are_brief() {
    let has_jitter_after = |governor: &mut Governor, births_in_32_overflows| {
        for _ in 0..10 {
            governor.review(&Interval {
                ns: 8_000_000,
                overflows: 32,
                busy_ns: 0,
                unbroken: false,
                sharers: 1,
            });
            for _ in 0..births_in_32_overflows {
                governor.begin();
            }
        }
        (0..9).any(|_| governor.varied_period() != governor.period())
    };
    let mut governor = Governor::new(Rate::Hertz(4000), 250_000, 25, None);
    let seen = [1, 8, 1].map(|births| has_jitter_after(&mut governor, births));
    assert_eq!(seen, [false, true, false]);

    let mut fixed = Governor::new(Rate::Period(250_000), 250_000, 25, None);
    assert!(!has_jitter_after(&mut fixed, 8));
    let mut asked = Governor::new(Rate::Hertz(4000), 250_000, 25, Some(1));
    assert!(has_jitter_after(&mut asked, 0));
}

#[test]
fn a_rate_locks_onto_no_short_loop() {
    // Each of these divides the period, and its shift or nearly so.
    for length in [500, 2500, 5000, 6250, 10_000, 31_250, 50_000] {
        let mut governor = Governor::new(Rate::Hertz(4000), 250_000, 100, None);
        let (mut time, mut in_first_tenth) = (0, 0);
        for _ in 0..100 {
            let began = time;
            for _ in 0..32 {
                time += u64::from(governor.next_period());
                in_first_tenth += u32::from(time % length < length / 10);
            }
            governor.review(&Interval {
                ns: time - began,
                overflows: 32,
                busy_ns: 0,
                unbroken: false,
                sharers: 1,
            });
        }
        // Three standard deviations, and the first 32, which are still locked.
        assert!(
            in_first_tenth.abs_diff(320) < 80,
            "{in_first_tenth} in {length}"
        );
        assert!(!governor.is_throttling() && time.abs_diff(810_000_000) < 4_000_000);
    }
}

#[test]
fn the_share_holds_at_another_clock_rate_than_the_probes() {
    // A sample takes `COST` at the highest rate, which the kernel calls 1024.
    for (probed, now) in [(256, 1024), (1024, 300), (400, 400)] {
        let cost_at = |speed: u32| COST * 1024 / u64::from(speed);
        let speed = Speed::new(Costs::new(cost_at(probed), 0, 0, false), None, probed);
        let mut governor = Governor::new(Rate::Period(1), 1, 25, None);
        let mut share = 0.0;
        for _ in 0..30 {
            let each = u64::from(governor.period()) + cost_at(now);
            let plain = 1_000_000 / each;
            let work = Work {
                plain,
                ..Default::default()
            };
            governor.review(&Interval {
                ns: plain * each,
                overflows: plain,
                busy_ns: speed.ns(&work, true, now),
                unbroken: true,
                sharers: 1,
            });
            share = 100.0 * cost_at(now) as f64 / each as f64;
        }
        assert!(
            (share - 25.0).abs() < 0.5,
            "{share}% at {now}, probed at {probed}"
        );
    }
}

#[test]
fn it_narrows_again_when_the_event_gets_rare() {
    let mut governor = Governor::new(Rate::Period(100), 100, 25, None);
    settle(&mut governor, 1);
    assert!(governor.period() > 2000);
    settle(&mut governor, 1000);
    assert_eq!((governor.period(), !governor.is_throttling()), (100, true));
}

#[test]
fn a_full_share_leaves_the_period_alone() {
    let mut governor = Governor::new(Rate::Period(1), 1, 100, None);
    settle(&mut governor, 1);
    assert_eq!(governor.period(), 1);
}

#[test]
fn it_holds_a_rate() {
    for (hertz, first) in [(10, 1), (1000, 1), (4000, 100_000_000), (50_000, 7)] {
        let mut governor = Governor::new(Rate::Hertz(hertz), first, 25, None);
        let last = settle(&mut governor, 3);
        let got = last.overflows as f64 * 1e9 / last.ns as f64;
        assert!(
            (got / f64::from(hertz) - 1.0).abs() < 0.01,
            "{got} Hz for {hertz}"
        );
    }
}

#[test]
fn time_off_the_cpu_does_not_shorten_the_period() {
    let mut governor = Governor::new(Rate::Hertz(1000), 1_000_000, 25, None);
    governor.review(&Interval {
        ns: 900_000_000,
        overflows: 1,
        busy_ns: COST,
        unbroken: false,
        sharers: 1,
    });
    assert_eq!(governor.period(), 1_000_000);
}

#[test]
fn only_unbroken_crowding_is_a_livelock() {
    let mut governor = Governor::new(Rate::Period(10), 10, 100, None);
    (0..100).for_each(|n| governor.crowded(2 * n, 400));
    assert_eq!(governor.period(), 10);
    (1000..1008).for_each(|n| governor.crowded(n, 400));
    assert!(governor.tolerable_skid() >= 400 && governor.is_throttling());
}

#[test]
fn jitter_spreads_evenly_round_the_period() {
    let mut governor = Governor::new(Rate::Period(1000), 1000, 100, Some(42));
    let periods: Vec<u32> = (0..100_000).map(|_| governor.next_period()).collect();
    assert_eq!(
        periods.iter().min().zip(periods.iter().max()),
        Some((&750, &1250))
    );
    assert!((periods.iter().sum::<u32>() / 100_000).abs_diff(1000) <= 2);
}

#[test]
fn no_input_makes_it_panic_or_leave_the_range() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut wild = || random.u64(..) >> random.u32(0..64);
    for _ in 0..2000 {
        let period = (wild() as u32).clamp(1, PMI_MAX_PERIOD);
        let rate = if wild() % 2 == 0 {
            Rate::Period(period)
        } else {
            Rate::Hertz(period)
        };
        let mut governor = Governor::new(rate, period, (wild() % 100) as u32 + 1, Some(period));
        for ordinal in 0..20 {
            governor.review(&Interval {
                ns: wild(),
                overflows: wild(),
                busy_ns: wild(),
                unbroken: true,
                sharers: 1,
            });
            governor.crowded(ordinal, wild() as u32);
            assert!((1..=PMI_MAX_PERIOD).contains(&governor.next_period()));
        }
    }
}
