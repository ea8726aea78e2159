// SPDX-License-Identifier: GPL-2.0

//! One of our events while it is on this CPU's PMU, and the counter that it has there.

use super::{
    event::{Progress, CALLBACK, CONTEXT, FLAGS, INTERRUPTS, PMU, PREV_COUNT},
    per_cpu::{Context, TAGS},
};
use crate::{
    arch::{
        pmu::{self, bits, Registers},
        sysreg::ThisPmu,
    },
    sys::{c, pmu::Pmu},
};
use core::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

/// An event of ours, as its CPU's overflow handler sees it.
///
/// # Invariants
///
/// For `'a` we are that handler. The event is on counter `index` of this CPU's PMUv3, and its
/// context is one of a `PerCpu`.
pub(crate) struct Loaded<'a> {
    progress: Progress<'a>,
    index: u32,
}

impl<'a> Deref for Loaded<'a> {
    type Target = Progress<'a>;

    #[inline(always)]
    fn deref(&self) -> &Progress<'a> {
        &self.progress
    }
}

impl DerefMut for Loaded<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.progress
    }
}

impl Loaded<'_> {
    /// # Safety
    ///
    /// The invariants must hold, and there must be no other `Loaded` for `event`.
    #[inline(always)]
    pub(super) unsafe fn new(event: NonNull<c::perf_event>, index: u32) -> Self {
        Self {
            // SAFETY: perf writes a loaded event only on its CPU, and cannot run under a handler.
            progress: unsafe { Progress::new(event) },
            index,
        }
    }

    #[inline(always)]
    fn registers(&self) -> ThisPmu {
        // SAFETY: We stay on a CPU with a PMUv3, and the methods below change only our counters.
        unsafe { ThisPmu::new() }
    }

    #[inline(always)]
    fn pmu(&self) -> Pmu {
        // SAFETY: An event that is on a PMUv3 points at that PMU's `struct pmu`.
        unsafe { Pmu::containing(self.get(&PMU)) }
    }

    #[inline(always)]
    fn mask(&self) -> u64 {
        1u64.wrapping_shl(self.index)
    }

    /// The counter's low half. After an overflow it has counted on from zero.
    #[inline(always)]
    pub(crate) fn read(&self) -> u32 {
        self.registers().read_counter(self.index)
    }

    /// [`Progress::count`] and the events since, given that the counter reads `raw`.
    #[inline(always)]
    pub(crate) fn total(&self, raw: u32) -> u64 {
        let since = raw.wrapping_sub(self.get(&PREV_COUNT) as u32);
        self.count().wrapping_add(since.into())
    }

    /// Returns the total so far, and starts it anew without a write to the counter.
    pub(crate) fn take_total(&mut self) -> u64 {
        let raw = self.read();
        let total = self.total(raw);
        self.set_count(0);
        self.set(&PREV_COUNT, raw.into());
        total
    }

    #[inline(always)]
    pub(crate) fn clear_overflow(&mut self) {
        self.registers().clear_overflows(self.mask());
    }

    /// Begins a `period` of which `elapsed` events, fewer than all, have passed. The total starts
    /// at those and `carry`.
    #[inline(always)]
    pub(crate) fn load(&mut self, period: u32, elapsed: u32, carry: u64) {
        self.set_count(carry);
        self.set_left(period);
        self.set(&PREV_COUNT, u64::from(period).wrapping_neg());
        self.load_again(period, elapsed);
    }

    /// Zero if the counter was loaded with `period` and no carry, and perf has not touched it since.
    #[inline(always)]
    pub(crate) fn changes_since_load(&self, period: u32) -> u64 {
        self.count() | self.get(&PREV_COUNT).wrapping_add(period.into())
    }

    /// [`Self::load`], where there are no [`Self::changes_since_load`].
    #[inline(always)]
    pub(crate) fn load_again(&mut self, period: u32, elapsed: u32) {
        let whole = self.pmu().version().preload(self.index, period);
        let value = whole.wrapping_add(elapsed.into());
        self.registers().write_counter(self.index, value);
    }

    /// Must follow the last write to a counter wherever a hypervisor may trap those.
    #[inline(always)]
    pub(crate) fn reenable(&mut self) {
        pmu::reenable(&mut self.registers(), self.mask());
    }

    /// Whether perf has just stopped the counter. It does so at every overflow once its rate limit
    /// has sunk to one sample a tick.
    #[inline(always)]
    pub(crate) fn is_throttled(&self) -> bool {
        // perf's mark is all ones, and a real count never reaches the top bit.
        (self.get(&INTERRUPTS) as i64) < 0
    }

    /// Opts out of perf's throttling, for which the governor stands in.
    #[inline(always)]
    pub(crate) fn unthrottle(&mut self) {
        if self.is_throttled() {
            // SAFETY: The event is on this CPU's PMU with interrupts masked, and perf has throttled
            // it. perf restarts its own events from the same handler, to change their periods.
            unsafe { c::pmi_event_start(self.as_ptr()) };
        }
        self.set(&INTERRUPTS, 0);
    }

    /// Lets perf pass this copy between related tasks, which spares a task switch the PMU's reload.
    pub(crate) fn allow_swaps(&mut self) {
        // SAFETY: The event is on this CPU's PMU, so perf can neither remove it from its context nor
        // give it another. The count that changes is one that perf itself changes from an NMI.
        unsafe { c::pmi_event_allow_swaps(self.as_ptr()) };
    }

    /// Tells a patched arm-pmu whether to leave this event's overflows to the line's other handler.
    pub(crate) fn set_foreign(&mut self, is_foreign: bool) {
        let others = self.get(&FLAGS) & !c::PMI_EVT_FOREIGN;
        let flag = if is_foreign { c::PMI_EVT_FOREIGN } else { 0 };
        self.set(&FLAGS, others | flag);
    }

    /// Whether anybody records branches on this CPU just now.
    pub(crate) fn has_branch_users(&self) -> bool {
        self.pmu().table().has_branch_users()
    }

    /// Everybody's events on this PMU, with their counters.
    fn everybodys(&self) -> impl Iterator<Item = (u32, NonNull<c::perf_event>)> + use<> {
        let table = self.pmu().table();
        bits(table.used()).filter_map(move |index| Some((index, table.event(index)?)))
    }

    /// How many events on this PMU have this one's callback, itself included.
    pub(crate) fn count_alike(&self) -> u32 {
        let ours = self.get(&CALLBACK);
        // SAFETY: An event in this CPU's table stays live until the handler returns.
        let callback = |event: NonNull<_>| unsafe { CALLBACK.get(event.as_ptr()) };
        let alike = self.everybodys().filter(|&(_, e)| callback(e) == ours);
        alike.fold(0, |count, _| count.wrapping_add(1))
    }

    /// Calls `visit` with the tag of each other event on this PMU that leads to the same state.
    /// For a task, those are the copies that it has inherited.
    #[inline]
    pub(crate) fn each_sibling(&mut self, mut visit: impl FnMut(usize, &mut Loaded<'_>)) {
        // The contexts of one `PerCpu` are an array, whose layout is the same for any state.
        let own = self.get(&CONTEXT).cast::<Context<()>>();
        // SAFETY: Our event keeps its `PerCpu` alive.
        let first = own.wrapping_sub(unsafe { (*own).tag }) as usize;
        for (index, event) in self.everybodys() {
            // SAFETY: An event in this CPU's table stays live until the handler returns.
            let context = unsafe { CONTEXT.get(event.as_ptr()) } as usize;
            let tag = context.wrapping_sub(first) / size_of::<Context<()>>();
            if tag < TAGS && index != self.index {
                // SAFETY: Only we make events that point into that array. The one other `Loaded`
                // that can be in use is `self`, which is for another counter.
                visit(tag, &mut unsafe { Loaded::new(event, index) });
            }
        }
    }

    /// Zeroes the siblings whose tags are `wanted`, in as few register accesses as can be.
    pub(crate) fn zero_siblings(&mut self, wanted: impl Fn(usize) -> bool) {
        let mut mask = 0;
        self.each_sibling(|tag, sibling| {
            if wanted(tag) {
                sibling.set_count(0);
                sibling.set(&PREV_COUNT, 0);
                mask |= sibling.mask();
            }
        });
        self.pmu().version().zero(&mut self.registers(), mask);
    }
}
