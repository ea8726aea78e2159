// SPDX-License-Identifier: GPL-2.0

//! State that counters lead to, and that only each CPU's overflow handler touches.

use core::{cell::UnsafeCell, ptr};
use kernel::{prelude::*, sync::Arc};

/// How many kinds of counter can lead to one state.
pub(super) const TAGS: usize = 16;
/// Those that overflow have a tag below this, so the handler can use it as an index unchecked.
pub(super) const SAMPLED_TAGS: usize = 8;

/// What an event's context points at. A task's copies of the event share it.
#[repr(C)]
pub(super) struct Context<T> {
    /// The entries of `PerCpu::states`.
    pub(super) states: *const Option<KBox<UnsafeCell<T>>>,
    /// The owner's name for the counter, and this context's position among its fellows.
    pub(super) tag: usize,
}

/// A `T` for each of some CPUs.
///
/// # Invariants
///
/// `states` has an entry for each possible CPU, and neither it nor `contexts` ever changes. Until
/// this is dropped, a state is reached only through the token of its CPU's overflow handler.
pub(crate) struct PerCpu<T> {
    contexts: [Context<T>; TAGS],
    #[expect(dead_code, reason = "reached through the contexts")]
    states: KVec<Option<KBox<UnsafeCell<T>>>>,
}

// SAFETY: The contexts point only into `states`, and each state is `Send`.
unsafe impl<T: Send> Send for PerCpu<T> {}
// SAFETY: Each state is used by one CPU, in a handler that does not nest.
unsafe impl<T: Send> Sync for PerCpu<T> {}

impl<T: Send> PerCpu<T> {
    /// `make` gives the state of a CPU, if it is to have one.
    pub(crate) fn new(mut make: impl FnMut(u32) -> Result<Option<T>>) -> Result<Arc<Self>> {
        let mut states = KVec::new();
        for cpu in 0..kernel::cpu::nr_cpu_ids() {
            let state = make(cpu)?.map(|state| KBox::new(UnsafeCell::new(state), GFP_KERNEL));
            states.push(state.transpose()?, GFP_KERNEL)?;
        }
        let contexts = core::array::from_fn(|tag| Context {
            states: states.as_ptr(),
            tag,
        });
        Ok(Arc::new(Self { contexts, states }, GFP_KERNEL)?)
    }

    pub(super) fn context(&self, tag: usize) -> Option<*mut c_void> {
        Some(ptr::from_ref(self.contexts.get(tag)?).cast_mut().cast())
    }
}
