// SPDX-License-Identifier: GPL-2.0

//! Makes, watches and releases kernel counters, in process context.

use super::{
    event::{
        Callback, Function, Progress, RawEvent, RawRegisters, RawSample, IDX, PREV_COUNT, STATE,
    },
    per_cpu::{PerCpu, SAMPLED_TAGS},
};
use crate::{
    abi::*,
    arch::{
        pmu::{Registers, CPU_CYCLES},
        sysreg::{ThisPmu, Timer},
    },
    sys::{c, cpu, pmu::Pmu},
};
use core::{
    ops::Deref,
    ptr::{self, NonNull},
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
    task::Task,
};

/// Whether the current task may sample every CPU, the kernel included.
///
/// Kernel counters skip the checks of `perf_event_open`.
pub(crate) fn check_privilege() -> Result {
    // SAFETY: It has no precondition.
    to_result(unsafe { c::pmi_may_sample() })
}

/// The CPUs on which a counter counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Where {
    Cpu(u32),
    /// All those of one PMU. This is for a task only.
    Pmu(Pmu),
}

/// Whose events a counter counts.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Everybody,
    /// A thread and its future children; from the next `exec`, if `on_exec`.
    Task {
        task: &'a Task,
        on_exec: bool,
    },
}

/// What a new counter is to count.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) event: &'a pmi_event,
    pub(crate) place: Where,
    pub(crate) scope: Scope<'a>,
    /// A pinned counter fails if there is no room for it. Any other takes turns.
    pub(crate) pinned: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn on_cpu(event: &'a pmi_event, cpu: u32) -> Self {
        Self {
            event,
            place: Where::Cpu(cpu),
            scope: Scope::Everybody,
            pinned: true,
        }
    }

    fn to_c(self, period: u32) -> c::pmi_attr {
        let (cpu, pmu_type) = self.place.to_c();
        let excludes = |flag: u32| self.event.flags & flag != 0;
        c::pmi_attr {
            cpu,
            pmu_type,
            code: self.event.code,
            period,
            pinned: self.pinned,
            on_exec: matches!(self.scope, Scope::Task { on_exec: true, .. }),
            exclude_user: excludes(PMI_EVENT_EXCLUDE_USER),
            exclude_kernel: excludes(PMI_EVENT_EXCLUDE_KERNEL),
            exclude_host: excludes(PMI_EVENT_EXCLUDE_HOST),
            exclude_guest: excludes(PMI_EVENT_EXCLUDE_GUEST),
        }
    }
}

impl Where {
    /// perf's `cpu` and `type`.
    fn to_c(self) -> (c_int, u32) {
        match self {
            Self::Cpu(cpu) => (cpu as c_int, c::PMI_TYPE_RAW),
            Self::Pmu(pmu) => (-1, pmu.perf_type()),
        }
    }
}

/// A kernel counter. Once it is dropped, neither it nor a copy of it is on any PMU.
pub(crate) struct Counter(NonNull<c::perf_event>);

// SAFETY: perf does its own locking, and lets any thread release an event.
unsafe impl Send for Counter {}
// SAFETY: As for `Send`: each method takes perf's locks, or works on the event's own CPU.
unsafe impl Sync for Counter {}

impl Counter {
    /// A counter that never overflows. For a task this takes the hotplug lock.
    pub(crate) fn new(request: Request<'_>) -> Result<Self> {
        // SAFETY: There is no callback.
        unsafe { Self::create(request, 0, None, ptr::null_mut()) }
    }

    /// # Safety
    ///
    /// Until the counter is dropped, `callback` must be safe to call for an event with `context`.
    unsafe fn create(
        request: Request<'_>,
        period: u32,
        callback: c::pmi_callback,
        context: *mut c_void,
    ) -> Result<Self> {
        let task = match request.scope {
            Scope::Everybody => ptr::null_mut(),
            Scope::Task { task, .. } => task.as_ptr(),
        };
        // SAFETY: `task` is null or live, perf checks the rest, and the callback is the caller's.
        let event = unsafe { c::pmi_event_create(&request.to_c(period), task, callback, context) };
        NonNull::new(from_err_ptr(event)?).map(Self).ok_or(EINVAL)
    }

    /// Whether it is on the PMU now. Creation succeeds even when no counter is free.
    pub(crate) fn is_active(&self) -> bool {
        // SAFETY: We own the event.
        unsafe { STATE.get_once(self.0.as_ptr()) == c::PMI_STATE_ACTIVE }
    }

    /// What became of the counter, and of the copies that children inherited.
    pub(crate) fn family(&self) -> c::pmi_family {
        // SAFETY: We own the event.
        unsafe { c::pmi_event_family(self.0.as_ptr()) }
    }

    /// The family's count, and the nanoseconds for which its members were on a PMU.
    pub(crate) fn read(&self) -> (u64, u64) {
        let (mut enabled, mut running) = (0, 0);
        // SAFETY: We own the event.
        let count =
            unsafe { c::perf_event_read_value(self.0.as_ptr(), &mut enabled, &mut running) };
        (count, running)
    }

