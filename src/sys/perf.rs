// SPDX-License-Identifier: GPL-2.0

//! Kernel counters: perf's way to reserve a piece of the PMU.

use super::{c, cpu::OnCpu, field::Field, pmu::Pmu};
use crate::{
    abi::*,
    arch::sysreg::{ThisPmu, Timer},
};
use core::ptr::{self, NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    task::Task,
};

type Member<T> = Field<c::perf_event, T>;

const STATE: Member<u32> = Field::new(c::PMI_EVENT_STATE);
const COUNT: Member<u64> = Field::new(c::PMI_EVENT_COUNT);
const CALLBACK: Member<usize> = Field::new(c::PMI_EVENT_CALLBACK);
const CONTEXT: Member<*mut c_void> = Field::new(c::PMI_EVENT_CONTEXT);
const IDX: Member<u32> = Field::new(c::PMI_HW_IDX);
const FLAGS: Member<u32> = Field::new(c::PMI_HW_FLAGS);
const PREV_COUNT: Member<u64> = Field::new(c::PMI_HW_PREV_COUNT);
const SAMPLE_PERIOD: Member<u64> = Field::new(c::PMI_HW_SAMPLE_PERIOD);
const LAST_PERIOD: Member<u64> = Field::new(c::PMI_HW_LAST_PERIOD);
const PERIOD_LEFT: Member<u64> = Field::new(c::PMI_HW_PERIOD_LEFT);
const INTERRUPTS: Member<u64> = Field::new(c::PMI_HW_INTERRUPTS);
/// perf uses this word only with `attr.freq`, which we never set. It is our one place for state
/// that must follow an inherited event.
const NOTE: Member<u64> = Field::new(c::PMI_HW_FREQ_STAMP);

/// perf's overflow callback.
pub(crate) type Callback =
    unsafe extern "C" fn(*mut c::perf_event, *mut c::perf_sample_data, *mut c::pt_regs);

/// Whether the current task may sample every CPU, the kernel included.
///
/// Kernel counters skip the checks of `perf_event_open`.
pub(crate) fn check_privilege() -> Result {
    // SAFETY: None of the three has a precondition.
    unsafe {
        if !c::pmi_perfmon_capable() {
            return Err(EACCES);
        }
        to_result(c::pmi_allow_cpu())?;
        to_result(c::perf_allow_kernel())
    }
}

/// Where and when a counter counts.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// Whatever the CPU runs.
    Cpu,
    /// A thread and its future children; from the next `exec`, if `on_exec`.
    Task { task: &'a Task, on_exec: bool },
}

/// What became of a counter and the copies that children inherited.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    /// One of them is still attached to a task or a CPU.
    pub(crate) alive: bool,
    /// One of them found no free counter, and has stopped for good.
    pub(crate) failed: bool,
}

/// A pinned kernel counter. Once it is dropped, neither it nor a copy of it is on any PMU.
pub(crate) struct Counter(NonNull<c::perf_event>);

// SAFETY: perf does its own locking, and lets any thread release an event.
unsafe impl Send for Counter {}

impl Counter {
    /// Makes a counter for `event` on `cpu`. It overflows every `period` events, or never if zero.
    ///
    /// For a task this takes the hotplug lock.
    ///
    /// # Safety
    ///
    /// Until the counter is dropped, `callback` must be safe to call, in an NMI on `cpu`, for an
    /// event that holds `context`.
    pub(crate) unsafe fn new(
        event: &pmi_event,
        period: u32,
        cpu: u32,
        scope: Scope<'_>,
        callback: Option<Callback>,
        context: *mut c_void,
    ) -> Result<Self> {
        let (task, on_exec) = match scope {
            Scope::Cpu => (ptr::null_mut(), false),
            Scope::Task { task, on_exec } => (task.as_ptr(), on_exec),
        };
        let attr = c::pmi_attr {
            code: event.code,
            period,
            disabled: on_exec,
            on_exec,
            exclude_user: event.flags & PMI_EVENT_EXCLUDE_USER != 0,
            exclude_kernel: event.flags & PMI_EVENT_EXCLUDE_KERNEL != 0,
            exclude_host: event.flags & PMI_EVENT_EXCLUDE_HOST != 0,
            exclude_guest: event.flags & PMI_EVENT_EXCLUDE_GUEST != 0,
        };
        // SAFETY: `task` is null or live, perf checks `cpu`, and the caller answers for the rest.
        let event = unsafe { c::pmi_event_create(&attr, cpu, task, callback, context) };
        NonNull::new(from_err_ptr(event)?).map(Self).ok_or(EINVAL)
    }

