// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::ring::clock::Clock;

/// Reads the clock as the sampler does. `stolen` passes between the two readings of an anchor.
fn read(clock: &mut Clock, hertz: u64, ns: &mut u64, stolen: u64) -> u64 {
    let ticks = |ns: u64| (u128::from(ns) * u128::from(hertz) / 1_000_000_000) as u64 + 12345;
    clock.at(ticks(*ns)).unwrap_or_else(|| {
        let before = *ns;
        *ns += stolen;
        clock.anchor(before, ticks(*ns), true)
    })
}

#[test]
fn times_are_at_most_two_microseconds_early_and_a_tick_late() {
    let mut random = fastrand::Rng::with_seed(1);
    for hertz in [19_200_000, 24_000_000, 62_500_000, 1_000_000_000] {
        let (mut clock, mut ns) = (Clock::new(hertz), 5_000_000_000);
        for _ in 0..100_000 {
            ns += random.u64(0..300_000);
            let time = read(&mut clock, hertz, &mut ns, 0);
            assert!(
                time + 2000 >= ns && time <= ns + 1_000_000_000 / hertz,
                "{time} for {ns}"
            );
        }
    }
}

#[test]
fn anchors_become_rare_and_follow_a_clock_that_ntp_slews() {
    for ppm in [-500i64, -30, 0, 500] {
        let (mut clock, mut anchors) = (Clock::new(19_200_000), 0);
        for ticks in (1_000_000..20_200_000).step_by(4801) {
            let ns = (ticks as i64 * (1_000_000 + ppm) * 10 / 192_000) as u64;
            let time = clock.at(ticks).unwrap_or_else(|| {
                anchors += 1;
                clock.anchor(ns, ticks, true)
            });
            assert!((ns - 2000..=ns).contains(&time), "{time} for {ns}");
        }
        assert!(anchors < 40, "{anchors} in a second at {ppm} ppm");
    }
}

#[test]
fn a_change_of_rate_brings_short_anchors_back() {
    let mut clock = Clock::new(1_000_000_000);
    for ms in [1, 2, 4, 8, 16, 32, 64] {
        clock.anchor(ms * 1_000_000, ms * 1_000_000, true);
    }
    assert_eq!(clock.span(), 32_000_000);
    clock.anchor(96_008_000, 96_000_000, true);
    assert_eq!(clock.span(), 1_000_000);
}

#[test]
fn times_never_step_back_when_a_hypervisor_steals_the_cpu() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut clock, mut ns, mut last) = (Clock::new(62_500_000), 5_000_000_000, 0);
    for _ in 0..100_000 {
        ns += random.u64(0..100_000);
        let time = read(&mut clock, 62_500_000, &mut ns, random.u64(0..20_000_000));
        assert!(time >= last);
        last = time;
    }
}

#[test]
fn a_kernel_clock_that_falls_behind_does_not_turn_time_back() {
    let mut clock = Clock::new(1_000_000_000);
    clock.anchor(5_000_000, 0, true);
    let given = clock.at(999_999).unwrap();
    assert!(clock.anchor(5_900_000, 1_000_000, true) >= given);
}

#[test]
fn without_a_tick_rate_every_time_comes_from_the_kernel() {
    let mut clock = Clock::new(0);
    assert_eq!(clock.anchor(77, 5, true), 77);
    assert_eq!(clock.at(5), None);
}