    /// Lets `change` at each of the family in turn, while that one is stopped. It may run in an
    /// interrupt on any CPU.
    pub(crate) fn change_each<F: Fn(&mut Progress<'_>) + Sync>(&self, mut change: F) {
        /// # Safety
        ///
        /// `change` must point to an `F`, and `event` be one of ours that is stopped and locked.
        unsafe extern "C" fn call<F: Fn(&mut Progress<'_>)>(change: *mut c_void, event: RawEvent) {
            // SAFETY: A stopped event has no overflow for a handler to serve, and perf starts it
            // only under its context's lock.
            unsafe { (*change.cast::<F>())(&mut Progress::new(NonNull::new_unchecked(event))) }
        }

        // SAFETY: We own the event. The shim stops and locks each member, and waits for the call.
        unsafe { c::pmi_event_change(self.0.as_ptr(), Some(call::<F>), (&raw mut change).cast()) }
    }

    /// Makes the counter overflow `skid` events ago, if it is on this CPU. Returns the tick count
    /// from just before.
    pub(crate) fn force_overflow(&self, pmu: Pmu, skid: u32) -> Option<u64> {
        self.while_here(pmu, |mut registers, index| {
            // SAFETY: The event is ours, and stays loaded here. Only an NMI for this very counter
            // could write to it meanwhile, and that would spoil no more than one weight.
            let mut event = unsafe { Progress::new(self.0) };
            // As after a real overflow, the period is over and the counter went on from zero.
            event.set_left(0);
            event.set(&PREV_COUNT, 0);
            registers.write_counter(index, skid.into());
            let before = Timer::Virtual.ticks_in_order();
            registers.set_overflow(index);
            before
        })
    }

    /// Whether the counter is on this CPU, with an overflow that no handler has taken.
    pub(crate) fn is_overflowing(&self, pmu: Pmu) -> bool {
        self.while_here(pmu, |registers, index| registers.overflows() >> index & 1) == Some(1)
    }

    fn while_here<R>(&self, pmu: Pmu, work: impl FnOnce(ThisPmu, u32) -> R) -> Option<R> {
        cpu::masked(|_| {
            // SAFETY: We own the event. It only moves by an interrupt on its CPU, so once found in
            // this CPU's table it stays there, and proves that the CPU has this PMU.
            unsafe {
                let index = IDX.get_once(self.0.as_ptr()).counter();
                (pmu.table().event(index)? == self.0).then(|| work(ThisPmu::new(), index))
            }
        })
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: We own the event, and do not use it again. Waiting has no precondition.
        unsafe {
            c::pmi_event_release(self.0.as_ptr());
            c::pmi_restarts_wait();
        }
    }
}

/// A counter that leads to a `PerCpu<T>`, and keeps it alive.
pub(crate) struct Attached<T> {
    // First, so that it is off every PMU before the state can go.
    counter: Counter,
    _state: Arc<PerCpu<T>>,
    pub(crate) tag: usize,
}

impl<T: Send> Attached<T> {
    /// With a `callback`, the counter and each copy of it overflow at their first event, and from
    /// then on as they are reloaded. Without one they only count.
    pub(crate) fn new(
        request: Request<'_>,
        state: &Arc<PerCpu<T>>,
        tag: usize,
        callback: Option<&Callback<T>>,
    ) -> Result<Self> {
        /// Never called. But perf keeps a context only beside a callback.
        extern "C" fn unused(_: RawEvent, _: RawSample, _: RawRegisters) {}

        let is_valid = callback.is_none() || tag < SAMPLED_TAGS;
        let context = state.context(tag).filter(|_| is_valid).ok_or(EINVAL)?;
        let function = callback.map_or(unused as Function, |callback| callback.0);
        let period = callback.is_some().into();
        Ok(Self {
            // SAFETY: The callback wants a context of a `PerCpu<T>`, which `_state` keeps alive.
            counter: unsafe { Counter::create(request, period, Some(function), context) }?,
            _state: state.clone(),
            tag,
        })
    }

    /// Whether `task` has such a counter, of its own or inherited.
    pub(crate) fn is_on(task: &Task, place: Where, state: &PerCpu<T>, tag: usize) -> bool {
        let (cpu, pmu_type) = place.to_c();
        state.context(tag).is_some_and(|context| {
            // SAFETY: The reference keeps the task alive, and the context is only compared.
            unsafe { c::pmi_task_has_event(task.as_ptr(), cpu, pmu_type, context) }
        })
    }
}

impl<T> Deref for Attached<T> {
    type Target = Counter;

    fn deref(&self) -> &Counter {
        &self.counter
    }
}

/// The PMUv3 of `cpu`, which may be offline. This takes the hotplug lock.
pub(crate) fn find_pmu(cpu: u32) -> Result<Option<Pmu>> {
    // perf tells only by making an event. One that waits for an `exec` takes no counter.
    let cycles = pmi_event {
        code: CPU_CYCLES,
        ..Default::default()
    };
    let task = current!();
    let request = Request {
        scope: Scope::Task {
            task,
            on_exec: true,
        },
        ..Request::on_cpu(&cycles, cpu)
    };
    match Counter::new(request) {
        // SAFETY: We own the event, and the shim gives null or its `arm_pmu`.
        Ok(counter) => Ok(unsafe { Pmu::new(c::pmi_event_pmu(counter.0.as_ptr())) }),
        Err(error) if error == ENOENT => Ok(None),
        Err(error) => Err(error),
    }
}
