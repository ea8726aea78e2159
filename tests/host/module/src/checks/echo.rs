// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::overflow::delivery::echo::Echoes;

const HERTZ: u64 = 25_000_000;
const MICROSECOND: u64 = HERTZ / 1_000_000;

/// A model of a CPU on which `percent` of the overflows are followed by an interrupt, `late` ticks
/// and `moved` bytes of code later. Returns the overflows until the hook is given up, if it is.
fn given_up_after(percent: u32, late: u64, moved: u64) -> Option<u64> {
    let (echoes, mut random) = (Echoes::new(), fastrand::Rng::with_seed(1));
    (1..100_000).find(|n| {
        let (pc, ticks) = (4 * random.u64(..1 << 20), n * 250 * MICROSECOND);
        echoes.note_overflow(pc, ticks);
        random.u32(..100) < percent && !echoes.note_other(pc + moved, ticks + late, HERTZ)
    })
}

#[test]
fn a_line_that_often_drops_late_is_soon_given_up() {
    assert_eq!(given_up_after(100, MICROSECOND, 0), Some(64));
    assert!(given_up_after(10, MICROSECOND, 0).is_some_and(|overflows| overflows < 1000));
}

#[test]
fn rare_echoes_and_other_interrupts_are_borne() {
    assert_eq!(given_up_after(2, MICROSECOND, 0), None);
    assert_eq!(given_up_after(100, MICROSECOND, 4), None);
    assert_eq!(given_up_after(100, 10 * MICROSECOND, 0), None);
}

#[test]
fn one_overflow_has_one_echo_and_excuses_one_empty_interrupt() {
    let echoes = Echoes::new();
    assert!(!echoes.claim());
    echoes.note_overflow(8, 100);
    assert!((0..1000).all(|_| echoes.note_other(8, 101, HERTZ)));
    assert_eq!([echoes.claim(), echoes.claim()], [true, false]);
}
