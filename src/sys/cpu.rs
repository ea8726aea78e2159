// SPDX-License-Identifier: GPL-2.0

//! Which CPUs there are, their per-CPU data, and running code on one of them.

use super::{c, field::Field};
use crate::{abi::PMI_MAX_CPUS, arch::sysreg};
use core::marker::PhantomData;
use kernel::prelude::*;

const CPU: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_CPU);
const PRIORITY: Field<c::task_struct, i32> = Field::new(c::PMI_TASK_PRIORITY);

/// How long a CPU may take to get round to our work.
const PATIENCE_MS: u32 = 500;

pub(crate) fn is_present(cpu: u32) -> bool {
    // SAFETY: The shim checks the number's range.
    unsafe { c::pmi_cpu_present(cpu) }
}

/// The answer may be out of date at once, unless hotplug is locked out.
pub(crate) fn is_online(cpu: u32) -> bool {
    // SAFETY: The shim checks the number's range.
    unsafe { c::pmi_cpu_online(cpu) }
}

/// The CPUs that are there, online or not, as far as the ABI can name them.
pub(crate) fn present() -> impl Iterator<Item = u32> {
    (0..PMI_MAX_CPUS).filter(|&cpu| is_present(cpu))
}

/// The CPU that we run on. Code that can migrate may already be on another.
#[inline(always)]
pub(crate) fn this() -> u32 {
    // SAFETY: The current task is live, and its CPU changes only while it is not running.
    unsafe { CPU.get(sysreg::current_task().cast()) }
}

/// This CPU's clock rate, where 1024 is its highest. Safe in an NMI.
pub(crate) fn speed() -> u32 {
    // SAFETY: The CPU that we run on, or last ran on, has per-CPU data.
    unsafe { c::pmi_cpu_speed(this()) }
}

/// Whether an exception from a program goes through KPTI or the BHB mitigation.
pub(crate) fn has_entry_mitigations() -> bool {
    // SAFETY: The CPU features are final before any module loads.
    unsafe { c::pmi_has_entry_mitigations() }
}

/// `per_cpu_ptr`.
///
/// # Safety
///
/// `cpu` must be a possible CPU.
#[inline(always)]
pub(super) unsafe fn per_cpu<T>(variable: *mut T, cpu: u32) -> *mut T {
    let offsets = (&raw const c::__per_cpu_offset).cast::<usize>();
    // SAFETY: The array has an entry for each possible CPU, and is fixed after boot.
    variable.wrapping_byte_add(unsafe { offsets.add(cpu as usize).read() })
}

/// Proof that interrupts, apart from NMIs, are masked on this CPU. It is only ever lent.
pub(crate) struct Masked(PhantomData<*mut ()>);

impl Masked {
    pub(crate) fn cpu(&self) -> u32 {
        this()
    }
}

/// Runs `work` here, with interrupts masked.
pub(crate) fn masked<R>(work: impl FnOnce(&Masked) -> R) -> R {
    // SAFETY: It has no precondition.
    let flags = unsafe { c::pmi_irq_save() };
    let result = work(&Masked(PhantomData));
    // SAFETY: These are the flags that were saved above, on this CPU.
    unsafe { c::pmi_irq_restore(flags) };
    result
}

/// Runs `work` with hotplug locked out. It must not make a task's perf event, which takes that lock.
pub(super) fn without_hotplug<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: It has no precondition.
    unsafe { c::pmi_cpus_lock() };
    let result = work();
    // SAFETY: This thread took the lock above.
    unsafe { c::pmi_cpus_unlock() };
    result
}

/// A closure on its way to another CPU, and its result on the way back.
struct Call<F, R>(Option<F>, Option<R>);

impl<R: Send, F: FnOnce() -> R + Send> Call<F, R> {
    /// # Safety
    ///
    /// `call` must point to a `Self` that nobody else uses meanwhile.
    unsafe extern "C" fn enter(call: *mut c_void) {
        // SAFETY: That is this function's condition.
        let Self(work, result) = unsafe { &mut *call.cast::<Self>() };
        *result = work.take().map(|work| work());
    }

    /// Gives `send` a function and its argument, for one call that ends before `send` returns.
    fn make(work: F, send: impl FnOnce(c::pmi_function, *mut c_void)) -> Option<R> {
        let mut call = Self(Some(work), None);
        send(Some(Self::enter), (&raw mut call).cast());
        call.1
    }
}

/// Runs `work` in an interrupt on `cpu`, whatever runs there. `None` means that it is offline.
pub(crate) fn interrupt<R: Send>(cpu: u32, work: impl FnOnce(&Masked) -> R + Send) -> Option<R> {
    Call::make(
        || work(&Masked(PhantomData)),
        |enter, call| {
            // SAFETY: The kernel checks `cpu`, makes the call with interrupts masked, and waits for it.
            unsafe { c::pmi_interrupt_cpu(cpu, enter, call) }
        },
    )
}

/// Runs `work` in an interrupt on every online CPU at once. Each possible CPU has an entry.
pub(crate) fn interrupt_all<R: Clone + Send, F: Fn(&Masked) -> R + Sync>(
    work: F,
) -> Result<KVVec<Option<R>>> {
    /// # Safety
    ///
    /// `all` must point to an `F` and an array with an entry for each possible CPU.
    unsafe extern "C" fn enter<R, F: Fn(&Masked) -> R>(all: *mut c_void) {
        // SAFETY: That is this function's condition, and no other CPU writes our entry.
        unsafe {
            let (work, results) = &*all.cast::<(F, *mut Option<R>)>();
            *results.add(this() as usize) = Some(work(&Masked(PhantomData)));
        }
    }

    let possible = kernel::cpu::nr_cpu_ids() as usize;
    let mut results = KVVec::<Option<R>>::from_elem(None, possible, GFP_KERNEL)?;
    let mut all = (work, results.as_mut_ptr());
    // SAFETY: The array is long enough, and the call waits for every CPU.
    unsafe { c::pmi_on_each_cpu(Some(enter::<R, F>), (&raw mut all).cast()) };
    Ok(results)
}

/// Runs `work` in a thread on `cpu`, with hotplug locked out, so it must not make a task's event.
///
/// `None` means that the CPU is offline or held by a real-time task, or that we are being killed.
pub(crate) fn visit<R: Send>(cpu: u32, work: impl FnOnce() -> R + Send) -> Option<R> {
    let caller = sysreg::current_task() as usize;
    let is_held = |_: &Masked| {
        let task = sysreg::current_task();
        // SAFETY: The current task is live.
        let priority = unsafe { PRIORITY.get_once(task.cast()) };
        task as usize != caller && priority < c::PMI_REAL_TIME_LIMIT as i32
    };
    without_hotplug(|| {
        interrupt(cpu, is_held).filter(|&held| !held)?;
        Call::make(work, |enter, call| {
            // SAFETY: The CPU stays online. The shim cancels the call, or waits for its end.
            unsafe { c::pmi_visit_cpu(cpu, enter, call, PATIENCE_MS) }
        })
    })
}
