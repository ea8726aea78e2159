// SPDX-License-Identifier: GPL-2.0

//! Serves our overflowed counters straight from the interrupt, for `shared` and `chained`.

use super::{callback::RELAYED, dispatch::Served};
use crate::{
    arch::pmu::{bits, CYCLE_COUNTER},
    overflow::sampler::{self, Sampler},
    sys::perf::{InHandler, Overflowed},
};

/// Serves the usual interrupt: only the cycle counter has overflowed, it is ours, and its sample
/// is plain. `None` means that it was another, and that nothing has changed.
///
/// Without `CAREFUL`, there must be no hypervisor above us and no branch record buffer. `CHAIN` is
/// as for [`Sampler::plain`].
#[inline(always)]
pub(super) fn serve_usual<const CAREFUL: bool, const CHAIN: bool>(
    mut handler: InHandler<'_>,
) -> Option<()> {
    if handler.overflows() != 1 << CYCLE_COUNTER || (CAREFUL && handler.has_branch_users()) {
        return None;
    }
    let mut ours = handler.event(CYCLE_COUNTER, &RELAYED)?;
    serve_plain::<CHAIN>(&mut ours)?;
    if CAREFUL {
        ours.event.reenable();
    }
    Some(())
}

#[inline(always)]
fn serve_plain<const CHAIN: bool>(ours: &mut Overflowed<'_, Sampler>) -> Option<()> {
    let Overflowed {
        event,
        tag,
        state,
        at,
    } = ours;
    let skid = event.read();
    let weight = event.total(skid).try_into().ok()?;
    let sampler = state.as_mut()?;
    let period = sampler.plain::<CHAIN>(*tag, event, weight, skid, at)?;
    event.clear_overflow();
    event.load(period, 0);
    Some(())
}

#[inline(never)]
fn serve_chain(ours: &mut Overflowed<'_, Sampler>) -> Option<()> {
    serve_plain::<true>(ours)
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
            && (serve_plain::<false>(&mut ours).is_some() || serve_chain(&mut ours).is_some());
        if !is_plain {
            ours.event.clear_overflow();
            let skid = ours.event.read();
            let count = ours.event.total(skid);
            sampler::serve(&mut ours, count, skid);
        }
        ours.event.reenable();
    }
    served
}
