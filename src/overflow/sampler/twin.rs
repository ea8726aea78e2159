// SPDX-License-Identifier: GPL-2.0

//! Tells an overflow in a guest from one in the host's code that enters and leaves it.
//!
//! That code masks interrupts, so both arrive just after an exit, and look alike. A guest that exits
//! often would get nearly all its host's work. So the event has a twin that counts only in guests.
//! The twin's count is a balance, from which each of the guest's samples is paid. When it is spent,
//! the sample is the host's.

use crate::{
    abi::*,
    stream::{
        config::{Config, MAX_EVENTS},
        mode::Mode,
    },
    sys::{kvm, perf::Loaded},
};

/// A twin and its event start and stop a little apart. More than this means that it was left out.
const TOLERANCE_NS: u64 = 100_000;

pub(super) enum Owner {
    Guest,
    Host,
    /// The twin had no counter.
    Unknown,
}

/// Whether the user wants `event` split, and it counts both in guests and in the host's kernel.
fn needs_twin(config: &Config, event: &pmi_event) -> bool {
    config.has(PMI_CONFIG_SPLIT_GUESTS)
        && Mode::Kernel.is_counted_by(event)
        && Mode::GuestKernel.is_counted_by(event)
}

/// The indices of the events that need a twin on this machine.
pub(crate) fn events(config: &Config) -> impl Iterator<Item = usize> + '_ {
    let has_guests = kvm::hypervisor().can_run_guests;
    (0..config.sampled())
        .filter(move |&index| has_guests && needs_twin(config, &config.events[index]))
}

pub(crate) fn tag(index: usize) -> usize {
    index.wrapping_add(MAX_EVENTS)
}

pub(crate) fn of(event: pmi_event) -> pmi_event {
    pmi_event {
        flags: event.flags | PMI_EVENT_EXCLUDE_HOST,
        ..event
    }
}

/// Whose are the `weight` events of an overflow of event `index` that came just after an exit.
pub(super) fn owner(config: &Config, index: usize, event: &mut Loaded<'_>, weight: u64) -> Owner {
    if !needs_twin(config, &config.events[index % MAX_EVENTS]) {
        return Owner::Guest;
    }
    let (mut owner, event_missed) = (Owner::Unknown, event.missed_ns());
    event.each_sibling(|found, twin| {
        if found != tag(index) {
            return;
        }
        // The note holds the time that the twin had missed at the last look.
        let missed = twin.missed_ns().wrapping_sub(event_missed);
        let since = (missed.wrapping_sub(twin.note()) as i64).unsigned_abs();
        twin.set_note(missed);
        let balance = twin.take_total();
        if since > TOLERANCE_NS {
            return;
        }
        let paid = if balance as i64 > 0 { weight } else { 0 };
        twin.set_count(balance.wrapping_sub(paid));
        owner = if paid > 0 { Owner::Guest } else { Owner::Host };
    });
    owner
}
