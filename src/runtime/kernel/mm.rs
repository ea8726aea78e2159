// SPDX-License-Identifier: GPL-2.0

//! Memory management.

/// The areas of an address space.
pub mod virt {
    use crate::{
        bindings::vm_area_struct,
        error::{code::EINVAL, Result},
        glue,
        types::Opaque,
    };

    pub mod flags {
        pub const MAYSHARE: usize = crate::glue::PMI_VM_MAYSHARE as usize;
    }

    /// An area that a file's `mmap` is setting up, and that nobody else can see yet.
    #[repr(transparent)]
    pub struct VmaNew(Opaque<vm_area_struct>);

    impl VmaNew {
        /// # Safety
        ///
        /// `vma` must be in its initial setup for all of `'a`.
        pub unsafe fn from_raw<'a>(vma: *mut vm_area_struct) -> &'a Self {
            // SAFETY: The type is transparent, and the area is live for `'a`.
            unsafe { &*vma.cast() }
        }

        pub fn as_ptr(&self) -> *mut vm_area_struct {
            self.0.get()
        }

        fn facts(&self) -> glue::pmi_glue_vma {
            // SAFETY: The area is live, and ours.
            unsafe { glue::pmi_glue_vma(self.as_ptr()) }
        }

        pub fn start(&self) -> usize {
            self.facts().start
        }

        pub fn end(&self) -> usize {
            self.facts().end
        }

        pub fn flags(&self) -> usize {
            self.facts().flags
        }

        fn change(&self, set: u32, clear: u32) {
            // SAFETY: The area is ours, and each caller below only restricts it.
            unsafe { glue::pmi_glue_vma_change(self.as_ptr(), set as usize, clear as usize) }
        }

        /// Keeps `mprotect` from granting an access, unless the area has it already.
        fn forbid(&self, access: u32, may: u32) -> Result {
            if self.flags() & access as usize != 0 {
                return Err(EINVAL);
            }
            self.change(0, may);
            Ok(())
        }

        pub fn try_clear_maywrite(&self) -> Result {
            self.forbid(glue::PMI_VM_WRITE, glue::PMI_VM_MAYWRITE)
        }

        pub fn try_clear_mayexec(&self) -> Result {
            self.forbid(glue::PMI_VM_EXEC, glue::PMI_VM_MAYEXEC)
        }

        pub fn set_dontexpand(&self) {
            self.change(glue::PMI_VM_DONTEXPAND, 0);
        }

        pub fn set_dontdump(&self) {
            self.change(glue::PMI_VM_DONTDUMP, 0);
        }
    }
}
