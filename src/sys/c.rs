// SPDX-License-Identifier: GPL-2.0

//! All that Rust knows of C: the declarations of `shim.h`, the constants of `constants.c`, and the
//! kernel's structures, which are opaque. kCFI knows those by their names.

#![allow(
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    non_upper_case_globals,
    unreachable_pub
)]

use kernel::ffi;

pub use kernel::bindings::{module, task_struct, vm_area_struct};

include!("shim_bindings.rs");
include!(concat!(env!("PMI_GENERATED"), "/src/sys/constants.rs"));

pub type __poll_t = u32;
pub type loff_t = i64;
pub type irqreturn_t = irqreturn;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum irqreturn {
    None,
    Handled,
    WakeThread,
}

/// Declares structures, each with its size if Rust allocates it.
macro_rules! opaque {
    ($($name:ident $(: $words:ident)?,)*) => {$(
        #[repr(C)]
        pub struct $name([u64; 0] $(, [u64; $words as usize])?);
    )*};
}

opaque! {
    arm_pmu,
    cgroup,
    clk,
    css_set,
    file,
    inode,
    irqaction,
    kernfs_node,
    kvm_vcpu,
    mm_struct,
    perf_event,
    perf_sample_data,
    pid_namespace,
    pmu_hw_events,
    poll_table_struct,
    pt_regs,
    work_struct,
    delayed_work: PMI_DELAYED_WORK_WORDS,
    hlist_node: PMI_HLIST_NODE_WORDS,
    irq_work: PMI_IRQ_WORK_WORDS,
    miscdevice: PMI_MISCDEVICE_WORDS,
    timer_list: PMI_TIMER_WORDS,
    wait_queue_head: PMI_WAIT_QUEUE_WORDS,
}
