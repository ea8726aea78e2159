// SPDX-License-Identifier: GPL-2.0

//! A kernel thread that takes timed steps on one CPU.
//!
//! It is scheduled like any task, so no rate of steps can keep a CPU from its other work.

use super::c;
use core::{cell::UnsafeCell, ptr::NonNull};
use kernel::{error::from_err_ptr, prelude::*};

pub(crate) trait Job: Send {
    /// Returns the `CLOCK_MONOTONIC` time of the next step. That may come early.
    fn step(&mut self) -> u64;
    /// Called before the thread ends, and before the machine suspends.
    fn rest(&mut self);
}

/// Owns a job, and lends it to a thread from `start` to `stop`.
pub(crate) struct Worker<T: Job> {
    job: NonNull<UnsafeCell<T>>,
    thread: Option<NonNull<c::task_struct>>,
}

// SAFETY: The job is `Send`, and any thread may stop ours.
unsafe impl<T: Job> Send for Worker<T> {}

impl<T: Job> Worker<T> {
    pub(crate) fn new(job: T) -> Result<Self> {
        let job = KBox::new(UnsafeCell::new(job), GFP_KERNEL)?;
        Ok(Self {
            job: NonNull::from(KBox::leak(job)),
            thread: None,
        })
    }

    /// Starts the steps afresh on `cpu`, which must be online.
    pub(crate) fn start(&mut self, cpu: u32) -> Result {
        self.stop();
        let job = self.job.as_ptr().cast();
        // SAFETY: Only `stop` lets anyone else at the job, and it ends the thread first.
        let thread = from_err_ptr(unsafe { c::pmi_thread_start(Some(Self::run), job, cpu) })?;
        self.thread = NonNull::new(thread);
        Ok(())
    }

    /// Waits for the thread to end, if there is one, and gives the job.
    pub(crate) fn stop(&mut self) -> &mut T {
        if let Some(thread) = self.thread.take() {
            // SAFETY: `run` returns only when it is told to, so the task is still there.
            unsafe { c::pmi_thread_stop(thread.as_ptr()) };
        }
        // SAFETY: The job lives until we are dropped, and no thread has it now.
        unsafe { self.job.as_mut() }.get_mut()
    }

    /// # Safety
    ///
    /// This must be a kernel thread, and `job` a `T` that is its own until it returns.
    unsafe extern "C" fn run(job: *mut c_void) -> c_int {
        // SAFETY: By the caller's promise, which is also all that the shim's functions need.
        unsafe {
            let job = &mut *job.cast::<T>();
            c::pmi_thread_begin();
            while !c::pmi_thread_should_stop() {
                while c::pmi_thread_is_wanted() {
                    c::pmi_thread_sleep(job.step());
                }
                job.rest();
            }
        }
        0
    }
}

impl<T: Job> Drop for Worker<T> {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: `new` leaked this box, and no thread has it now.
        drop(unsafe { KBox::from_raw(self.job.as_ptr()) });
    }
}
