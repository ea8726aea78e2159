// SPDX-License-Identifier: GPL-2.0

//! Repeated calls: work in process context, and an alarm that waits for no thread.

use super::c;
use core::{mem::offset_of, ops::Deref};
use kernel::{prelude::*, types::Opaque};

/// Something that wants regular calls. Each returns the milliseconds until its next, if any.
pub(crate) trait Tick: Send + Sync {
    /// May sleep. The scheduler can leave it behind a real-time task for a second.
    fn tick(&self) -> Option<u32>;

    /// Comes on time, in a soft interrupt, so it must not sleep.
    fn alarm(&self) -> Option<u32>;
}

#[repr(C)]
#[pin_data]
struct Parts<T> {
    // First, so that a pointer to its `work_struct` is a pointer to the whole.
    #[pin]
    work: Opaque<c::delayed_work>,
    #[pin]
    timer: Opaque<c::timer_list>,
    #[pin]
    target: T,
}

/// Owns a `T`, and ticks it. Dropping this waits for a running call.
pub(crate) struct Ticker<T: Tick>(Pin<KBox<Parts<T>>>);

// SAFETY: The workqueue and the timer do their own locking, and `T` is `Send` and `Sync`.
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
        let timer = Opaque::ffi_init(|timer| {
            // SAFETY: `timer` is in its final place, and `drop` cancels it before it is freed.
            unsafe { c::pmi_timer_init(timer, Some(Self::ring)) }
        });
        KBox::try_pin_init(
            try_pin_init!(Parts { work <- work, timer <- timer, target <- target }),
            GFP_KERNEL,
        )
        .map(Self)
    }

    /// Has a tick come in `milliseconds`, unless one is already waiting.
    pub(crate) fn wind(&self, milliseconds: u32) {
        // SAFETY: The work is initialised.
        unsafe { c::pmi_work_queue(self.0.work.get(), milliseconds) }
    }

    /// Has the next alarm come in `milliseconds`.
    pub(crate) fn set_alarm(&self, milliseconds: u32) {
        // SAFETY: The timer is initialised.
        unsafe { c::pmi_timer_set(self.0.timer.get(), milliseconds) }
    }

    /// # Safety
    ///
    /// `timer` must be in a live `Ticker<T>`.
    unsafe extern "C" fn ring(timer: *mut c::timer_list) {
        let parts = timer.wrapping_byte_sub(offset_of!(Parts<T>, timer));
        // SAFETY: `timer` is that field of `Parts`, and `drop` waits for this call.
        let parts = unsafe { &*parts.cast::<Parts<T>>() };
        if let Some(milliseconds) = parts.target.alarm() {
            // SAFETY: The timer is initialised, and cancelling it also covers its setting itself.
            unsafe { c::pmi_timer_set(timer, milliseconds) }
        }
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
        // SAFETY: Both are initialised, and neither starts the other.
        unsafe {
            c::pmi_timer_cancel(self.0.timer.get());
            c::cancel_delayed_work_sync(self.0.work.get());
        }
    }
}
