// SPDX-License-Identifier: GPL-2.0

//! The short ways through the sampler, for an overflow in 64-bit host code with a whole weight, room
//! in the ring and nothing to decide. For any other they change nothing.

use super::{
    extension,
    pace::{Pace, Shortcut},
    way::Way,
};
use crate::{
    arch::sysreg::Timer,
    ring::{
        clock::Clock,
        record::{Header, Sample, SAMPLE_WORDS},
    },
    stream::emit::Emitter,
    sys::{cgroup, interrupted::Interrupted, kvm, memory::Scratch, perf::Loaded},
};

/// What the counter says of an overflow.
pub(crate) struct Plain {
    pub(crate) weight: u32,
    /// The next period begins with these events.
    pub(crate) skid: u32,
    pub(crate) pc: u64,
    /// The virtual timer's count.
    pub(crate) ticks: u64,
}

impl Plain {
    #[inline(always)]
    fn sample(
        &self,
        header: Header,
        time: u64,
        ids: (u32, u32),
        sequence: u32,
        at: &Interrupted<'_>,
    ) -> Sample {
        Sample {
            header,
            time,
            pc: self.pc,
            ids,
            period: self.weight,
            sequence,
            cgroup: cgroup::id_of(at),
            vmid: 0,
            skid: self.skid as u16,
        }
    }
}

/// What the short ways need of a sampler, for one of its events.
pub(crate) struct Parts<'a> {
    pub(super) index: usize,
    pub(super) pace: &'a mut Pace,
    pub(super) clock: &'a Clock,
    pub(super) emitter: &'a mut Emitter,
    pub(super) scratch: &'a mut Scratch,
    pub(super) translated: &'a Translated,
}

impl Parts<'_> {
    /// Serves an overflow by `way`, and returns the next period. `commit` is
    /// called once that is certain, and before a lean sample is written.
    #[inline(always)]
    pub(crate) fn serve<'a>(
        self,
        way: Way,
        event: &mut Loaded<'a>,
        mut plain: Plain,
        at: &Interrupted<'_>,
        commit: impl FnOnce(&mut Loaded<'a>),
    ) -> Option<u32> {
        let (index, pace) = (self.index, self.pace);
        let pstate = at.registers.pstate();
        let shortcut: &Shortcut =
            if way == Way::EarlyUser || (pstate.is_user() && !pstate.is_aarch32()) {
                &pace.user
            } else if pstate.is_user() || kvm::has_vcpu_loaded(at) || at.is_idle() {
                return None;
            } else {
                &pace.kernel
            };
        let span = match way {
            Way::Lean | Way::Searched => shortcut.lean_span,
            Way::Early | Way::EarlyUser => shortcut.early_span,
            Way::Rich => shortcut.rich_span,
        };
        let (time, header) = (self.clock.within(plain.ticks, span)?, shortcut.header);
        let period = pace.governor.period();
        let mut changes = event.note() ^ pace.plain_note;
        if way == Way::EarlyUser {
            changes |= event.changes_since_load(period);
            plain.weight = period;
        }
        if (changes != 0) | (u64::from(plain.skid) > pace.plain_skid) {
            return None;
        }
        if way != Way::Rich {
            let is_emitted = self.emitter.try_emit(
                index,
                #[inline(always)]
                |sequence| {
                    commit(event);
                    plain.sample(header, time, at.ids(), sequence, at)
                },
            );
            if way == Way::Searched && is_emitted {
                pace.count_as_rich();
            }
            return is_emitted.then_some(period);
        }

        let plan = &*self.emitter.plan;
        if plan.cgroup.as_ref().is_some_and(|only| !only.holds(at)) {
            pace.filter(self.emitter, plain.weight)?;
        } else {
            let ids = match plan.opener.namespace {
                Some(_) => self.translated.get(at.ids())?,
                None => at.ids(),
            };
            let record = self.scratch.words();
            let (front, room) = record.split_first_chunk_mut()?;
            // Before the walk, so that less has to outlive its calls.
            *front = plain
                .sample(header, time, ids, self.emitter.next_sequence(), at)
                .words();
            let depth = plan.config.stack_depth;
            let chain = (depth != 0).then(|| extension::host_chain(room, depth, at));
            let extension::Written { words, flags } = chain.unwrap_or_default();
            front[0] = Header(front[0]).grown(words).with_flags(flags).0;
            let record = record.get(..SAMPLE_WORDS.wrapping_add(words))?;
            self.emitter.try_emit_record(index, record).then_some(())?;
            if chain.is_some() {
                let ticks = Timer::Virtual.ticks_in_order().wrapping_sub(plain.ticks);
                pace.spent_on_details(words, self.clock.duration(ticks));
            }
        }
        commit(event);
        pace.count_as_rich();
        Some(pace.governor.varied_period())
    }
}

/// The ids of the last few tasks that the general path saw, in the initial namespace and in the
/// reader's. Looking them up costs as much as the rest of a plain sample.
#[derive(Default)]
pub(super) struct Translated([Option<[(u32, u32); 2]>; 8]);

impl Translated {
    #[inline(always)]
    fn get(&self, ids: (u32, u32)) -> Option<(u32, u32)> {
        let [outer, inner] = self.0[ids.1 as usize % 8]?;
        (outer == ids).then_some(inner)
    }

    pub(super) fn remember(&mut self, outer: (u32, u32), inner: (u32, u32)) {
        self.0[outer.1 as usize % 8] = Some([outer, inner]);
    }
}
