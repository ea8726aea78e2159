// SPDX-License-Identifier: GPL-2.0

//! Calls back as CPUs come and go.

use super::{c, cpu};
use core::marker::PhantomData;
use kernel::{error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Runs in process context, with the hotplug lock held.
pub(crate) trait Listener: Send + Sync {
    /// Also called for each online CPU when listening begins, so a CPU may be told of twice.
    fn online(&self, cpu: u32);
    fn offline(&self, cpu: u32);
}

/// A dynamic hotplug state, after perf's own, for any number of listeners of one type.
pub(crate) struct Hotplug<T>(c_int, PhantomData<fn(T)>);

#[repr(C)]
struct Node<T> {
    // First, so that a pointer to it is a pointer to the whole.
    link: Opaque<c::hlist_node>,
    listener: Arc<T>,
}

/// Listens until it is dropped, which takes the hotplug lock.
pub(crate) struct Listening<T> {
    state: Arc<Hotplug<T>>,
    node: KBox<Node<T>>,
}

// SAFETY: Only the kernel touches the link, under its own lock, and `T` is `Send` and `Sync`.
unsafe impl<T: Listener> Send for Listening<T> {}

/// # Safety
///
/// `link` must be in a live `Node<T>`.
unsafe extern "C" fn notify<T: Listener, const ONLINE: bool>(
    cpu: c_uint,
    link: *mut c::hlist_node,
) -> c_int {
    // SAFETY: `link` is the first member of a node, which leaves the list before it is freed.
    let listener = unsafe { &(*link.cast::<Node<T>>()).listener };
    if ONLINE {
        listener.online(cpu);
    } else {
        listener.offline(cpu);
    }
    // A profiler's trouble is no reason to keep a CPU from coming or going.
    0
}

impl<T: Listener> Hotplug<T> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        // SAFETY: Only `listen` adds nodes to the state, and they are `Node<T>`.
        let state =
            unsafe { c::pmi_hotplug_setup(Some(notify::<T, true>), Some(notify::<T, false>)) };
        to_result(state)?;
        Ok(Arc::new(Self(state, PhantomData), GFP_KERNEL)?)
    }

    pub(crate) fn listen(self: &Arc<Self>, listener: Arc<T>) -> Result<Listening<T>> {
        let link = Opaque::zeroed();
        let node = KBox::new(Node { link, listener }, GFP_KERNEL)?;
        // SAFETY: The state is set up, and the node stays in its box until `drop` has removed it.
        to_result(unsafe { c::pmi_hotplug_add(self.0, node.link.get()) })?;
        // The kernel would make these calls on each CPU, where a real-time task can hold them up.
        cpu::without_hotplug(|| {
            let online = cpu::present().filter(|&cpu| cpu::is_online(cpu));
            online.for_each(|cpu| node.listener.online(cpu));
        });
        let state = self.clone();
        Ok(Listening { state, node })
    }
}

impl<T> Drop for Hotplug<T> {
    fn drop(&mut self) {
        // SAFETY: The state is ours, and has no node left, as each held a reference to it.
        unsafe { c::pmi_hotplug_teardown(self.0) }
    }
}

impl<T> Drop for Listening<T> {
    fn drop(&mut self) {
        // SAFETY: `listen` added this node to this state.
        unsafe { c::pmi_hotplug_remove(self.state.0, self.node.link.get()) }
    }
}
