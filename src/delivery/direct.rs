// SPDX-License-Identifier: GPL-2.0

//! Serves our overflowed counters straight from the interrupt, for `shared` and `chained`.

use super::{perf::on_relayed, port::Tap};
use crate::{
    arch::{
        pmu::{bits, Registers, CYCLE_COUNTER},
        sysreg::ThisPmu,
    },
    sys::{interrupted::Interrupted, perf::Loaded, pmu::Pmu},
};

/// Whose counters had overflowed.
#[derive(Clone, Copy)]
pub(super) struct Served {
    pub(super) ours: bool,
    pub(super) others: bool,
}

/// The event on counter `index`, if it is one that we sample.
///
/// # Safety
///
/// Here and below: the caller must be the overflow handler of this CPU, whose PMU is `pmu`.
#[inline(always)]
unsafe fn our_event(pmu: Pmu, index: u32) -> Option<Loaded> {
    // SAFETY: The table is this CPU's, and a handler runs with interrupts masked.
    unsafe { pmu.table().event(index) }.filter(|event| event.has_callback(on_relayed))
}

/// Serves the usual interrupt: only the cycle counter has overflowed, it is ours, and its sample
/// is plain. Otherwise it returns false, and has changed nothing.
///
/// # Safety
///
/// See [`our_event`].
#[inline(always)]
pub(super) unsafe fn serve_plain_cycles(pmu: Pmu) -> bool {
    // SAFETY: By the caller's promise.
    unsafe {
        ThisPmu::new().overflows() == 1 << CYCLE_COUNTER && plain(pmu, CYCLE_COUNTER).is_some()
    }
}

/// Serves counter `index` if it is ours and its sample is plain. Otherwise it changes nothing.
///
/// # Safety
///
/// See [`our_event`].
#[inline(always)]
unsafe fn plain(pmu: Pmu, index: u32) -> Option<()> {
    // SAFETY: By the caller's promise. Only an event that is ours is changed, and its context is
    // a tap.
    let (event, mut tap, at, mut registers) = unsafe {
        let event = our_event(pmu, index)?;
        (event, Tap::of(event), Interrupted::now(), ThisPmu::new())
    };
    // The counter has counted on from zero since it overflowed.
    let skid = registers.read_counter(index);
    let period = tap.plain(event, event.total(skid).try_into().ok()?, skid, &at)?;
    registers.clear_overflows(1u64.wrapping_shl(index));
    event.begin_period(period, 0);
    registers.write_counter(index, pmu.version().preload(index, period));
    Some(())
}

/// Serves every overflowed counter that is ours.
///
/// # Safety
///
/// See [`our_event`].
#[inline(never)]
pub(super) unsafe fn serve(pmu: Pmu) -> Served {
    // SAFETY: By the caller's promise.
    let registers = unsafe { ThisPmu::new() };
    let mut served = Served {
        ours: false,
        others: false,
    };
    for index in bits(registers.overflows()) {
        // SAFETY: By the caller's promise.
        let Some(event) = (unsafe { our_event(pmu, index) }) else {
            served.others = true;
            continue;
        };
        served.ours = true;
        // SAFETY: By the caller's promise. The cycle counter has mostly had its try already.
        if index != CYCLE_COUNTER && unsafe { plain(pmu, index) }.is_some() {
            continue;
        }
        registers.clear_overflows(1u64.wrapping_shl(index));
        let skid = registers.read_counter(index);
        // SAFETY: By the caller's promise, and the event is ours.
        unsafe { Tap::of(event).serve(event, event.total(skid), skid, &Interrupted::now()) };
    }
    served
}

/// As [`serve`], and returns whether anything was ours.
///
/// # Safety
///
/// Interrupts must be masked. If this CPU has events on `pmu`, see [`our_event`].
#[inline(always)]
pub(super) unsafe fn serve_shared(pmu: Pmu) -> bool {
    // SAFETY: A counter in use proves that this CPU has the PMU. The caller promises the rest.
    pmu.table().used() != 0 && unsafe { serve_plain_cycles(pmu) || serve(pmu).ours }
}
