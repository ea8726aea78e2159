// SPDX-License-Identifier: GPL-2.0

//! perf's overflow callbacks: one that is all of `delivery=perf`, and one that catches the overflows
//! that arm-pmu's handler gets to before ours.

use super::port::Tap;
use crate::sys::{c, interrupted::Interrupted, perf::Loaded};
use core::ptr::NonNull;

/// The callback where we have no handler of our own.
///
/// # Safety
///
/// For perf to call, from arm-pmu's handler, on a sampling event that a port made.
#[export_name = "pmi_overflow_callback"]
pub(super) unsafe extern "C" fn on_overflow(
    event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    registers: *mut c::pt_regs,
) {
    // SAFETY: By the caller's promise.
    let (loaded, mut tap, at) = unsafe { take(event, registers) };
    if loaded.is_throttled() {
        // SAFETY: By the caller's promise, and our tap is not used again.
        return unsafe { serve(event, data, registers) };
    }
    loaded.unthrottle();

    // arm-pmu has added the counter up, and reloaded it for the same period less the skid.
    let (weight, (period, left)) = (loaded.count(), loaded.period());
    let skid = period.wrapping_sub(left) as u32;
    // Below two periods, the skid is as it seems and the weight has 32 bits.
    let next = (weight >> 1 < period).then(|| tap.plain(loaded, weight as u32, skid, &at));
    match next.flatten() {
        Some(next) if u64::from(next) == period => loaded.set_count(0),
        Some(next) => tap.load(loaded, next, 0),
        // SAFETY: By the caller's promise, and our tap is not used again.
        None => unsafe { serve(event, data, registers) },
    }
}

/// The callback beside a handler of our own.
///
/// # Safety
///
/// As for [`on_overflow`].
#[export_name = "pmi_relay_callback"]
pub(super) unsafe extern "C" fn on_relayed(
    event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    registers: *mut c::pt_regs,
) {
    // SAFETY: By the caller's promise, and our tap is not used again.
    unsafe {
        let (loaded, mut tap, _) = take(event, registers);
        tap.note_relayed(loaded);
        on_overflow(event, data, registers);
    }
}

/// Apart from [`on_overflow`], so that the usual sample needs no stack frame.
///
/// # Safety
///
/// As for [`on_overflow`].
#[inline(never)]
unsafe extern "C" fn serve(
    event: *mut c::perf_event,
    _: *mut c::perf_sample_data,
    registers: *mut c::pt_regs,
) {
    // SAFETY: By the caller's promise.
    let (event, tap, at) = unsafe { take(event, registers) };
    event.unthrottle();
    // arm-pmu does not shorten the new period by a skid of a whole period or more.
    let (weight, (period, left)) = (event.count(), event.period());
    let skid = match period.wrapping_sub(left) {
        0 => Some(tap.fresh(event, weight).saturating_sub(period)).filter(|&skid| skid >= period),
        skid => Some(skid),
    };
    let skid = u32::try_from(skid.unwrap_or(0)).unwrap_or(u32::MAX);
    tap.serve(event, weight, skid, &at);
}

/// # Safety
///
/// As for [`on_overflow`], and the caller must have no other tap.
#[inline(always)]
unsafe fn take<'a>(
    event: *mut c::perf_event,
    registers: *mut c::pt_regs,
) -> (Loaded, Tap<'a>, Interrupted) {
    // SAFETY: The event has just overflowed on this CPU, so it is loaded, and its context is a tap.
    // arm-pmu passes the interrupt's registers.
    unsafe {
        let event = Loaded::new(NonNull::new_unchecked(event));
        (event, Tap::of(event), Interrupted::with(registers))
    }
}

/// Never called, as a companion has no period. But perf keeps a context only beside a callback.
pub(super) extern "C" fn on_companion(
    _: *mut c::perf_event,
    _: *mut c::perf_sample_data,
    _: *mut c::pt_regs,
) {
}
