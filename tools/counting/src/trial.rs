// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds out how many counters a group can have, by trying.
//!
//! The kernel accepts a group that fits the hardware, and then never runs it if a watchdog or a
//! profiler has pinned a counter. The trial is not pinned, and displaces nobody.

use pmi_client::cpus::Cluster;
use pmi_client::perf::Event;
use pmi_events::CYCLES;

use crate::group::{self, Site};

/// What the trial's members count: L1D_CACHE_REFILL, which only an event counter can. Instructions
/// would not do, as the first would go to PMICNTR on a core that has it.
const FILLER: u16 = 0x03;

/// What a trial needs from perf.
trait Scheduler {
    type Event;

    /// Adds an event to the group of `leader`, if the hardware could hold it.
    fn open(&self, code: u16, leader: Option<&Self::Event>) -> Option<Self::Event>;

    /// Whether the group gets its counters now.
    fn runs(&self, leader: &Self::Event) -> bool;
}

struct Perf<'a>(&'a Cluster, Site<'a>);

impl Scheduler for Perf<'_> {
    type Event = Event;

    fn open(&self, code: u16, leader: Option<&Event>) -> Option<Event> {
        group::open(
            group::user_only(self.0.pmu_type, code.into()),
            self.1,
            leader,
        )
        .ok()
    }

    fn runs(&self, leader: &Event) -> bool {
        leader.enable().and_then(|()| leader.disable()).is_ok()
            && group::read(leader).is_ok_and(|reading| reading.running > 0)
    }
}

/// How many members, up to `most`, a group led by cycles may have; and with how many it runs, if
/// it runs at all.
fn trial<S: Scheduler>(perf: &S, most: usize) -> Option<(usize, Option<usize>)> {
    let leader = perf.open(CYCLES, None)?;
    let mut members: Vec<_> = (0..most)
        .map_while(|_| perf.open(FILLER, Some(&leader)))
        .collect();
    let accepted = members.len();
    while !perf.runs(&leader) {
        if members.pop().is_none() {
            return Some((accepted, None));
        }
    }
    Some((accepted, Some(members.len())))
}

/// How many event counters a group can have on `cpus` now, beside the cycle counter, up to `most`.
pub(crate) fn free_counters(cluster: &Cluster, cpus: &[u32], most: usize) -> usize {
    let on_cpu = |&cpu| Some(trial(&Perf(cluster, Site::Cpu(cpu)), most)?.1.unwrap_or(0));
    let on_caller = || {
        let (accepted, running) = trial(&Perf(cluster, Site::Caller), most)?;
        // The caller may just be on another cluster.
        Some(running.unwrap_or(accepted))
    };
    // Whoever defeated the trial may be taking turns too, and a ratio needs two.
    cpus.iter()
        .filter_map(on_cpu)
        .min()
        .or_else(on_caller)
        .unwrap_or(0)
        .max(2)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::{Rc, Weak};

    use pmi_events::INSTRUCTIONS;

    use super::*;

    /// A PMU with six event counters, of which others have pinned some, and with fixed counters.
    struct Model {
        fixed: &'static [u16],
        pinned: usize,
        group: RefCell<Vec<Weak<u16>>>,
    }

    impl Model {
        fn event_counters_needed(&self) -> usize {
            let codes: Vec<u16> = self
                .group
                .borrow()
                .iter()
                .filter_map(|e| Some(*e.upgrade()?))
                .collect();
            codes.len()
                - self
                    .fixed
                    .iter()
                    .filter(|code| codes.contains(code))
                    .count()
        }
    }

    impl Scheduler for Model {
        type Event = Rc<u16>;

        fn open(&self, code: u16, _: Option<&Rc<u16>>) -> Option<Rc<u16>> {
            let event = Rc::new(code);
            self.group.borrow_mut().push(Rc::downgrade(&event));
            (self.event_counters_needed() <= 6).then_some(event)
        }

        fn runs(&self, _: &Rc<u16>) -> bool {
            self.event_counters_needed() + self.pinned <= 6
        }
    }

    #[test]
    fn the_instruction_counter_is_not_taken_for_an_event_counter() {
        for fixed in [&[CYCLES][..], &[CYCLES, INSTRUCTIONS]] {
            for pinned in 0..=6 {
                let model = Model {
                    fixed,
                    pinned,
                    group: RefCell::default(),
                };
                assert_eq!(trial(&model, 20), Some((6, Some(6 - pinned))));
            }
        }
    }
}
