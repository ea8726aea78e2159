// SPDX-License-Identifier: GPL-2.0

//! Threads.

use crate::{
    bindings::task_struct,
    glue,
    types::{AlwaysRefCounted, Opaque},
};
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};

/// A live `task_struct`.
#[repr(transparent)]
pub struct Task(Opaque<task_struct>);

// SAFETY: Any thread may drop a task's last reference.
unsafe impl Send for Task {}
// SAFETY: What a shared task offers is safe from any thread.
unsafe impl Sync for Task {}

impl Task {
    pub fn as_ptr(&self) -> *mut task_struct {
        self.0.get()
    }

    pub fn signal_pending(&self) -> bool {
        // SAFETY: The task is live.
        unsafe { glue::pmi_glue_signal_pending(self.as_ptr()) }
    }

    /// The running task. The result cannot leave this thread, so the task outlives it.
    pub fn current() -> impl Deref<Target = Self> {
        struct Current(*mut Task, PhantomData<Task>);

        impl Deref for Current {
            type Target = Task;

            fn deref(&self) -> &Task {
                // SAFETY: The task is the one that runs this code.
                unsafe { &*self.0 }
            }
        }

        // SAFETY: It only reads a register.
        Current(unsafe { glue::pmi_glue_current() }.cast(), PhantomData)
    }
}

// SAFETY: The kernel frees a task only after its last reference has gone.
unsafe impl AlwaysRefCounted for Task {
    fn inc_ref(&self) {
        // SAFETY: The task is live.
        unsafe { glue::pmi_glue_get_task(self.as_ptr()) }
    }

    unsafe fn dec_ref(task: NonNull<Self>) {
        // SAFETY: The caller owns this reference.
        unsafe { glue::pmi_glue_put_task(task.as_ptr().cast()) }
    }
}

/// The running task, for the rest of the enclosing block.
#[macro_export]
macro_rules! current {
    () => {
        &*$crate::task::Task::current()
    };
}
