// SPDX-License-Identifier: GPL-2.0

//! Serves our overflowed counters straight from the interrupt, for every delivery but `perf`.

use super::{callback::RELAYED, dispatch::Served};
use crate::{
    arch::{
        pmu::{bits, CYCLE_COUNTER},
        sysreg::Timer,
    },
    overflow::sampler::{self, Plain, Sampler, Way},
    sys::{
        kvm,
        perf::{InHandler, Loaded, Overflowed},
        pmu::Wiring,
    },
};

/// Whether there may be a hypervisor above us, or a branch record buffer.
pub(super) fn needs_care(wiring: &[Wiring]) -> bool {
    wiring.iter().any(|wired| wired.pmu().has_brbe()) || kvm::hypervisor().may_be_guest
}

/// Serves the usual interrupt: only the cycle counter has overflowed, it is ours, and its sample
/// can go `way`. `None` means that it was another, and that nothing has changed.
///
/// `CAREFUL` must be set where [`needs_care`].
#[inline(always)]
pub(super) fn serve_usual<const CAREFUL: bool>(mut handler: InHandler<'_>, way: Way) -> Option<()> {
    if handler.overflows() != 1 << CYCLE_COUNTER || (CAREFUL && handler.has_branch_users()) {
        return None;
    }
    let mut ours = handler.event(CYCLE_COUNTER, &RELAYED)?;
    serve_plain(&mut ours, way, Timer::Virtual.ticks())?;
    if CAREFUL {
        ours.event.reenable();
    }
    Some(())
}

#[inline(always)]
pub(super) fn serve_plain(ours: &mut Overflowed<'_, Sampler>, way: Way, ticks: u64) -> Option<()> {
    let Overflowed {
        event,
        tag,
        state,
        at,
    } = ours;
    let raw = event.read();
    let skid = match way {
        Way::EarlyUser => raw,
        _ => (event.total(raw) as u32).wrapping_sub(event.due()),
    };
    let plain = Plain {
        weight: event.due(),
        skid,
        pc: at.registers.pc(),
        ticks,
    };
    // The flag is cleared as soon as can be, since the line takes a while to drop.
    let clear = Loaded::clear_overflow;
    let period = state
        .as_mut()?
        .plain(*tag)
        .serve(way, event, plain, at, clear)?;
    match way {
        Way::EarlyUser => event.load_again(period, skid),
        _ => event.load(period, skid, 0),
    }
    Some(())
}

#[inline(never)]
fn serve_rich(ours: &mut Overflowed<'_, Sampler>) -> Option<()> {
    serve_plain(ours, Way::Rich, Timer::Virtual.ticks())
}

/// Serves every overflowed counter that is ours.
#[inline(never)]
pub(super) fn serve_all(handler: &mut InHandler<'_>) -> Served {
    let mut served = Served::default();
    let overflows = handler.overflows();
    for index in bits(overflows) {
        let Some(mut ours) = handler.event(index, &RELAYED) else {
            served.others = true;
            continue;
        };
        served.ours = true;
        // On its own, the cycle counter has had its try at the plain path already.
        let is_plain = overflows != 1 << CYCLE_COUNTER
            && (serve_rich(&mut ours).is_some()
                || serve_plain(&mut ours, Way::Searched, Timer::Virtual.ticks()).is_some());
        if !is_plain {
            ours.event.clear_overflow();
            let count = ours.event.total(ours.event.read());
            sampler::serve(&mut ours, count);
        }
        ours.event.reenable();
    }
    served
}
