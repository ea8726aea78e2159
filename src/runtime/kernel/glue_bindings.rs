// SPDX-License-Identifier: GPL-2.0

// `make bindings` derives this file from `runtime/glue.h`.

#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_glue_vma {
    pub start: ffi::c_ulong,
    pub end: ffi::c_ulong,
    pub flags: ffi::c_ulong,
}
unsafe extern "C" {
    pub fn pmi_glue_this_module() -> *mut module;
    pub fn pmi_glue_log(level: u32, text: *const ffi::c_char, length: u32);
    pub fn pmi_glue_bug();
    pub fn pmi_glue_nr_cpu_ids() -> u32;
    pub fn pmi_glue_allocate(size: usize, flags: u32, may_be_virtual: bool) -> *mut ffi::c_void;
    pub fn pmi_glue_free(memory: *mut ffi::c_void);
    pub fn pmi_glue_mutex_init(
        mutex: *mut ffi::c_void,
        name: *const ffi::c_char,
        key: *mut ffi::c_void,
    );
    pub fn pmi_glue_mutex_lock(mutex: *mut ffi::c_void);
    pub fn pmi_glue_mutex_trylock(mutex: *mut ffi::c_void) -> bool;
    pub fn pmi_glue_mutex_unlock(mutex: *mut ffi::c_void);
    pub fn pmi_glue_current() -> *mut task_struct;
    pub fn pmi_glue_get_task(task: *mut task_struct);
    pub fn pmi_glue_put_task(task: *mut task_struct);
    pub fn pmi_glue_signal_pending(task: *mut task_struct) -> bool;
    pub fn pmi_glue_copy_from_user(
        to: *mut ffi::c_void,
        from: *const ffi::c_void,
        length: usize,
    ) -> bool;
    pub fn pmi_glue_copy_to_user(
        to: *mut ffi::c_void,
        from: *const ffi::c_void,
        length: usize,
    ) -> bool;
    pub fn pmi_glue_vma(vma: *mut vm_area_struct) -> pmi_glue_vma;
    pub fn pmi_glue_vma_change(vma: *mut vm_area_struct, set: ffi::c_ulong, clear: ffi::c_ulong);
}
