// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The device's wire types, for the module and the tools. `make abi` derives this file from
//! `uapi/pmi_samples.h`, which documents every item.

#![allow(
    dead_code,
    missing_docs,
    non_camel_case_types,
    unexpected_cfgs,
    unreachable_pub
)]

pub const PMI_ABI_VERSION: u32 = 1;
pub const PMI_MAX_STREAMS: u32 = 64;
pub const PMI_MAX_CPUS: u32 = 1024;
pub const PMI_MAX_EVENTS: u32 = 8;
pub const PMI_MAX_PIDS: u32 = 16;
pub const PMI_MAX_TASK_COUNTERS: u32 = 262144;
pub const PMI_MAX_PERIOD: u32 = 2147483647;
pub const PMI_MAX_FREQUENCY: u32 = 1000000;
pub const PMI_MAX_STACK_DEPTH: u32 = 127;
pub const PMI_MAX_RECORD_SIZE: u32 = 1152;
pub const PMI_MAX_CHAIN_DEPTH: u32 = 1024;
pub const PMI_MAX_STACK_COPY: u32 = 55296;
pub const PMI_MIN_COPYING_RING: u32 = 262144;
pub const PMI_MAX_EXTENDED_SIZE: u32 = 63936;
pub const PMI_MAX_RING_SIZE: u32 = 268435456;
pub const PMI_DEFAULT_RING_SIZE: u32 = 1048576;
pub const PMI_DEFAULT_OVERHEAD: u32 = 25;
pub const PMI_DEFAULT_STACK_DEPTH: u32 = 64;
pub const PMI_DEFAULT_CHAIN_DEPTH: u32 = 256;
pub const PMI_DELIVERY_SHARED: u32 = 1;
pub const PMI_DELIVERY_CHAINED: u32 = 2;
pub const PMI_DELIVERY_PERF: u32 = 3;
pub const PMI_DELIVERY_ENTRY: u32 = 4;
pub const PMI_INFO_EL2: u32 = 1;
pub const PMI_INFO_VHE: u32 = 2;
pub const PMI_INFO_PKVM: u32 = 4;
pub const PMI_INFO_AMU: u32 = 8;
pub const PMI_INFO_PCSR: u32 = 16;
pub const PMI_CPU_ONLINE: u32 = 1;
pub const PMI_CPU_PMU: u32 = 2;
pub const PMI_CPU_INTERRUPT: u32 = 4;
pub const PMI_CPU_PPI: u32 = 8;
pub const PMI_CPU_NMI: u32 = 16;
pub const PMI_ENTRY_NONE: u32 = 0;
pub const PMI_ENTRY_VECTOR: u32 = 1;
pub const PMI_ENTRY_HANDLER: u32 = 2;
pub const PMI_ENTRY_EDGE: u32 = 3;
pub const PMI_ENTRY_NOHZ_FULL: u32 = 4;
pub const PMI_ENTRY_ECHOES: u32 = 5;
pub const PMI_EVENT_EXCLUDE_USER: u32 = 1;
pub const PMI_EVENT_EXCLUDE_KERNEL: u32 = 2;
pub const PMI_EVENT_EXCLUDE_HOST: u32 = 4;
pub const PMI_EVENT_EXCLUDE_GUEST: u32 = 8;
pub const PMI_EVENT_COMPANION: u32 = 16;
pub const PMI_CONFIG_ON_EXEC: u32 = 1;
pub const PMI_CONFIG_FREQUENCY: u32 = 2;
pub const PMI_CONFIG_JITTER: u32 = 4;
pub const PMI_CONFIG_STACKS: u32 = 8;
pub const PMI_CONFIG_SPLIT_GUESTS: u32 = 16;
pub const PMI_CONFIG_CHAINS: u32 = 32;
pub const PMI_CONFIG_USER_STACKS: u32 = 64;
pub const PMI_CONFIG_GUESTS: u32 = 128;
pub const PMI_CONFIG_PATIENT: u32 = 256;
pub const PMI_SOURCE_OVERFLOW: u32 = 0;
pub const PMI_SOURCE_PCSR: u32 = 1;
pub const PMI_STATE_NEW: u32 = 0;
pub const PMI_STATE_CONFIGURED: u32 = 1;
pub const PMI_STATE_RUNNING: u32 = 2;
pub const PMI_STATE_STOPPED: u32 = 3;
pub const PMI_WARN_NO_COUNTER: u32 = 1;
pub const PMI_WARN_DETACHED: u32 = 2;
pub const PMI_WARN_UNSUPPORTED: u32 = 4;
pub const PMI_ALL_CPUS: u32 = 4294967295;
pub const PMI_REFUSED_NONE: u32 = 0;
pub const PMI_REFUSED_NO_PMU: u32 = 1;
pub const PMI_REFUSED_NO_INTERRUPT: u32 = 2;
pub const PMI_REFUSED_EVENT: u32 = 3;
pub const PMI_REFUSED_COUNTERS: u32 = 4;
pub const PMI_REFUSED_SILENT: u32 = 5;
pub const PMI_REFUSED_NO_FRAME: u32 = 6;
pub const PMI_REFUSED_NO_POLLER: u32 = 7;
pub const PMI_AMU_GROUP0_COUNTERS: u32 = 4;
pub const PMI_AMU_GROUP1_COUNTERS: u32 = 16;
pub const PMI_AMU_COUNTERS: u32 = 20;
pub const PMI_IOC_TYPE: u32 = 185;
pub const PMI_RECORD_PADDING: u32 = 0;
pub const PMI_RECORD_STREAM: u32 = 1;
pub const PMI_RECORD_SAMPLE: u32 = 2;
pub const PMI_RECORD_LOST: u32 = 3;
pub const PMI_RECORD_TOTALS: u32 = 4;
pub const PMI_MODE_USER: u32 = 0;
pub const PMI_MODE_KERNEL: u32 = 1;
pub const PMI_MODE_GUEST_USER: u32 = 2;
pub const PMI_MODE_GUEST_KERNEL: u32 = 3;
pub const PMI_MODE_GUEST_OR_ENTRY: u32 = 4;
pub const PMI_SAMPLE_VMID: u32 = 1;
pub const PMI_SAMPLE_THROTTLED: u32 = 2;
pub const PMI_SAMPLE_GAP: u32 = 4;
pub const PMI_SAMPLE_AARCH32: u32 = 8;
pub const PMI_SAMPLE_DETAIL: u32 = 16;
pub const PMI_SAMPLE_WINDOW: u32 = 32;
pub const PMI_SAMPLE_TRUNCATED: u32 = 64;
pub const PMI_SAMPLE_EXTENDED: u32 = 128;
pub const PMI_UNKNOWN_PID: u32 = 4294967295;
pub const PMI_EXTENSION_CHAIN: u32 = 1;
pub const PMI_EXTENSION_USER_STACK: u32 = 2;
pub const PMI_EXTENSION_GUEST: u32 = 3;
pub const PMI_END_ROOT: u32 = 0;
pub const PMI_END_DEPTH: u32 = 1;
pub const PMI_END_UNREADABLE: u32 = 2;
pub const PMI_END_BAD_FRAME: u32 = 3;
pub const PMI_GUEST_READ: u32 = 0;
pub const PMI_GUEST_BUSY: u32 = 1;
pub const PMI_GUEST_SHUT: u32 = 2;
pub const PMI_GUEST_ODD: u32 = 3;
pub const PMI_STREAM_MAGIC: u32 = 1397312848;
pub const PMI_MMAP_CPU_SHIFT: u32 = 30;
pub const PMI_MMAP_DATA: u32 = 536870912;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_info {
    pub size: u32,
    pub abi_version: u32,
    pub delivery: u32,
    pub flags: u32,
    pub nr_cpus: u32,
    pub vmid_bits: u32,
    pub page_size: u32,
    pub nr_streams: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_cpu_info {
    pub size: u32,
    pub cpu: u32,
    pub flags: u32,
    pub pmu_type: u32,
    pub counters: u32,
    pub counters_free: u32,
    pub irq: u32,
    pub hwirq: u32,
    pub pmcr: u64,
    pub pmmir: u64,
    pub pmceid: u64,
    pub pmceid_ext: u64,
    pub midr: u64,
    pub id_aa64dfr0: u64,
    pub id_aa64dfr1: u64,
    pub id_aa64pfr0: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_entry {
    pub size: u32,
    pub cpu: u32,
    pub path: u32,
    pub reserved: u32,
    pub overflows: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_event {
    pub code: u32,
    pub flags: u32,
    pub period: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_config {
    pub size: u32,
    pub flags: u32,
    pub source: u32,
    pub nr_events: u32,
    pub ring_size: u32,
    pub wake_size: u32,
    pub max_overhead: u32,
    pub stack_depth: u32,
    pub window: u32,
    pub nr_pids: u32,
    pub cgroup: u64,
    pub pids: [u32; 16usize],
    pub cpus: [u64; 16usize],
    pub events: [pmi_event; 8usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_period {
    pub size: u32,
    pub event: u32,
    pub period: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_stats {
    pub size: u32,
    pub cpu: u32,
    pub state: u32,
    pub warnings: u32,
    pub overflows: u64,
    pub samples: u64,
    pub lost: u64,
    pub filtered: u64,
    pub throttled: u64,
    pub direct: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_refusal {
    pub size: u32,
    pub reason: u32,
    pub event: u32,
    pub counters_free: u32,
    pub cpus: [u64; 16usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_amu_cpu {
    pub cpu: u32,
    pub version: u32,
    pub time: u64,
    pub amcr: u64,
    pub amcfgr: u64,
    pub amcgcr: u64,
    pub present: u32,
    pub enabled: u32,
    pub broken: u32,
    pub reserved: u32,
    pub events: [u16; 20usize],
    pub counts: [u64; 20usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_amu {
    pub size: u32,
    pub cpu_size: u32,
    pub nr_cpus: u32,
    pub timer_frequency: u32,
    pub cpus: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_header {
    pub size: u16,
    pub kind: u8,
    pub flags: u8,
    pub cpu: u16,
    pub event: u8,
    pub mode: u8,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_sample {
    pub header: pmi_header,
    pub time: u64,
    pub pc: u64,
    pub pid: u32,
    pub tid: u32,
    pub period: u32,
    pub sequence: u32,
    pub cgroup: u32,
    pub vmid: u16,
    pub skid: u16,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_detail {
    pub nr_counts: u8,
    pub nr_kernel: u8,
    pub nr_user: u8,
    pub reserved: u8,
    pub window_length: u32,
    pub window_pc: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_extension {
    pub size: u16,
    pub tag: u8,
    pub value: u8,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_chain {
    pub extension: pmi_extension,
    pub nr_kernel: u16,
    pub nr_user: u16,
    pub kernel_link: u64,
    pub user_link: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_user_stack {
    pub extension: pmi_extension,
    pub reserved: u32,
    pub x: [u64; 31usize],
    pub sp: u64,
    pub pc: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_guest {
    pub extension: pmi_extension,
    pub context: u32,
    pub root: u64,
    pub vectors: u64,
    pub asid: u32,
    pub code: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_lost {
    pub header: pmi_header,
    pub time: u64,
    pub count: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_stream {
    pub header: pmi_header,
    pub magic: u32,
    pub abi_version: u16,
    pub delivery: u16,
    pub config: pmi_config,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_totals {
    pub header: pmi_header,
    pub stats: pmi_stats,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone, PartialEq, Eq)]
#[cfg_attr(
    pmi_client,
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct pmi_control {
    pub head: u64,
    pub reserved: [u64; 15usize],
    pub tail: u64,
}
pub const PMI_IOC_INFO: u32 = (PMI_IOC_TYPE << 8) | 0x40;
pub const PMI_IOC_CPU_INFO: u32 = (PMI_IOC_TYPE << 8) | 0x41;
pub const PMI_IOC_CONFIGURE: u32 = (PMI_IOC_TYPE << 8) | 0x42;
pub const PMI_IOC_START: u32 = (PMI_IOC_TYPE << 8) | 0x43;
pub const PMI_IOC_STOP: u32 = (PMI_IOC_TYPE << 8) | 0x44;
pub const PMI_IOC_SET_PERIOD: u32 = (PMI_IOC_TYPE << 8) | 0x45;
pub const PMI_IOC_STATS: u32 = (PMI_IOC_TYPE << 8) | 0x46;
pub const PMI_IOC_REFUSAL: u32 = (PMI_IOC_TYPE << 8) | 0x47;
pub const PMI_IOC_AMU: u32 = (PMI_IOC_TYPE << 8) | 0x48;
pub const PMI_IOC_ENTRY: u32 = (PMI_IOC_TYPE << 8) | 0x49;
