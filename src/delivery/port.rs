// SPDX-License-Identifier: GPL-2.0

//! Ties one CPU's counters to its sampler, and keeps the sampler alive while they can overflow.

use super::perf::{on_companion, on_overflow, on_relayed};
use crate::{
    arch::{
        pmu::{bits, Registers},
        sysreg::ThisPmu,
    },
    atomic::Ordering::Relaxed,
    config::{self, MAX_EVENTS},
    governor::Rate,
    lane::Lane,
    parameters::Method,
    plan::Plan,
    sampler::{Companions, Overflow, Sampler},
    sys::{
        interrupted::Interrupted,
        perf::{Callback, Counter, Loaded, Scope},
        pmu::Pmu,
    },
};
use core::{cell::UnsafeCell, marker::PhantomData, ptr};
use kernel::{prelude::*, sync::Arc};

/// An event's note holds its period's flags in the low byte, and above them the weight carried.
const NOTE_SHIFT: u32 = 8;

/// What an event's context points at.
#[derive(Clone, Copy)]
struct Context {
    hub: *mut Hub,
    index: usize,
}

/// All that the overflow path reaches.
struct Hub {
    contexts: [Context; MAX_EVENTS],
    /// Set while there are counters.
    pmu: Option<Pmu>,
    method: Method,
    sampler: Sampler,
}

/// One stream on one CPU.
///
/// # Invariants
///
/// While there are counters, the hub belongs to the overflow handler of that CPU, which does not
/// nest. At other times it belongs to whoever has the port.
pub(crate) struct Port {
    // Dropped before the hub, into which they point.
    counters: KVVec<(usize, Counter)>,
    hub: KBox<UnsafeCell<Hub>>,
    pub(crate) lane: Arc<Lane>,
    plan: Arc<Plan>,
    callback: Callback,
}

// SAFETY: The pointers in the hub lead only to the hub itself, and its other parts are `Send`.
unsafe impl Send for Port {}

impl Port {
    /// `method` is what serves this CPU's line.
    pub(crate) fn new(plan: Arc<Plan>, lane: Arc<Lane>, method: Method) -> Result<Self> {
        lane.has_handler.store(method != Method::Perf, Relaxed);
        let hub = Hub {
            contexts: [Context {
                hub: ptr::null_mut(),
                index: 0,
            }; MAX_EVENTS],
            pmu: None,
            method,
            sampler: Sampler::new(plan.clone(), lane.clone())?,
        };
        let mut hub = KBox::new(UnsafeCell::new(hub), GFP_KERNEL)?;
        let address = hub.get();
        hub.get_mut().contexts = core::array::from_fn(|index| Context {
            hub: address,
            index,
        });
        Ok(Self {
            counters: KVVec::new(),
            hub,
            lane,
            plan,
            callback: match method {
                Method::Perf => on_overflow,
                Method::Shared | Method::Chained => on_relayed,
            },
        })
    }

    /// Releases any counters, and gives the hub back to us.
    fn disarmed(&mut self) -> &mut Hub {
        self.counters = KVVec::new();
        self.hub.get_mut()
    }

    /// Gets ready to attach counters of `pmu`, whose samples cost `cost_ticks` each.
    pub(crate) fn begin(&mut self, pmu: Pmu, cost_ticks: u64) {
        let hub = self.disarmed();
        hub.pmu = Some(pmu);
        hub.sampler.begin(cost_ticks);
    }

    /// Releases the counters, and completes the ring's accounts.
    pub(crate) fn end(&mut self) {
        self.disarmed().sampler.end();
    }

    /// Starts a counter for each event.
    pub(crate) fn attach(&mut self, scope: Scope<'_>) -> Result {
        let events = self.plan.config.events();
        self.counters.reserve(events.len(), GFP_KERNEL)?;
        // In order, so that a sampled event gets the cycle counter before a companion can.
        for (index, event) in events.iter().enumerate() {
            let period = self
                .plan
                .rate(index)
                .map(|rate| config::first_period(event, rate));
            // SAFETY: The index is in range, and no reference is made. The callback wants a context
            // that leads to a live hub, and the counter is dropped before the hub is touched again.
            let counter = unsafe {
                let context = (&raw mut (*self.hub.get()).contexts)
                    .cast::<Context>()
                    .add(index);
                let callback: Callback = if period.is_some() {
                    self.callback
                } else {
                    on_companion
                };
                Counter::new(
                    event,
                    period.unwrap_or(0),
                    self.lane.cpu,
                    scope,
                    Some(callback),
                    context.cast(),
                )?
            };
            self.counters.push((index, counter), GFP_KERNEL)?;
        }
        Ok(())
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters.iter().map(|(_, counter)| counter)
    }

    /// Cuts short the running periods of event `index`, which may be far longer than the new one.
    pub(crate) fn restart(&self, index: usize, rate: Rate) {
        let Rate::Period(period) = rate else { return };
        for (_, counter) in self.counters.iter().filter(|(event, _)| *event == index) {
            // This fails only for a task that has gone. The governor has the new rate either way.
            let _ = counter.restart(period);
        }
    }
}

