// SPDX-License-Identifier: GPL-2.0

//! Control groups of the unified hierarchy.

pub(crate) use imp::{id_of, Cgroup};

#[cfg(CONFIG_CGROUPS)]
mod imp {
    use crate::sys::{c, field::Field, interrupted::Interrupted};
    use kernel::{error::from_err_ptr, prelude::*};

    const CSS_SET: Field<c::task_struct, *mut c::css_set> = Field::new(c::PMI_TASK_CSS_SET);
    const CGROUP: Field<c::css_set, *mut c::cgroup> = Field::new(c::PMI_CSS_SET_CGROUP);
    const NODE: Field<c::cgroup, *mut c::kernfs_node> = Field::new(c::PMI_CGROUP_NODE);
    const ID: Field<c::kernfs_node, u64> = Field::new(c::PMI_NODE_ID);

    /// A counted reference to a cgroup.
    pub(crate) struct Cgroup(*mut c::cgroup);

    // SAFETY: The reference can be used and dropped on any thread.
    unsafe impl Send for Cgroup {}
    // SAFETY: `holds` only reads what is fixed for the cgroup's life.
    unsafe impl Sync for Cgroup {}

    impl Cgroup {
        pub(crate) fn find(id: u64) -> Result<Self> {
            // SAFETY: Any id may be asked for.
            from_err_ptr(unsafe { c::pmi_cgroup_get(id) }).map(Self)
        }

        /// Whether the interrupted task is in this cgroup or below it.
        pub(crate) fn holds(&self, _: &Interrupted<'_>) -> bool {
            // SAFETY: We hold a reference.
            unsafe { c::pmi_current_in_cgroup(self.0) }
        }
    }

    impl Drop for Cgroup {
        fn drop(&mut self) {
            // SAFETY: This gives back the reference that `find` took.
            unsafe { c::pmi_cgroup_put(self.0) }
        }
    }

    /// The low half of the id of the interrupted task's cgroup.
    #[inline(always)]
    pub(crate) fn id_of(at: &Interrupted<'_>) -> u32 {
        // SAFETY: A running task has a `css_set`, which pins its cgroup, which pins its node. They
        // are freed after a grace period, and an interrupt handler is an RCU reader.
        unsafe { ID.get(NODE.get(CGROUP.get(CSS_SET.get_once(at.task())))) as u32 }
    }
}

#[cfg(not(CONFIG_CGROUPS))]
mod imp {
    use crate::sys::interrupted::Interrupted;
    use kernel::prelude::*;

    pub(crate) enum Cgroup {}

    impl Cgroup {
        pub(crate) fn find(_: u64) -> Result<Self> {
            Err(ENOENT)
        }

        pub(crate) fn holds(&self, _: &Interrupted<'_>) -> bool {
            match *self {}
        }
    }

    pub(crate) fn id_of(_: &Interrupted<'_>) -> u32 {
        0
    }
}
