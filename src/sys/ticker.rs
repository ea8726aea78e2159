// SPDX-License-Identifier: GPL-2.0

//! Repeated work in process context.

use super::c;
use core::ops::Deref;
use kernel::{prelude::*, types::Opaque};

/// Something that wants a regular call.
pub(crate) trait Tick: Send + Sync {
    /// Returns the milliseconds until the next, if it wants one.
    fn tick(&self) -> Option<u32>;
}

#[repr(C)]
#[pin_data]
struct Parts<T> {
    // First, so that a pointer to its `work_struct` is a pointer to the whole.
    #[pin]
    work: Opaque<c::delayed_work>,
    #[pin]
    target: T,
}

/// Owns a `T`, and ticks it. Dropping this waits for a running tick.
pub(crate) struct Ticker<T: Tick>(Pin<KBox<Parts<T>>>);

// SAFETY: The workqueue does its own locking, and `T` is `Send` and `Sync`.
unsafe impl<T: Tick> Send for Ticker<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Tick> Sync for Ticker<T> {}

const _: () = assert!(c::PMI_WORK_AT == 0);

impl<T: Tick> Ticker<T> {
    pub(crate) fn new(target: impl PinInit<T, Error>) -> Result<Self> {
        let work = Opaque::ffi_init(|work| {
            // SAFETY: `work` is in its final place, and `drop` cancels it before it is freed.
            unsafe { c::pmi_work_init(work, Some(Self::run)) }
        });
        KBox::try_pin_init(
            try_pin_init!(Parts { work <- work, target <- target }),
            GFP_KERNEL,
        )
        .map(Self)
    }

    /// Has a tick come in `milliseconds`, unless one is already waiting.
    pub(crate) fn wind(&self, milliseconds: u32) {
        // SAFETY: The work is initialised.
        unsafe { c::pmi_work_queue(self.0.work.get(), milliseconds) }
    }

    /// # Safety
    ///
    /// `work` must be in a live `Ticker<T>`.
    unsafe extern "C" fn run(work: *mut c::work_struct) {
        // SAFETY: `work` is at the start of `Parts`, and `drop` waits for this call.
        let parts = unsafe { &*work.cast::<Parts<T>>() };
        if let Some(milliseconds) = parts.target.tick() {
            // SAFETY: The work is initialised, and cancelling it also covers this requeueing.
            unsafe { c::pmi_work_queue(parts.work.get(), milliseconds) }
        }
    }
}

impl<T: Tick> Deref for Ticker<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.target
    }
}

impl<T: Tick> Drop for Ticker<T> {
    fn drop(&mut self) {
        // SAFETY: The work is initialised.
        unsafe { c::cancel_delayed_work_sync(self.0.work.get()) };
    }
}