/// An overflow handler's hold on the sampler of one event.
pub(super) struct Tap<'a> {
    hub: *mut Hub,
    index: usize,
    handler: PhantomData<&'a mut Hub>,
}

impl Tap<'_> {
    /// # Safety
    ///
    /// A port must have made `event` or its ancestor. The caller must be the overflow handler of
    /// this CPU, and have no other tap.
    #[inline(always)]
    pub(super) unsafe fn of(event: Loaded) -> Self {
        // SAFETY: The context is in a hub that outlives the event, and is not written meanwhile.
        let Context { hub, index } = unsafe { event.context().cast::<Context>().read() };
        // SAFETY: A context holds its own position among the hub's `MAX_EVENTS`.
        unsafe { core::hint::assert_unchecked(index < MAX_EVENTS) };
        Self {
            hub,
            index,
            handler: PhantomData,
        }
    }

    #[inline(always)]
    fn hub(&mut self) -> &mut Hub {
        // SAFETY: There is a counter, so by the port's invariant the hub is this handler's.
        unsafe { &mut *self.hub }
    }

    /// Counts an overflow that came through arm-pmu, and asks it to leave the next ones to us.
    #[inline(always)]
    pub(super) fn note_relayed(&mut self, event: Loaded) {
        let hub = self.hub();
        hub.sampler.lane.accounts.relayed.bump();
        if hub.method == Method::Shared {
            event.mark_foreign();
        }
    }

    /// The part of `weight` that belongs to the period that has just ended.
    #[inline(always)]
    pub(super) fn fresh(&self, event: Loaded, weight: u64) -> u64 {
        weight.saturating_sub(event.note() >> NOTE_SHIFT)
    }

    /// Writes a plain sample and returns the next period, or changes nothing.
    #[inline(always)]
    pub(super) fn plain(
        &mut self,
        event: Loaded,
        weight: u32,
        skid: u32,
        at: &Interrupted,
    ) -> Option<u32> {
        if event.note() != 0 {
            return None;
        }
        let index = self.index;
        self.hub().sampler.plain(index, weight, skid, at)
    }

    /// Serves any overflow, and reloads the counter.
    #[inline(never)]
    pub(super) fn serve(mut self, event: Loaded, weight: u64, skid: u32, at: &Interrupted) {
        let index = self.index;
        let Hub {
            contexts,
            pmu: Some(pmu),
            sampler,
            ..
        } = self.hub()
        else {
            return;
        };
        let config = &sampler.plan.config;
        let mut companions = Neighbours {
            pmu: *pmu,
            contexts: contexts
                .get(config.sampled()..config.events().len())
                .unwrap_or(&[]),
        };
        let flags = u32::from(event.note() as u8);
        let reload = sampler.overflow(
            index,
            &Overflow {
                weight,
                skid,
                flags,
            },
            at,
            &mut companions,
        );
        event.set_note(reload.carry << NOTE_SHIFT | u64::from(reload.flags));
        self.load(event, reload.period, reload.carry);
    }

    /// Reloads the counter. It comes last, so that little of our own work is counted.
    #[inline(always)]
    pub(super) fn load(&mut self, event: Loaded, period: u32, carry: u64) {
        if let Some(pmu) = self.hub().pmu {
            let index = event.index();
            event.begin_period(period, carry);
            // SAFETY: Our event is on this counter of this CPU's PMUv3.
            unsafe { ThisPmu::new() }.write_counter(index, pmu.version().preload(index, period));
        }
    }
}

/// The companions on this CPU's PMU. For a task, those are the copies that it has inherited.
///
/// Made only in the overflow handler of a CPU whose PMU is `pmu`.
struct Neighbours<'a> {
    pmu: Pmu,
    contexts: &'a [Context],
}

impl Neighbours<'_> {
    /// Calls `visit` with each companion's position, counter and event.
    fn each(&self, mut visit: impl FnMut(usize, u32, Loaded)) {
        let table = self.pmu.table();
        for index in bits(if self.contexts.is_empty() {
            0
        } else {
            table.used()
        }) {
            // SAFETY: We are this CPU's overflow handler.
            let Some(event) = (unsafe { table.event(index) }) else {
                continue;
            };
            let is_its = |context: &Context| ptr::addr_eq(context, event.context());
            if let Some(position) = self.contexts.iter().position(is_its) {
                visit(position, index, event);
            }
        }
    }
}

impl Companions for Neighbours<'_> {
    fn take(&mut self, counts: &mut [u64]) -> bool {
        let mut found = 0usize;
        self.each(|position, index, event| {
            // SAFETY: Our event is on this counter of this CPU's PMUv3.
            let raw = unsafe { ThisPmu::new() }.read_counter(index);
            if let Some(count) = counts.get_mut(position) {
                *count = event.total(raw);
            }
            event.set_total(0, raw.into());
            found = found.wrapping_add(1);
        });
        found == self.contexts.len()
    }

    fn zero(&mut self) {
        let mut mask = 0;
        self.each(|_, index, event| {
            event.set_total(0, 0);
            mask |= 1u64.wrapping_shl(index);
        });
        // SAFETY: The mask holds only our counters, and the version is this PMU's.
        let mut registers = unsafe { ThisPmu::new() };
        self.pmu.version().zero(&mut registers, mask);
    }
}
