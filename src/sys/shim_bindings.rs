// SPDX-License-Identifier: GPL-2.0

// `make bindings` derives this file from `sys/shim.h`.

#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_debug_node {
    pub address: u64,
    pub clock: *mut clk,
    pub unusable: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_ids {
    pub pid: u32,
    pub tid: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_attr {
    pub cpu: ffi::c_int,
    pub pmu_type: u32,
    pub code: u32,
    pub period: u32,
    pub pinned: bool,
    pub on_exec: bool,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
}
pub type pmi_callback = ::core::option::Option<
    unsafe extern "C" fn(arg1: *mut perf_event, arg2: *mut perf_sample_data, arg3: *mut pt_regs),
>;
pub type pmi_function = ::core::option::Option<unsafe extern "C" fn(arg1: *mut ffi::c_void)>;
pub type pmi_early_function = ::core::option::Option<
    unsafe extern "C" fn(arg1: *mut pt_regs, arg2: *mut ffi::c_void) -> bool,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_family {
    pub members: u32,
    pub failed: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_line {
    pub action: *mut irqaction,
    pub hwirq: u32,
    pub ppi: bool,
    pub level: bool,
    pub nmi_capable: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_hypervisor {
    pub el2: bool,
    pub vhe: bool,
    pub pkvm: bool,
    pub under_kvm: bool,
    pub vmid_bits: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_vcpu_facts {
    pub vhe: bool,
    pub pkvm: bool,
    pub nested: bool,
    pub can_pin: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_stage2 {
    pub root: u64,
    pub input_bits: u32,
    pub start_level: ffi::c_int,
    pub lpa2: bool,
    pub pinned: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_loaded {
    pub word: u64,
    pub read: bool,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmi_operations {
    pub open: ::core::option::Option<
        unsafe extern "C" fn(arg1: *mut inode, arg2: *mut file) -> ffi::c_int,
    >,
    pub release: ::core::option::Option<
        unsafe extern "C" fn(arg1: *mut inode, arg2: *mut file) -> ffi::c_int,
    >,
    pub read: ::core::option::Option<
        unsafe extern "C" fn(
            arg1: *mut file,
            arg2: *mut ffi::c_char,
            arg3: usize,
            arg4: *mut loff_t,
        ) -> isize,
    >,
    pub ioctl: ::core::option::Option<
        unsafe extern "C" fn(arg1: *mut file, arg2: ffi::c_uint, arg3: ffi::c_ulong) -> ffi::c_long,
    >,
    pub mmap: ::core::option::Option<
        unsafe extern "C" fn(arg1: *mut file, arg2: *mut vm_area_struct) -> ffi::c_int,
    >,
    pub poll: ::core::option::Option<
        unsafe extern "C" fn(arg1: *mut file, arg2: *mut poll_table_struct) -> __poll_t,
    >,
}
unsafe extern "C" {
    pub static mut pmi_param_amu: bool;
    pub static mut pmi_param_pcsr: *mut ffi::c_char;
    pub fn pmi_on_each_cpu(
        work: ::core::option::Option<unsafe extern "C" fn(arg1: *mut ffi::c_void)>,
        argument: *mut ffi::c_void,
    );
    pub fn pmi_mmio_map(address: u64, size: u64, base: *mut *mut ffi::c_void) -> ffi::c_int;
    pub fn pmi_mmio_unmap(address: u64, size: u64, base: *mut ffi::c_void);
    pub fn pmi_mmio_read32(at: *mut ffi::c_void) -> u32;
    pub fn pmi_mmio_read64(at: *mut ffi::c_void) -> u64;
    pub fn pmi_mmio_write32(at: *mut ffi::c_void, value: u32);
    pub fn pmi_debug_node(cpu: u32) -> pmi_debug_node;
    pub fn pmi_clock_enable(clock: *mut clk) -> ffi::c_int;
    pub fn pmi_clock_put(clock: *mut clk, enabled: bool);
    pub fn pmi_cpus_hold() -> *mut ffi::c_void;
    pub fn pmi_cpus_release(hold: *mut ffi::c_void);
    pub fn pmi_ids_of(tid: u32, ns: *mut pid_namespace) -> pmi_ids;
    pub fn pmi_thread_start(
        run: ::core::option::Option<unsafe extern "C" fn(arg1: *mut ffi::c_void) -> ffi::c_int>,
        argument: *mut ffi::c_void,
        cpu: u32,
    ) -> *mut task_struct;
    pub fn pmi_thread_stop(thread: *mut task_struct);
    pub fn pmi_thread_begin();
    pub fn pmi_thread_is_wanted() -> bool;
    pub fn pmi_thread_should_stop() -> bool;
    pub fn pmi_thread_sleep(until: u64);
    pub static mut __irq_regs: *mut pt_regs;
    pub static mut __per_cpu_offset: [ffi::c_ulong; 0usize];
    pub fn cancel_delayed_work_sync(work: *mut delayed_work) -> bool;
    pub fn irq_work_queue(work: *mut irq_work) -> bool;
    pub fn irq_work_sync(work: *mut irq_work);
    pub fn ktime_get_mono_fast_ns() -> u64;
    pub fn misc_deregister(device: *mut miscdevice);
    pub fn perf_event_read_value(
        event: *mut perf_event,
        enabled: *mut u64,
        running: *mut u64,
    ) -> u64;
    pub fn stream_open(inode: *mut inode, file: *mut file) -> ffi::c_int;
    pub fn synchronize_rcu();
    pub fn vfree(address: *const ffi::c_void);
    pub fn free_irq(irq: ffi::c_uint, cookie: *mut ffi::c_void) -> *const ffi::c_void;
    pub static mut pmi_param_delivery: *mut ffi::c_char;
    pub static mut pmi_param_event: *mut ffi::c_char;
    pub static mut pmi_param_period: ffi::c_ulong;
    pub fn pmi_misc_register(
        device: *mut miscdevice,
        owner: *mut module,
        name: *const ffi::c_char,
        operations: *const pmi_operations,
    ) -> ffi::c_int;
    pub fn pmi_event_create(
        attr: *const pmi_attr,
        task: *mut task_struct,
        callback: pmi_callback,
        context: *mut ffi::c_void,
    ) -> *mut perf_event;
    pub fn pmi_event_pmu(event: *mut perf_event) -> *mut arm_pmu;
    pub fn pmi_event_allow_swaps(event: *mut perf_event);
    pub fn pmi_event_start(event: *mut perf_event);
    pub fn pmi_restarts_wait();
    pub fn pmi_event_release(event: *mut perf_event);
    pub fn pmi_event_family(event: *mut perf_event) -> pmi_family;
    pub fn pmi_event_change(
        event: *mut perf_event,
        change: ::core::option::Option<
            unsafe extern "C" fn(arg1: *mut ffi::c_void, arg2: *mut perf_event),
        >,
        argument: *mut ffi::c_void,
    );
    pub fn pmi_task_has_event(
        task: *mut task_struct,
        cpu: ffi::c_int,
        pmu_type: u32,
        context: *mut ffi::c_void,
    ) -> bool;
    pub fn pmi_pmu_has_cpu(pmu: *mut arm_pmu, cpu: u32) -> bool;
    pub fn pmi_pmu_indexes(pmu: *mut arm_pmu) -> u64;
    pub fn pmi_pmu_line(irq: u32, cpu: u32) -> pmi_line;
    pub fn pmi_share_line(
        irq: u32,
        handler: ::core::option::Option<
            unsafe extern "C" fn(arg1: ffi::c_int, arg2: *mut ffi::c_void) -> irqreturn_t,
        >,
        cookie: *mut ffi::c_void,
    ) -> ffi::c_int;
    pub fn pmi_early_request(
        cpu: u32,
        from_user: pmi_early_function,
        from_kernel: pmi_early_function,
        data: *mut ffi::c_void,
    ) -> ffi::c_int;
    pub fn pmi_early_free(cpu: u32);
    pub fn pmi_early_uses_vector() -> bool;
    pub fn pmi_hypervisor() -> pmi_hypervisor;
    pub fn pmi_may_sample() -> ffi::c_int;
    pub fn pmi_cpus_lock();
    pub fn pmi_cpus_unlock();
    pub fn pmi_cpu_present(cpu: u32) -> bool;
    pub fn pmi_cpu_online(cpu: u32) -> bool;
    pub fn pmi_cpu_speed(cpu: u32) -> u32;
    pub fn pmi_has_entry_mitigations() -> bool;
    pub fn pmi_idle_ns(cpu: u32) -> u64;
    pub fn pmi_interrupt_cpu(cpu: u32, function: pmi_function, argument: *mut ffi::c_void);
    pub fn pmi_visit_cpu(
        cpu: u32,
        function: pmi_function,
        argument: *mut ffi::c_void,
        milliseconds: u32,
    );
    pub fn pmi_irq_save() -> ffi::c_ulong;
    pub fn pmi_irq_restore(flags: ffi::c_ulong);
    pub fn pmi_hotplug_setup(
        online: ::core::option::Option<
            unsafe extern "C" fn(arg1: ffi::c_uint, arg2: *mut hlist_node) -> ffi::c_int,
        >,
        offline: ::core::option::Option<
            unsafe extern "C" fn(arg1: ffi::c_uint, arg2: *mut hlist_node) -> ffi::c_int,
        >,
    ) -> ffi::c_int;
    pub fn pmi_hotplug_teardown(state: ffi::c_int);
    pub fn pmi_hotplug_add(state: ffi::c_int, node: *mut hlist_node) -> ffi::c_int;
    pub fn pmi_hotplug_remove(state: ffi::c_int, node: *mut hlist_node);
    pub fn pmi_get_task(id: u32) -> *mut task_struct;
    pub fn pmi_threads(task: *mut task_struct, threads: *mut *mut task_struct, room: u32) -> u32;
    pub fn pmi_task_is_setid(task: *mut task_struct) -> bool;
    pub fn pmi_get_foreign_pid_ns() -> *mut pid_namespace;
    pub fn pmi_put_pid_ns(ns: *mut pid_namespace);
    pub fn pmi_current_id(ns: *mut pid_namespace, process: bool) -> u32;
    pub fn pmi_cgroup_get(id: u64) -> *mut cgroup;
    pub fn pmi_cgroup_put(cgroup: *mut cgroup);
    pub fn pmi_current_in_cgroup(cgroup: *mut cgroup) -> bool;
    pub fn pmi_interrupted_a_task() -> bool;
    pub fn pmi_user_begin() -> u64;
    pub fn pmi_user_end();
    pub fn pmi_peek_user(address: u64, pair: *mut u64) -> bool;
    pub fn pmi_peek_kernel(address: u64, word: *mut u64) -> bool;
    pub fn pmi_copy_from_user(to: *mut u64, address: u64, length: usize) -> bool;
    pub fn pmi_vcpu_facts(vcpu: *mut kvm_vcpu) -> pmi_vcpu_facts;
    pub fn pmi_vcpu_vmid(vcpu: *mut kvm_vcpu) -> u64;
    pub fn pmi_pin_guest(vcpu: *mut kvm_vcpu) -> pmi_stage2;
    pub fn pmi_unpin_guest(vcpu: *mut kvm_vcpu);
    pub fn pmi_is_ram(address: u64) -> bool;
    pub fn pmi_peek_physical(address: u64) -> pmi_loaded;
    pub fn pmi_alloc_pages(size: usize) -> *mut ffi::c_void;
    pub fn pmi_ram_size() -> usize;
    pub fn pmi_copy_to_user(to: *mut ffi::c_void, from: *const ffi::c_void, length: usize) -> bool;
    pub fn pmi_map_pages(vma: *mut vm_area_struct, pages: *mut ffi::c_void) -> ffi::c_int;
    pub fn pmi_vma_offset(vma: *mut vm_area_struct) -> u64;
    pub fn pmi_bell_init(
        queue: *mut wait_queue_head,
        work: *mut irq_work,
        ring: ::core::option::Option<unsafe extern "C" fn(arg1: *mut irq_work)>,
    );
    pub fn pmi_wake(queue: *mut wait_queue_head);
    pub fn pmi_wait(
        queue: *mut wait_queue_head,
        ready: ::core::option::Option<unsafe extern "C" fn(arg1: *mut ffi::c_void) -> bool>,
        argument: *mut ffi::c_void,
    ) -> ffi::c_int;
    pub fn pmi_poll_wait(
        file: *mut file,
        queue: *mut wait_queue_head,
        table: *mut poll_table_struct,
    );
    pub fn pmi_timer_init(
        timer: *mut timer_list,
        run: ::core::option::Option<unsafe extern "C" fn(arg1: *mut timer_list)>,
    );
    pub fn pmi_timer_set(timer: *mut timer_list, milliseconds: u32);
    pub fn pmi_timer_cancel(timer: *mut timer_list);
    pub fn pmi_work_init(
        work: *mut delayed_work,
        run: ::core::option::Option<unsafe extern "C" fn(arg1: *mut work_struct)>,
    );
    pub fn pmi_work_queue(work: *mut delayed_work, milliseconds: u32);
}
