// SPDX-License-Identifier: GPL-2.0

//! Which CPUs there are, their per-CPU data, and running code on one of them.

use super::{c, field::Field};
use crate::{abi::PMI_MAX_CPUS, arch::sysreg};
use kernel::prelude::*;

const CPU: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_CPU);

/// The CPUs that are there, online or not, as far as the ABI can name them.
pub(crate) fn present() -> impl Iterator<Item = u32> {
    // SAFETY: The shim checks the number's range.
    (0..PMI_MAX_CPUS).filter(|&cpu| unsafe { c::pmi_cpu_present(cpu) })
}

/// The CPU that we run on, for code that cannot migrate.
#[inline(always)]
pub(super) fn this() -> u32 {
    // SAFETY: The current task is live, and its CPU changes only while it is not running.
    unsafe { CPU.get(sysreg::current_task().cast()) }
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

/// Proof of running on one CPU, in process context, while it stays online.
pub(crate) struct OnCpu(());

impl OnCpu {
    /// Runs `work` with interrupts masked, apart from NMIs.
    pub(crate) fn undisturbed<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: It has no precondition.
        let flags = unsafe { c::pmi_irq_save() };
        let result = work();
        // SAFETY: These are the flags that were saved above, on this CPU.
        unsafe { c::pmi_irq_restore(flags) };
        result
    }
}

/// Runs `work` on `cpu`, unless that is offline.
///
/// Hotplug is locked out meanwhile, so `work` must not make a task's perf event.
pub(crate) fn run_on<R: Send, F: FnOnce(&OnCpu) -> R + Send>(cpu: u32, work: F) -> Option<R> {
    struct Call<F, R>(OnCpu, Option<F>, Option<R>);

    /// # Safety
    ///
    /// `call` must point to a `Call<F, R>` that nobody else uses meanwhile.
    unsafe extern "C" fn enter<R, F: FnOnce(&OnCpu) -> R>(call: *mut c_void) -> c_int {
        // SAFETY: By the caller's promise.
        let Call(here, work, result) = unsafe { &mut *call.cast::<Call<F, R>>() };
        *result = work.take().map(|work| work(here));
        0
    }

    let mut call = Call(OnCpu(()), Some(work), None);
    // SAFETY: The lock is released below. `smp_call_on_cpu` returns only after `enter` has, and
    // both the closure and its result may cross threads.
    unsafe {
        c::cpus_read_lock();
        if c::pmi_cpu_online(cpu) {
            c::smp_call_on_cpu(cpu, Some(enter::<R, F>), (&raw mut call).cast(), false);
        }
        c::cpus_read_unlock();
    }
    call.2
}
