// SPDX-License-Identifier: MIT OR Apache-2.0

//! Small experiments on one CPU, through perf's counters on the calling thread.

use std::{io, panic, thread};

use pmi_client::perf::{self, sys::perf_event_attr, Event};
use pmi_events::CYCLES;
use rustix::thread::{sched_setaffinity, CpuSet};

/// 31 event counters and the cycle counter.
const MOST_COUNTERS: u32 = 32;

/// Runs `experiment` on `cpu`, in a thread of its own so that the caller's affinity stays.
pub(crate) fn on_cpu<T: Send>(
    cpu: u32,
    experiment: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let pinned = || {
        let mut only = CpuSet::new();
        only.set(cpu as usize);
        sched_setaffinity(None, &only).map_err(|_| {
            io::Error::new(io::ErrorKind::NotFound, "this process may not run there")
        })?;
        experiment()
    };
    thread::scope(|scope| scope.spawn(pinned).join()).unwrap_or_else(|e| panic::resume_unwind(e))
}

/// Runs a loop of two instructions `iterations` times.
pub(crate) fn spin(iterations: u64) {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: The loop touches only the register that it is given, and the flags.
    unsafe {
        std::arch::asm!(
            "2: subs {n}, {n}, #1",
            "b.gt 2b",
            n = inout(reg) iterations => _,
            options(nomem, nostack),
        );
    }
    #[cfg(not(target_arch = "aarch64"))]
    unreachable!("{iterations} iterations: only an arm64 machine is examined");
}

/// A pinned event in user mode, which needs the least privilege.
pub(crate) fn attributes(pmu_type: u32, code: u16) -> perf_event_attr {
    let mut attributes = perf::attributes(pmu_type, code.into());
    attributes.set_pinned(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// The value of a pinned event, which fails with `ResourceBusy` if it has no counter.
pub(crate) fn value(event: &Event) -> io::Result<u64> {
    let mut count = [0];
    match event.read(&mut count)? {
        0 => Err(io::Error::new(
            io::ErrorKind::ResourceBusy,
            "no counter is free",
        )),
        _ => Ok(count[0]),
    }
}

/// How many counters a pinned event could still get.
pub(crate) fn free_counters(pmu_type: u32) -> io::Result<u32> {
    let mut held = Vec::new();
    for free in 0..MOST_COUNTERS {
        let event = Event::open(&attributes(pmu_type, CYCLES), Some(0), None, None)?;
        if value(&event).is_err() {
            return Ok(free);
        }
        held.push(event);
    }
    Ok(MOST_COUNTERS)
}

/// How often the event `code` occurs in [`spin`], and in the few instructions around it.
pub(crate) fn count_loop(pmu_type: u32, code: u16, iterations: u64) -> io::Result<u64> {
    let event = Event::open(&attributes(pmu_type, code), Some(0), None, None)?;
    let before = value(&event)?;
    spin(iterations);
    Ok(value(&event)?.saturating_sub(before))
}