    /// A counter that only occupies its place.
    pub(crate) fn placeholder(event: &pmi_event, cpu: u32) -> Result<Self> {
        // SAFETY: There is no callback.
        unsafe { Self::new(event, 0, cpu, Scope::Cpu, None, ptr::null_mut()) }
    }

    /// Whether it is on the PMU now. Creation succeeds even when no counter is free.
    pub(crate) fn is_active(&self) -> bool {
        // SAFETY: We own the event.
        unsafe { STATE.get_once(self.0.as_ptr()) == c::PMI_STATE_ACTIVE }
    }

    pub(crate) fn family(&self) -> Family {
        // SAFETY: We own the event.
        let c::pmi_family { alive, failed } = unsafe { c::pmi_event_family(self.0.as_ptr()) };
        Family { alive, failed }
    }

    /// Begins a new period now. Inherited copies are not reached.
    pub(crate) fn restart(&self, period: u32) -> Result {
        // SAFETY: We own the event.
        to_result(unsafe { c::perf_event_period(self.0.as_ptr(), period.into()) })
    }

    /// Makes this CPU-bound counter overflow, if it is on this CPU's PMU. Returns the tick count
    /// from just before.
    pub(crate) fn force_overflow(&self, here: &OnCpu, pmu: Pmu) -> Option<u64> {
        self.while_loaded(here, pmu, |event, registers| {
            event.set(&PERIOD_LEFT, 0);
            let before = Timer::Virtual.ticks_in_order();
            registers.set_overflow(event.index());
            before
        })
    }

    /// Whether this CPU-bound counter has an overflow that no handler has taken.
    pub(crate) fn is_overflowing(&self, here: &OnCpu, pmu: Pmu) -> bool {
        let flag = |event: Loaded, registers: ThisPmu| registers.overflows() >> event.index() & 1;
        self.while_loaded(here, pmu, flag) == Some(1)
    }

    fn while_loaded<R>(
        &self,
        here: &OnCpu,
        pmu: Pmu,
        work: impl FnOnce(Loaded, ThisPmu) -> R,
    ) -> Option<R> {
        here.undisturbed(|| {
            // SAFETY: We own the event. It only moves by an interrupt on its CPU, so once found in
            // this CPU's table it stays there, and proves that the CPU has this PMU.
            unsafe {
                let event = pmu.table().event(IDX.get_once(self.0.as_ptr()))?;
                (event.0 == self.0).then(|| work(event, ThisPmu::new()))
            }
        })
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: We own the event, and do not use it again.
        unsafe { c::perf_event_release_kernel(self.0.as_ptr()) };
    }
}

/// The PMUv3 of `cpu`, which may be offline. This takes the hotplug lock.
pub(crate) fn find_pmu(cpu: u32) -> Result<Option<Pmu>> {
    // perf tells only by making an event. One that waits for an `exec` takes no counter.
    let cycles = pmi_event {
        code: crate::arch::pmu::CPU_CYCLES,
        ..Default::default()
    };
    let task = current!();
    let scope = Scope::Task {
        task,
        on_exec: true,
    };
    // SAFETY: There is no callback.
    match unsafe { Counter::new(&cycles, 0, cpu, scope, None, ptr::null_mut()) } {
        // SAFETY: We own the event, and the shim gives null or its `arm_pmu`.
        Ok(counter) => Ok(unsafe { Pmu::new(c::pmi_event_pmu(counter.0.as_ptr())) }),
        Err(error) if error == ENOENT => Ok(None),
        Err(error) => Err(error),
    }
}

