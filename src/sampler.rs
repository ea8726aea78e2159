// SPDX-License-Identifier: GPL-2.0

//! Turns one overflow into a record and the next period.
//!
//! This may run as an NMI: it takes no lock, and does not allocate, print or panic. The build
//! checks that in the machine code.

mod detail;
mod exclusive;
mod place;
mod slot;
mod stack;
mod window;

pub(crate) use detail::Companions;

use crate::{
    abi::*,
    arch::sysreg::{self, Timer},
    clock::Clock,
    config::MAX_EVENTS,
    lane::Lane,
    plan::Plan,
    record::{Header, Sample, MAX_WORDS, SAMPLE_WORDS},
    ring::{Appended, Writer},
    sys::{self, cgroup, interrupted::Interrupted, kvm, memory::RingMemory},
};
use kernel::{prelude::*, sync::Arc};
use place::Place;
use slot::Slot;
use window::Window;

/// What the counter had to say.
pub(crate) struct Overflow {
    /// Events since this counter's last sample.
    pub(crate) weight: u64,
    /// The last of those, which came after the overflow.
    pub(crate) skid: u32,
    /// The flags of the [`Reload`] that began this period.
    pub(crate) flags: u32,
}

/// What the counter is to do next.
pub(crate) struct Reload {
    pub(crate) period: u32,
    /// Events that no sample has accounted for yet.
    pub(crate) carry: u64,
    /// Sample flags that describe this period.
    pub(crate) flags: u32,
}

/// One stream's sampling on one CPU.
pub(crate) struct Sampler {
    ring: Writer<Arc<RingMemory>>,
    clock: Clock,
    pub(crate) lane: Arc<Lane>,
    pub(crate) plan: Arc<Plan>,
    /// What a plain sample costs, from the interrupt to the return.
    cost_ns: u64,
    window: Window,
    slots: KBox<[Slot; MAX_EVENTS]>,
    /// Where a record with details is put together.
    scratch: KBox<[u64; MAX_WORDS]>,
}

impl Sampler {
    pub(crate) fn new(plan: Arc<Plan>, lane: Arc<Lane>) -> Result<Self> {
        Ok(Self {
            ring: Writer::new(lane.memory.clone(), lane.cpu, plan.config.wake_size.into()),
            clock: Clock::new(sysreg::ticks_per_second()),
            cost_ns: 0,
            window: Window::default(),
            slots: KBox::init(
                pin_init::init_array_from_fn(|index| Slot::new(&plan, &lane, index)),
                GFP_KERNEL,
            )?,
            scratch: KBox::init(pin_init::init_zeroed(), GFP_KERNEL)?,
            lane,
            plan,
        })
    }

