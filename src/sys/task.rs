// SPDX-License-Identifier: GPL-2.0

//! The threads of a process, and pid namespaces.

use super::{c, field::Field, interrupted::Interrupted};
use crate::abi::PMI_UNKNOWN_PID;
use core::ptr::{self, NonNull};
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
    task::Task,
};

const FLAGS: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_FLAGS);
const EXECS: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_EXECS);

/// Whether `CONTEXTIDR_EL1` holds the running thread's id.
pub(crate) const IS_IN_CONTEXTIDR: bool = cfg!(CONFIG_PID_IN_CONTEXTIDR);

/// The thread with `id` in the caller's namespace.
pub(crate) fn find(id: u32) -> Result<ARef<Task>> {
    // SAFETY: The shim gives null or a counted reference, and a `Task` is a `task_struct`.
    unsafe {
        let task = NonNull::new(c::pmi_get_task(id)).ok_or(ESRCH)?;
        Ok(ARef::from_raw(task.cast()))
    }
}

/// The threads that the process of `task` has now, unless they exceed `limit`.
pub(crate) fn threads(task: &Task, limit: usize) -> Result<KVVec<ARef<Task>>> {
    // SAFETY: The reference keeps the task alive. With no room, the shim only counts.
    let counted = unsafe { c::pmi_threads(task.as_ptr(), ptr::null_mut(), 0) } as usize;
    if counted > limit {
        return Err(E2BIG);
    }
    // Leave room for threads that are starting just now.
    let room = limit.min(2 * counted);
    let mut threads = KVVec::<ARef<Task>>::with_capacity(room, GFP_KERNEL)?;
    // SAFETY: The shim stores at most `room` counted references, and an `ARef<Task>` is a
    // transparent pointer that owns one.
    unsafe {
        let found = c::pmi_threads(task.as_ptr(), threads.as_mut_ptr().cast(), room as u32);
        threads.inc_len(room.min(found as usize));
    }
    Ok(threads)
}

/// A number that the threads of a process share, and that changes with each `exec`.
pub(crate) fn exec_id(task: &Task) -> u64 {
    // SAFETY: The reference keeps the task alive.
    unsafe { EXECS.get_once(task.as_ptr()) }
}

pub(crate) fn is_exiting(task: &Task) -> bool {
    // SAFETY: The reference keeps the task alive.
    unsafe { FLAGS.get_once(task.as_ptr()) & c::PMI_PF_EXITING != 0 }
}

/// Whether the task's effective ids are not, or at its exit were not, its real ones.
pub(crate) fn is_setid(task: &Task) -> bool {
    // SAFETY: The reference keeps the task and its credentials alive.
    unsafe { c::pmi_task_is_setid(task.as_ptr()) }
}

/// The process and thread ids, in `namespace`, of the initial namespace's thread `tid`.
pub(crate) fn ids_of(tid: u32, namespace: Option<&Namespace>) -> Option<(u32, u32)> {
    let inner = namespace.map_or(ptr::null_mut(), |namespace| namespace.0.as_ptr());
    // SAFETY: The namespace is referenced, or null for the initial one.
    let ids = unsafe { c::pmi_ids_of(tid, inner) };
    // The idle task is thread 0, and has no entry to find.
    (ids.tid != 0 || (tid == 0 && inner.is_null())).then_some((ids.pid, ids.tid))
}

/// A counted reference to a pid namespace other than the initial one.
pub(crate) struct Namespace(NonNull<c::pid_namespace>);

// SAFETY: The reference can be used and dropped on any thread.
unsafe impl Send for Namespace {}
// SAFETY: Looking up an id changes nothing.
unsafe impl Sync for Namespace {}

impl Namespace {
    /// `None` means the initial namespace.
    pub(crate) fn of_current() -> Result<Option<Arc<Self>>> {
        // SAFETY: It has no precondition.
        let found = NonNull::new(unsafe { c::pmi_get_foreign_pid_ns() }).map(Self);
        Ok(found.map(|ns| Arc::new(ns, GFP_KERNEL)).transpose()?)
    }

    /// The process and thread ids of the interrupted task, as this namespace sees them.
    pub(crate) fn ids(&self, _: &Interrupted<'_>) -> (u32, u32) {
        // SAFETY: We hold a reference, and the lookup takes no lock.
        let id = |process| match unsafe { c::pmi_current_id(self.0.as_ptr(), process) } {
            0 => PMI_UNKNOWN_PID,
            id => id,
        };
        (id(true), id(false))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // SAFETY: This gives back the reference that `of_current` took.
        unsafe { c::pmi_put_pid_ns(self.0.as_ptr()) }
    }
}