/// Anybody's event that is on this CPU's PMU, as seen from an overflow handler.
///
/// # Invariants
///
/// It stays there while this value lives. perf writes the fields below only on this CPU, from
/// code that cannot run meanwhile. Only events that we made may be changed.
#[derive(Clone, Copy)]
pub(crate) struct Loaded(NonNull<c::perf_event>);

impl Loaded {
    /// # Safety
    ///
    /// `event` must meet the invariants.
    #[inline(always)]
    pub(crate) unsafe fn new(event: NonNull<c::perf_event>) -> Self {
        Self(event)
    }

    #[inline(always)]
    fn get<T: Copy>(self, member: &Member<T>) -> T {
        // SAFETY: By the invariants.
        unsafe { member.get(self.0.as_ptr()) }
    }

    #[inline(always)]
    fn set<T: Copy>(self, member: &Member<T>, value: T) {
        // SAFETY: By the invariants.
        unsafe { member.set(self.0.as_ptr(), value) }
    }

    #[inline(always)]
    pub(crate) fn has_callback(self, callback: Callback) -> bool {
        self.get(&CALLBACK) == callback as usize
    }

    #[inline(always)]
    pub(crate) fn context(self) -> *mut c_void {
        self.get(&CONTEXT)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        self.get(&IDX)
    }

    /// The events that perf has added up, at context switches and in its own handler.
    #[inline(always)]
    pub(crate) fn count(self) -> u64 {
        self.get(&COUNT)
    }

    #[inline(always)]
    pub(crate) fn set_count(self, count: u64) {
        self.set(&COUNT, count);
    }

    /// [`Self::count`] and the events since, given that the counter reads `raw`.
    #[inline(always)]
    pub(crate) fn total(self, raw: u32) -> u64 {
        let since = raw.wrapping_sub(self.get(&PREV_COUNT) as u32);
        self.count().wrapping_add(since.into())
    }

    /// Has [`Self::total`] be `total` while the counter reads `raw`.
    #[inline(always)]
    pub(crate) fn set_total(self, total: u64, raw: u64) {
        self.set(&COUNT, total);
        self.set(&PREV_COUNT, raw);
    }

    /// The period, and what is left of it.
    #[inline(always)]
    pub(crate) fn period(self) -> (u64, u64) {
        (self.get(&SAMPLE_PERIOD), self.get(&PERIOD_LEFT))
    }

    /// Tells perf that the counter is being preloaded for `period`, so that it saves and restores
    /// it rightly. The total starts at `carry`.
    #[inline(always)]
    pub(crate) fn begin_period(self, period: u32, carry: u64) {
        let period = u64::from(period);
        self.set_total(carry, period.wrapping_neg());
        self.set(&SAMPLE_PERIOD, period);
        self.set(&LAST_PERIOD, period);
        self.set(&PERIOD_LEFT, period);
    }

    #[inline(always)]
    pub(crate) fn note(self) -> u64 {
        self.get(&NOTE)
    }

    pub(crate) fn set_note(self, note: u64) {
        self.set(&NOTE, note);
    }

    /// Whether perf has just stopped the counter. It does so at every overflow once its rate limit
    /// has sunk to one sample a tick.
    #[inline(always)]
    pub(crate) fn is_throttled(self) -> bool {
        // perf's mark is all ones, and a real count never reaches the top bit.
        (self.get(&INTERRUPTS) as i64) < 0
    }

    /// Opts out of perf's throttling, for which the governor stands in.
    #[inline(always)]
    pub(crate) fn unthrottle(self) {
        if self.is_throttled() {
            // SAFETY: The event is on this CPU's PMU with interrupts masked, and perf has stopped
            // it. perf restarts its own events from the same handler, to change their periods.
            unsafe { c::pmi_event_start(self.0.as_ptr()) };
        }
        self.set(&INTERRUPTS, 0);
    }

    /// Has a patched arm-pmu leave this event's overflows to the line's other handler.
    pub(crate) fn mark_foreign(self) {
        self.set(&FLAGS, self.get(&FLAGS) | c::PMI_EVT_FOREIGN);
    }
}
