// SPDX-License-Identifier: GPL-2.0

//! A wait queue that can be woken from an NMI.

use super::c;
use kernel::{prelude::*, sync::Arc, types::Opaque};

#[repr(C)]
struct Parts {
    // First, so that a pointer to it is a pointer to the whole.
    work: Opaque<c::irq_work>,
    queue: Opaque<c::wait_queue_head>,
}

/// Where a stream's readers sleep.
///
/// # Invariants
///
/// Both parts are initialised, and never leave their box.
pub(crate) struct Bell(KBox<Parts>);

// SAFETY: Wait queues and `irq_work` do their own locking, and belong to no thread.
unsafe impl Send for Bell {}
// SAFETY: As for `Send`.
unsafe impl Sync for Bell {}

impl Bell {
    pub(crate) fn new() -> Result<Arc<Self>> {
        /// # Safety
        ///
        /// `work` must be in a live [`Bell`].
        unsafe extern "C" fn deferred(work: *mut c::irq_work) {
            // SAFETY: `work` is the first member of `Parts`, and `drop` waits for this call.
            unsafe { c::pmi_wake((*work.cast::<Parts>()).queue.get()) }
        }

        let parts = Parts {
            work: Opaque::uninit(),
            queue: Opaque::uninit(),
        };
        let parts = KBox::new(parts, GFP_KERNEL)?;
        // SAFETY: Both point into the box, and nobody else can see them yet.
        unsafe { c::pmi_bell_init(parts.queue.get(), parts.work.get(), Some(deferred)) };
        Ok(Arc::new(Self(parts), GFP_KERNEL)?)
    }

    /// Wakes the readers. For a task or a soft interrupt.
    pub(crate) fn ring(&self) {
        // SAFETY: The queue is initialised.
        unsafe { c::pmi_wake(self.0.queue.get()) }
    }

    /// Wakes the readers as soon as locks may be taken. For any context.
    pub(crate) fn ring_soon(&self) {
        // SAFETY: The work is initialised, and `drop` waits for it.
        unsafe { c::irq_work_queue(self.0.work.get()) };
    }

    /// Sleeps until `ready`, which must not sleep, or a signal.
    pub(crate) fn wait<F: Fn() -> bool>(&self, mut ready: F) -> Result {
        /// # Safety
        ///
        /// `ready` must point to a live `F`.
        unsafe extern "C" fn ask<F: Fn() -> bool>(ready: *mut c_void) -> bool {
            // SAFETY: The shim passes on the pointer that `wait` gave it, during that call.
            unsafe { (*ready.cast::<F>())() }
        }

        // SAFETY: The queue is initialised, and `ready` outlives the call.
        kernel::error::to_result(unsafe {
            c::pmi_wait(self.0.queue.get(), Some(ask::<F>), (&raw mut ready).cast())
        })
    }

    /// Has the next ring end the sleep of a `poll`.
    ///
    /// # Safety
    ///
    /// `file` and `table` must be those of a running `poll`. The bell must live until `file` is
    /// released, since epoll stays on the queue until then.
    pub(super) unsafe fn watch(&self, file: *mut c::file, table: *mut c::poll_table_struct) {
        // SAFETY: The queue is initialised, and the caller answers for the rest.
        unsafe { c::pmi_poll_wait(file, self.0.queue.get(), table) }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        // SAFETY: The work is initialised.
        unsafe { c::irq_work_sync(self.0.work.get()) }
    }
}
