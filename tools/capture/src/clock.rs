// SPDX-License-Identifier: MIT OR Apache-2.0

//! The clock of samples and sideband.

use std::sync::LazyLock;

use rustix::time::{clock_gettime, ClockId};

pub(crate) const SECOND: u64 = 1_000_000_000;

/// What our time namespace adds to the kernel's clock, in nanoseconds.
static OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets");
    offsets
        .ok()
        .and_then(|text| monotonic_offset(&text))
        .unwrap_or(0)
});

fn monotonic_offset(offsets: &str) -> Option<i64> {
    let line = offsets
        .lines()
        .find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(str::parse::<i64>);
    Some(numbers.next()?.ok()? * SECOND as i64 + numbers.next()?.ok()?)
}

/// The kernel's own `CLOCK_MONOTONIC` in nanoseconds, as samples have it in any time namespace.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec * SECOND as i64 + time.tv_nsec - *OFFSET) as u64
}