    /// Gets ready for new counters, whose samples cost `cost_ticks` each.
    pub(crate) fn begin(&mut self, cost_ticks: u64) {
        self.cost_ns = self.clock.duration(cost_ticks);
        self.window = Window::default();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            *slot = Slot::new(&self.plan, &self.lane, index);
        }
    }

    /// Tells of any last loss, once the counters are gone.
    pub(crate) fn end(&mut self) {
        let (time, _) = self.time(Timer::Virtual, Timer::Virtual.ticks_in_order());
        self.ring.flush(time);
    }

    /// Serves the usual overflow, and returns the next period: 64-bit host code, a whole weight,
    /// no details, room in the ring, and nothing to decide. Otherwise it changes nothing.
    #[inline(always)]
    pub(crate) fn plain(
        &mut self,
        index: usize,
        weight: u32,
        skid: u32,
        at: &Interrupted,
    ) -> Option<u32> {
        let index = index % MAX_EVENTS;
        let slot = &self.slots[index];
        let pstate = at.registers.pstate();
        let shortcut = if pstate.is_user() && !pstate.is_aarch32() {
            &slot.user
        } else if pstate.is_user() || kvm::has_vcpu_loaded(at) {
            return None;
        } else {
            &slot.kernel
        };
        let time = self.clock.within(Timer::Virtual.ticks(), shortcut.span)?;
        if skid > slot.plain_skid || !self.ring.has_room(SAMPLE_WORDS) {
            return None;
        }
        let accounts = &self.lane.accounts;
        accounts.samples[index].bump();
        let sample = Sample {
            header: shortcut.header,
            time,
            pc: at.registers.pc(),
            ids: at.ids(),
            period: weight,
            sequence: accounts.overflows.bump() as u32,
            cgroup: cgroup::id_of(at),
            vmid: 0,
            skid: skid as u16,
        };
        self.ring.try_append(&sample.words());
        Some(slot.governor.period())
    }

    /// Serves any overflow of event `index`.
    pub(crate) fn overflow(
        &mut self,
        index: usize,
        overflow: &Overflow,
        at: &Interrupted,
        companions: &mut impl Companions,
    ) -> Reload {
        let index = index % MAX_EVENTS;
        let timer = kvm::host_timer(at);
        let began = timer.ticks();
        let (time, review_due) = self.time(timer, began);
        let place = Place::of(at, self.slots[index].event.flags, self.plan.vmid_mask);
        let accounts = &self.lane.accounts;
        accounts.overflows.bump();
        if overflow.flags & PMI_SAMPLE_THROTTLED != 0 {
            accounts.throttled.bump();
        }

        let mut opens_window = false;
        let carry = if self
            .plan
            .cgroup
            .as_ref()
            .is_some_and(|only| !only.holds(at))
        {
            companions.take(&mut []);
            self.filter(index);
            0
        } else if !place.is_counted(self.slots[index].event.flags) {
            // Skid took us out of the code that was asked for. Its events join the next sample.
            self.filter(index);
            overflow.weight
        } else if self.plan.config.window != 0 && overflow.flags & PMI_SAMPLE_WINDOW == 0 {
            opens_window = true;
            self.filter(index);
            overflow.weight
        } else {
            self.record(index, time, overflow, &place, at, companions)
        };

        let slot = &mut self.slots[index];
        let busy = self.clock.duration(timer.ticks().wrapping_sub(began));
        // A guest's exit and entry come on top of the interrupt. We take them as twice its cost.
        let exit = if place.is_guest() {
            self.cost_ns << 1
        } else {
            0
        };
        slot.spent(busy.wrapping_add(exit), overflow.skid, &self.lane);
        if review_due {
            self.review(time, at);
        }

        let slot = &mut self.slots[index];
        let (period, flags) = if opens_window {
            self.window = Window::open(&place, overflow.weight, at);
            companions.zero();
            (
                self.plan.config.window,
                PMI_SAMPLE_WINDOW | overflow.flags & PMI_SAMPLE_THROTTLED,
            )
        } else {
            slot.next_period(&place, carry != 0, at)
        };
        slot.update_shortcuts(self.clock.span());
        Reload {
            period,
            carry,
            flags,
        }
    }

    /// The time, and whether a millisecond has passed since this last said so.
    fn time(&mut self, timer: Timer, ticks: u64) -> (u64, bool) {
        match self.clock.at(ticks) {
            Some(time) => (time, false),
            None => (
                self.clock
                    .anchor(sys::monotonic_ns(), timer.ticks_in_order()),
                true,
            ),
        }
    }

    fn review(&mut self, time: u64, at: &Interrupted) {
        for slot in self.slots.iter_mut().take(self.plan.config.sampled()) {
            slot.review(time, self.cost_ns, &self.plan, &self.lane, at);
            slot.update_shortcuts(self.clock.span());
        }
    }

    fn filter(&mut self, index: usize) {
        self.lane.accounts.filtered.bump();
        self.slots[index % MAX_EVENTS].skip();
    }

    /// Writes a sample. Returns the part of the weight that it could not hold.
    fn record(
        &mut self,
        index: usize,
        time: u64,
        overflow: &Overflow,
        place: &Place,
        at: &Interrupted,
        companions: &mut impl Companions,
    ) -> u64 {
        let index = index % MAX_EVENTS;
        let (plan, accounts) = (&*self.plan, &self.lane.accounts);
        let window = self.window.close(overflow, place, at);
        let (words, flags) = detail::write(
            &mut self.scratch,
            &plan.config,
            window,
            place,
            at,
            companions,
        );
        let flags = flags | place.flags | overflow.flags & !PMI_SAMPLE_WINDOW;
        let period = u32::try_from(overflow.weight).unwrap_or(u32::MAX);
        let header = Header::new(PMI_RECORD_SAMPLE, self.lane.cpu, words);
        let sample = Sample {
            header: header
                .with_event(index)
                .with_mode(place.mode)
                .with_flags(flags),
            time,
            pc: place.pc,
            ids: plan
                .opener
                .namespace
                .as_ref()
                .map_or_else(|| at.ids(), |inner| inner.ids(at)),
            period,
            sequence: accounts.overflows.get() as u32,
            cgroup: cgroup::id_of(at),
            vmid: place.vmid,
            skid: u16::try_from(overflow.skid).unwrap_or(u16::MAX),
        };
        if let Some(front) = self.scratch.first_chunk_mut() {
            *front = sample.words();
        }

        let appended = self
            .ring
            .append(self.scratch.get(..words).unwrap_or(&[]), time);
        if appended == Appended::Lost {
            accounts.lost.bump();
            self.slots[index].skip();
        } else {
            accounts.samples[index].bump();
        }
        if appended == Appended::Filling {
            plan.opener.bell.ring_soon();
        }
        overflow.weight.wrapping_sub(period.into())
    }
}
