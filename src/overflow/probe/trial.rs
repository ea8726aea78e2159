// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Raises test overflows, which proves the wiring, and times them from outside.
//!
//! A handler cannot see its own entry and exit, and those are most of a sample's cost.

use crate::stream::rate::NS_PER_SECOND;

/// The first overflows take the slower ways into and through the sampler.
const WARM_UP: usize = 2;
/// A board's timer ticks only a few times in one overflow, so the cost is a mean of several.
const TIMED: usize = 16;
/// With those that came to nothing.
const MAX_TRIALS: usize = 1000;
/// Give up on one after 5 ms. Twice that is too short for the kernel to disable a miswired line. A
/// virtual CPU may lose that much time without running, so count our tries too.
const PATIENCE_HZ: u64 = 200;
const PATIENCE_TRIES: u32 = 1000;

/// A counter on this CPU, and the way from it to a sampler.
pub(crate) trait Wire {
    fn ticks_per_second(&self) -> u64;
    fn ticks(&self) -> u64;
    /// Makes the counter overflow, and returns the ticks from just before. `None` means that it is
    /// not on the PMU.
    fn raise(&self) -> Option<u64>;
    /// Whether it has an overflow that no handler has taken.
    fn is_raised(&self) -> bool;
    /// How many overflows the sampler has seen.
    fn arrivals(&self) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    NoCounter,
    Silent,
}

/// What one overflow usually costs, in nanoseconds.
pub(crate) fn cost_ns(wire: &impl Wire) -> Result<u64, Failure> {
    // QEMU leaves the line low if perf restarts the PMU over a raised flag, so ask twice.
    let twice = |_| trial(wire).or_else(|_| trial(wire)).transpose();
    let mut arrived = (0..MAX_TRIALS).filter_map(twice);
    let mut times = [0; WARM_UP + TIMED];
    for time in &mut times {
        *time = arrived.next().ok_or(Failure::Silent)??;
    }
    // Leave out those that another interrupt got into.
    let timed = || times[WARM_UP..].iter().copied();
    let limit = timed().min().map_or(0, |least| least + least / 4 + 2);
    let usual = timed().filter(|&ticks| ticks <= limit);
    let (count, sum) = usual.fold((0, 0), |(count, sum), ticks| (count + 1, sum + ticks));
    let ns = sum.saturating_mul(NS_PER_SECOND);
    Ok(ns.checked_div(wire.ticks_per_second() * count).unwrap_or(0))
}

/// The ticks that one overflow took. `None` means that perf cleared its flag first, as it does
/// whenever somebody adds an event on this CPU.
fn trial(wire: &impl Wire) -> Result<Option<u64>, Failure> {
    let (seen, patience) = (wire.arrivals(), wire.ticks_per_second() / PATIENCE_HZ);
    let raised = wire.raise().ok_or(Failure::NoCounter)?;
    let mut was_raised = true;
    for tries in 0u32.. {
        let has_arrived = wire.arrivals() != seen;
        let waited = wire.ticks().wrapping_sub(raised);
        // The handler lowers the flag too, at any moment. So only a count that was read after the
        // flag was found low shows that the overflow is lost.
        if has_arrived || !was_raised {
            return Ok(has_arrived.then_some(waited));
        }
        if waited > patience && tries > PATIENCE_TRIES {
            break;
        }
        was_raised = wire.is_raised();
    }
    Err(Failure::Silent)
}
