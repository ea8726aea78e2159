// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::ring::clock::Clock;

/// Reads the clock as the sampler does. `stolen` passes between the two readings of an anchor.
fn read(clock: &mut Clock, hertz: u64, ns: &mut u64, stolen: u64) -> u64 {
    let ticks = |ns: u64| (u128::from(ns) * u128::from(hertz) / 1_000_000_000) as u64 + 12345;
    clock.at(ticks(*ns)).unwrap_or_else(|| {
        let before = *ns;
        *ns += stolen;
        clock.anchor(before, ticks(*ns))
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
    clock.anchor(5_000_000, 0);
    let given = clock.at(999_999).unwrap();
    assert!(clock.anchor(5_900_000, 1_000_000) >= given);
}

#[test]
fn without_a_tick_rate_every_time_comes_from_the_kernel() {
    let mut clock = Clock::new(0);
    assert_eq!(clock.anchor(77, 5), 77);
    assert_eq!(clock.at(5), None);
}
