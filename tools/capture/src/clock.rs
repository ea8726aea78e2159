// SPDX-License-Identifier: MIT OR Apache-2.0

//! The clock of samples and sideband.

use std::sync::LazyLock;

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
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // Not rustix's, which finds no vDSO in a static program and makes a system call.
    // SAFETY: It writes one `timespec`, and that is what it is given.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    (time.tv_sec * SECOND as i64 + time.tv_nsec - *OFFSET) as u64
}

/// The generic timer's count, which SPE puts on its records.
fn ticks() -> u64 {
    #[cfg(target_arch = "aarch64")]
    {
        let count;
        // SAFETY: Linux lets programs read this register, and reading changes nothing.
        unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack)) };
        count
    }
    // No other machine has SPE.
    #[cfg(not(target_arch = "aarch64"))]
    now()
}

/// Turns the timer's counts into times, by a line through two moments at which both were read.
pub(crate) struct Ticks([(u64, u64); 2]);

impl Ticks {
    pub(crate) fn start() -> Self {
        Self([Self::read(); 2])
    }

    /// Of three readings, the one that was least likely interrupted.
    fn read() -> (u64, u64) {
        let readings = [(); 3].map(|()| (ticks(), now(), ticks()));
        let best = readings
            .into_iter()
            .min_by_key(|(before, _, after)| after - before);
        best.map_or((0, 0), |(before, time, after)| {
            (before + (after - before) / 2, time)
        })
    }

    /// Moves the second moment to now.
    pub(crate) fn anchor(&mut self) {
        self.0[1] = Self::read();
    }

    pub(crate) fn time_of(&self, count: u64) -> u64 {
        let [(first_count, first_time), (last_count, last_time)] = self.0;
        let slope = (last_time - first_time) as f64 / (last_count - first_count).max(1) as f64;
        last_time
            .saturating_add_signed((count.wrapping_sub(last_count) as i64 as f64 * slope) as i64)
    }
}
