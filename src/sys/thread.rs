// SPDX-License-Identifier: GPL-2.0

//! A kernel thread that takes timed steps on one CPU.
//!
//! It is scheduled like any task, so no rate of steps can keep a CPU from its other work.

use super::c;
use core::cell::UnsafeCell;
use kernel::{error::from_err_ptr, prelude::*};

pub(crate) trait Job: Send + 'static {
    /// Returns the `CLOCK_MONOTONIC` time of the next step. That may come early.
    fn step(&mut self) -> u64;
    /// Called before the thread ends, and before the machine suspends.
    fn rest(&mut self);
}

/// A job and the thread that runs it. Dropping this waits for the thread to end.
pub(crate) struct Worker<T: Job> {
    thread: *mut c::task_struct,
    _job: KBox<UnsafeCell<T>>,
}

// SAFETY: The job is `Send`, and any thread may stop ours.
unsafe impl<T: Job> Send for Worker<T> {}

impl<T: Job> Worker<T> {
    /// `cpu` must be online.
    pub(crate) fn start(job: T, cpu: u32) -> Result<Self> {
        let job = KBox::new(UnsafeCell::new(job), GFP_KERNEL)?;
        // SAFETY: Nothing else touches the job until `drop` has ended the thread.
        let thread = unsafe { c::pmi_thread_start(Some(Self::run), job.get().cast(), cpu) };
        Ok(Self {
            thread: from_err_ptr(thread)?,
            _job: job,
        })
    }

    /// # Safety
    ///
    /// This must be a kernel thread, and `job` a `T` that is its own until it returns.
    unsafe extern "C" fn run(job: *mut c_void) -> c_int {
        // SAFETY: The job is ours, and the shim's functions need only a kernel thread.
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
        // SAFETY: `run` returns only when it is told to, so the task is still there.
        unsafe { c::pmi_thread_stop(self.thread) };
    }
}
