// SPDX-License-Identifier: GPL-2.0

//! perf's overflow callback. It is all of `delivery=perf`. Under the others it catches the
//! overflows that arm-pmu's handler gets to first.

use super::port::Tap;
use crate::sys::{c, interrupted::Interrupted, perf::Loaded};
use core::ptr::NonNull;

/// # Safety
///
/// For perf to call, from arm-pmu's handler, on a sampling event that a port made.
#[export_name = "pmi_overflow_callback"]
pub(super) unsafe extern "C" fn on_overflow(
    event: *mut c::perf_event,
    _: *mut c::perf_sample_data,
    registers: *mut c::pt_regs,
) {
    // SAFETY: The event has just overflowed on this CPU, so it is loaded, and its context is a tap.
    // arm-pmu passes the interrupt's registers.
    let (event, mut tap, at) = unsafe {
        let event = Loaded::new(NonNull::new_unchecked(event));
        (event, Tap::of(event), Interrupted::with(registers))
    };
    event.unthrottle();
    tap.note_relayed(event);

    // arm-pmu has added the counter up and reloaded it. It shortened the new period by the skid,
    // unless that was a whole period or more.
    let (weight, (period, left)) = (event.count(), event.period());
    let skid = match period.wrapping_sub(left) {
        0 => Some(tap.fresh(event, weight).saturating_sub(period)).filter(|&skid| skid >= period),
        skid => Some(skid),
    };
    let skid = u32::try_from(skid.unwrap_or(0)).unwrap_or(u32::MAX);
    match tap.plain(event, weight, skid, &at) {
        Some(period) => tap.load(event, period, 0),
        None => tap.serve(event, weight, skid, &at),
    }
}

/// Never called, as a companion has no period. But perf keeps a context only beside a callback.
pub(super) extern "C" fn on_companion(
    _: *mut c::perf_event,
    _: *mut c::perf_sample_data,
    _: *mut c::pt_regs,
) {
}
