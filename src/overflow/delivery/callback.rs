// SPDX-License-Identifier: GPL-2.0

//! perf's overflow callbacks: one that is all of `delivery=perf`, and one that catches the overflows
//! that arm-pmu's handler gets to before ours.

use crate::{
    arch::sysreg::Timer,
    overflow::sampler::{self, Plain, Sampler, Way},
    parameters::Method,
    sys::perf::{Callback, Called, Overflowed, RawEvent, RawRegisters, RawSample},
};

// SAFETY: The function only makes a `Called<Sampler>` of its arguments, and has no other use.
const ALONE: Callback<Sampler> = unsafe { Callback::new(on_overflow) };
// SAFETY: As for `ALONE`.
pub(super) const RELAYED: Callback<Sampler> = unsafe { Callback::new(on_relayed) };

/// The callback for counters on a line that `method` serves.
pub(crate) fn of(method: Method) -> &'static Callback<Sampler> {
    match method {
        Method::Perf => &ALONE,
        Method::Shared | Method::Chained | Method::Entry => &RELAYED,
    }
}

/// The callback where we have no handler of our own.
///
/// # Safety
///
/// For perf to call, as a `Callback<Sampler>`.
#[export_name = "pmi_overflow_callback"]
unsafe extern "C" fn on_overflow(event: RawEvent, _: RawSample, registers: RawRegisters) {
    // SAFETY: These are perf's arguments, and the token ends with this call.
    serve(unsafe { Called::new(event, registers) });
}

/// The callback beside a handler of our own.
///
/// # Safety
///
/// As for [`on_overflow`].
#[export_name = "pmi_relay_callback"]
unsafe extern "C" fn on_relayed(event: RawEvent, _: RawSample, registers: RawRegisters) {
    // SAFETY: These are perf's arguments, and the token ends with this call.
    let mut called = unsafe { Called::<Sampler>::new(event, registers) };
    let before = called
        .event()
        .state
        .map_or(0, |sampler| sampler.overflows());
    serve(called.reborrow());
    let mut ours = called.event();
    if let Some(sampler) = ours.state {
        sampler.count_as_relayed(before);
        // From now on arm-pmu leaves this counter to our handler.
        let is_ours = sampler.method == Method::Shared && !ours.event.has_branch_users();
        ours.event.set_foreign(is_ours);
    }
}

#[inline(always)]
fn serve(mut called: Called<'_, Sampler>) {
    if serve_plain(called.event(), Way::Lean).is_none() {
        serve_rest(called);
    }
}

#[inline(always)]
fn serve_plain(ours: Overflowed<'_, Sampler>, way: Way) -> Option<()> {
    let Overflowed {
        mut event,
        tag,
        state,
        at,
    } = ours;
    if event.is_throttled() {
        return None;
    }
    event.unthrottle();

    // arm-pmu has added the counter up.
    let skid = (event.count() as u32).wrapping_sub(event.due());
    let plain = Plain {
        weight: event.due(),
        skid,
        pc: at.registers.pc(),
        ticks: Timer::Virtual.ticks(),
    };
    let period = state?
        .plain(tag)
        .serve(way, &mut event, plain, &at, |_| ())?;
    event.load(period, skid, 0);
    Some(())
}

/// Apart from [`serve_plain`], so that the usual sample needs no stack frame.
#[inline(never)]
fn serve_rest(mut called: Called<'_, Sampler>) {
    if serve_plain(called.event(), Way::Rich).is_some() {
        return;
    }
    let mut ours = called.event();
    ours.event.unthrottle();
    let count = ours.event.count();
    sampler::serve(&mut ours, count);
}
