/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/pmi_samples. docs/abi.md explains it.
 *
 * This file is the one source of the ABI: "make abi" derives src/abi.rs from it.
 */
#ifndef _UAPI_PMI_SAMPLES_H
#define _UAPI_PMI_SAMPLES_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PMI_ABI_VERSION		1

/* Limits */
#define PMI_MAX_STREAMS		64
#define PMI_MAX_CPUS		1024
#define PMI_MAX_EVENTS		8
#define PMI_MAX_PIDS		16
#define PMI_MAX_TASK_COUNTERS	262144		/* threads x events x PMUs; docs/abi.md has the rule */
#define PMI_MAX_PERIOD		0x7fffffff
#define PMI_MAX_FREQUENCY	1000000
#define PMI_MAX_STACK_DEPTH	127
#define PMI_MAX_RECORD_SIZE	1152
#define PMI_MAX_CHAIN_DEPTH	1024		/* with PMI_CONFIG_CHAINS */
#define PMI_MAX_STACK_COPY	55296		/* 54 KiB, with PMI_CONFIG_USER_STACKS */
#define PMI_MIN_COPYING_RING	0x40000		/* and the smallest ring that goes with it */
#define PMI_MAX_EXTENDED_SIZE	63936		/* of a record with extensions */
#define PMI_MAX_RING_SIZE	0x10000000	/* 256 MiB a CPU */

/* What a zero in struct pmi_config stands for */
#define PMI_DEFAULT_RING_SIZE	0x100000
#define PMI_DEFAULT_OVERHEAD	25
#define PMI_DEFAULT_STACK_DEPTH	64
#define PMI_DEFAULT_CHAIN_DEPTH	256		/* or as many as let the ring hold three samples */

/* How an overflow reaches the sampler */
#define PMI_DELIVERY_SHARED	1
#define PMI_DELIVERY_CHAINED	2
#define PMI_DELIVERY_PERF	3
#define PMI_DELIVERY_ENTRY	4

/* pmi_info.flags */
#define PMI_INFO_EL2		0x01	/* the kernel booted at EL2 */
#define PMI_INFO_VHE		0x02	/* and runs there */
#define PMI_INFO_PKVM		0x04	/* protected KVM: the host knows no VMID */
#define PMI_INFO_AMU		0x08	/* loaded with amu=1 */
#define PMI_INFO_PCSR		0x10	/* PMI_SOURCE_PCSR has a frame to poll */

struct pmi_info {
	__u32 size;		/* in: sizeof this, as in every request */
	__u32 abi_version;
	__u32 delivery;
	__u32 flags;
	__u32 nr_cpus;		/* the highest possible CPU number, plus one */
	__u32 vmid_bits;	/* 8 or 16; 0 when unknown */
	__u32 page_size;
	__u32 nr_streams;	/* configured streams, system-wide */
};

/* pmi_cpu_info.flags */
#define PMI_CPU_ONLINE		0x01	/* else every other field is unknown */
#define PMI_CPU_PMU		0x02	/* arm-pmu drives a PMUv3; else its fields are unknown */
#define PMI_CPU_INTERRUPT	0x04	/* that PMU has an overflow interrupt */
#define PMI_CPU_PPI		0x08	/* which is a PPI, not an SPI */
#define PMI_CPU_NMI		0x10	/* and arrives as a pseudo-NMI */

struct pmi_cpu_info {
	__u32 size;
	__u32 cpu;		/* in */
	__u32 flags;
	__u32 pmu_type;		/* the PMU's "type" in sysfs: one for each cluster */
	__u32 counters;		/* with the cycle and instruction counters */
	__u32 counters_free;	/* those that no event occupies now */
	__u32 irq;
	__u32 hwirq;
	__u64 pmcr;
	__u64 pmmir;
	__u64 pmceid;		/* bit n: event n exists */
	__u64 pmceid_ext;	/* bit n: event 0x4000 + n exists */
	__u64 midr;		/* this and the next three need no PMU */
	__u64 id_aa64dfr0;
	__u64 id_aa64dfr1;
	__u64 id_aa64pfr0;
};

/* pmi_entry.path: how delivery=entry gets this CPU's plain samples, or why it does not */
#define PMI_ENTRY_NONE		0	/* another delivery, or no interrupt */
#define PMI_ENTRY_VECTOR	1	/* from the vector */
#define PMI_ENTRY_HANDLER	2	/* from the start of the kernel's C handler */
#define PMI_ENTRY_EDGE		3	/* off: the line is not level-triggered */
#define PMI_ENTRY_NOHZ_FULL	4	/* off: RCU does not watch this CPU's programs */
#define PMI_ENTRY_ECHOES	5	/* off: the line dropped late, and interrupts came twice */

struct pmi_entry {
	__u32 size;
	__u32 cpu;		/* in */
	__u32 path;
	__u32 reserved;
	__u64 overflows;	/* served in that way since loading; /proc/interrupts lacks them */
};

/* pmi_event.flags */
#define PMI_EVENT_EXCLUDE_USER		0x01
#define PMI_EVENT_EXCLUDE_KERNEL	0x02
#define PMI_EVENT_EXCLUDE_HOST		0x04
#define PMI_EVENT_EXCLUDE_GUEST		0x08
#define PMI_EVENT_COMPANION		0x10	/* only counted; events[0]'s samples carry it */

struct pmi_event {
	__u32 code;		/* PMUv3 event number, up to 0xffff */
	__u32 flags;
	__u64 period;		/* events, or hertz; 0 for a companion */
};

/* pmi_config.flags */
#define PMI_CONFIG_ON_EXEC	0x01	/* count from the target's next exec */
#define PMI_CONFIG_FREQUENCY	0x02	/* each period is a rate in hertz */
#define PMI_CONFIG_JITTER	0x04	/* vary each period by up to a quarter */
#define PMI_CONFIG_STACKS	0x08	/* walk frame pointers */
#define PMI_CONFIG_SPLIT_GUESTS	0x10	/* tell a guest from the host's code that enters and leaves it */
#define PMI_CONFIG_CHAINS	0x20	/* with PMI_CONFIG_STACKS: give stacks as struct pmi_chain */
#define PMI_CONFIG_USER_STACKS	0x40	/* with PMI_CONFIG_CHAINS: copy the user's stack, and do not walk it */
#define PMI_CONFIG_GUESTS	0x80	/* give a guest's sample struct pmi_guest, and any chain */
#define PMI_CONFIG_PATIENT	0x100	/* wake readers only at wake_size or a stop, and review less often */

/* pmi_config.source */
#define PMI_SOURCE_OVERFLOW	0
#define PMI_SOURCE_PCSR		1	/* poll PC-sample registers; events[0].period is in hertz */

/* Unused entries of the arrays must be zero. */
struct pmi_config {
	__u32 size;
	__u32 flags;
	__u32 source;
	__u32 nr_events;	/* sampled events first, then companions */
	__u32 ring_size;	/* bytes a CPU: a power of two, at least a page */
	__u32 wake_size;	/* wake readers at this fill; 0: a quarter of the ring */
	__u32 max_overhead;	/* percent of a CPU; 100 guards only forward progress */
	__u32 stack_depth;	/* with PMI_CONFIG_STACKS */
	__u32 window;		/* length of a window in events[0]'s events; 0: none */
	__u32 nr_pids;		/* 0: every task */
	__u64 cgroup;		/* keep only this cgroup v2 id and its descendants; 0: all */
	__u32 pids[PMI_MAX_PIDS];	/* processes, with their threads and future children */
	__u64 cpus[PMI_MAX_CPUS / 64];	/* bitmap; empty: every CPU that can sample */
	struct pmi_event events[PMI_MAX_EVENTS];
};

struct pmi_period {
	__u32 size;
	__u32 event;		/* index into pmi_config.events */
	__u64 period;
};

/* pmi_stats.state */
#define PMI_STATE_NEW		0
#define PMI_STATE_CONFIGURED	1
#define PMI_STATE_RUNNING	2
#define PMI_STATE_STOPPED	3	/* on request, or because every target has exited */

/* pmi_stats.warnings: why samples may be missing without being counted as lost */
#define PMI_WARN_NO_COUNTER	0x01	/* another user took a counter from us */
#define PMI_WARN_DETACHED	0x02	/* a target ran a setuid program */
#define PMI_WARN_UNSUPPORTED	0x04	/* an online CPU could not sample, and was left out */

#define PMI_ALL_CPUS		0xffffffff

/* Once stopped, overflows == samples + lost + filtered. */
struct pmi_stats {
	__u32 size;
	__u32 cpu;		/* in: one CPU, or PMI_ALL_CPUS */
	__u32 state;
	__u32 warnings;
	__u64 overflows;
	__u64 samples;
	__u64 lost;
	__u64 filtered;
	__u64 throttled;	/* overflows whose period the governor had widened */
	__u64 direct;		/* overflows served by our handler, not by arm-pmu's */
};

/* pmi_refusal.reason, and the errno that goes with it */
#define PMI_REFUSED_NONE	0	/* the errno says all */
#define PMI_REFUSED_NO_PMU	1	/* ENODEV */
#define PMI_REFUSED_NO_INTERRUPT 2	/* EOPNOTSUPP: the PMU has no interrupt */
#define PMI_REFUSED_EVENT	3	/* ENOENT: PMCEID does not list the event */
#define PMI_REFUSED_COUNTERS	4	/* EBUSY */
#define PMI_REFUSED_SILENT	5	/* ETIMEDOUT: counters overflow but no interrupt arrives */
#define PMI_REFUSED_NO_FRAME	6	/* ENODEV: no frame with PC samples, or offline */
#define PMI_REFUSED_NO_POLLER	7	/* EBUSY: no CPU is left to poll, or another stream polls */

/* Why this file's last PMI_IOC_START failed. */
struct pmi_refusal {
	__u32 size;
	__u32 reason;
	__u32 event;		/* the first event that was refused */
	__u32 counters_free;	/* with PMI_REFUSED_COUNTERS: on the first CPU below */
	__u64 cpus[PMI_MAX_CPUS / 64];	/* every CPU with that reason */
};

#define PMI_AMU_GROUP0_COUNTERS	4
#define PMI_AMU_GROUP1_COUNTERS	16
#define PMI_AMU_COUNTERS	20	/* in masks and arrays, group 1 follows group 0 */

struct pmi_amu_cpu {
	__u32 cpu;
	__u32 version;		/* ID_AA64PFR0_EL1.AMU; if 0, all that follows time is zero */
	__u64 time;		/* CLOCK_MONOTONIC, in nanoseconds */
	__u64 amcr;
	__u64 amcfgr;
	__u64 amcgcr;
	__u32 present;		/* masks of counters */
	__u32 enabled;
	__u32 broken;		/* by an erratum, and so not read */
	__u32 reserved;
	__u16 events[PMI_AMU_COUNTERS];
	__u64 counts[PMI_AMU_COUNTERS];
};

/* Reads every online CPU's activity monitors at once. EOPNOTSUPP without PMI_INFO_AMU. */
struct pmi_amu {
	__u32 size;
	__u32 cpu_size;		/* in: sizeof(struct pmi_amu_cpu) */
	__u32 nr_cpus;		/* in: room, at least pmi_info.nr_cpus; out: entries filled */
	__u32 timer_frequency;	/* of the constant cycles, in hertz */
	__u64 cpus;		/* in: the address of an array of struct pmi_amu_cpu */
};

/* A request's size is in its first field and not in its number, so it can grow. */
#define PMI_IOC_TYPE		0xb9
#define PMI_IOC_INFO		_IO(PMI_IOC_TYPE, 0x40)	/* struct pmi_info */
#define PMI_IOC_CPU_INFO	_IO(PMI_IOC_TYPE, 0x41)	/* struct pmi_cpu_info */
#define PMI_IOC_CONFIGURE	_IO(PMI_IOC_TYPE, 0x42)	/* struct pmi_config; zeroes come back filled */
#define PMI_IOC_START		_IO(PMI_IOC_TYPE, 0x43)	/* 0 */
#define PMI_IOC_STOP		_IO(PMI_IOC_TYPE, 0x44)	/* 0 */
#define PMI_IOC_SET_PERIOD	_IO(PMI_IOC_TYPE, 0x45)	/* struct pmi_period */
#define PMI_IOC_STATS		_IO(PMI_IOC_TYPE, 0x46)	/* struct pmi_stats */
#define PMI_IOC_REFUSAL		_IO(PMI_IOC_TYPE, 0x47)	/* struct pmi_refusal */
#define PMI_IOC_AMU		_IO(PMI_IOC_TYPE, 0x48)	/* struct pmi_amu */
#define PMI_IOC_ENTRY		_IO(PMI_IOC_TYPE, 0x49)	/* struct pmi_entry */

/* pmi_header.kind. Skip kinds that you do not know. */
#define PMI_RECORD_PADDING	0	/* fills the ring's end, so that no record wraps */
#define PMI_RECORD_STREAM	1	/* read() gives it first */
#define PMI_RECORD_SAMPLE	2
#define PMI_RECORD_LOST		3
#define PMI_RECORD_TOTALS	4	/* read() gives it last, after a stop */

/* pmi_header.mode */
#define PMI_MODE_USER		0
#define PMI_MODE_KERNEL		1
#define PMI_MODE_GUEST_USER	2
#define PMI_MODE_GUEST_KERNEL	3
#define PMI_MODE_GUEST_OR_ENTRY	4	/* with PMI_CONFIG_SPLIT_GUESTS, when no counter was spare */

/* pmi_header.flags of a sample */
#define PMI_SAMPLE_VMID		0x01	/* vmid is known */
#define PMI_SAMPLE_THROTTLED	0x02	/* the governor had widened the period */
#define PMI_SAMPLE_GAP		0x04	/* the period was stretched to let the code advance */
#define PMI_SAMPLE_AARCH32	0x08	/* pc is in 32-bit code */
#define PMI_SAMPLE_DETAIL	0x10	/* struct pmi_detail follows */
#define PMI_SAMPLE_WINDOW	0x20	/* the sample closes a window */
#define PMI_SAMPLE_TRUNCATED	0x40	/* the stack was deeper than stack_depth */
#define PMI_SAMPLE_EXTENDED	0x80	/* extensions fill the rest of the record */

/* A pid outside the opener's namespace, or one that the source cannot tell */
#define PMI_UNKNOWN_PID		0xffffffff

struct pmi_header {
	__u16 size;		/* of the whole record; a multiple of 8 */
	__u8 kind;
	__u8 flags;
	__u16 cpu;
	__u8 event;		/* index into pmi_config.events */
	__u8 mode;
};

struct pmi_sample {
	struct pmi_header header;
	__u64 time;		/* CLOCK_MONOTONIC, in nanoseconds */
	__u64 pc;
	__u32 pid;		/* of the VMM, for a guest */
	__u32 tid;
	__u32 period;		/* the weight: the events that it stands for */
	__u32 sequence;		/* low half of this CPU's overflow count; the first is 1 */
	__u32 cgroup;		/* low half of the cgroup v2 id; 0 when unknown */
	__u16 vmid;
	__u16 skid;		/* events between overflow and handler; saturates */
};

/*
 * Followed by 64-bit words: the companions' counts, then the kernel's return addresses, then the
 * user's, innermost first. The sample's pc is not repeated. For a sample in the kernel, the user
 * part starts with the address at which the task entered it.
 */
struct pmi_detail {
	__u8 nr_counts;		/* inside the window, else since the last sample */
	__u8 nr_kernel;
	__u8 nr_user;
	__u8 reserved;
	__u32 window_length;	/* events inside the window, skid included */
	__u64 window_pc;	/* where it opened, in the same task and mode */
};

/* pmi_extension.tag. Each comes only when it is asked for. Skip tags that you do not know. */
#define PMI_EXTENSION_CHAIN	1
#define PMI_EXTENSION_USER_STACK 2
#define PMI_EXTENSION_GUEST	3

struct pmi_extension {
	__u16 size;		/* of the whole extension; a multiple of 8 */
	__u8 tag;
	__u8 value;		/* its meaning depends on the tag */
};

/* The value of a chain: why the walk ended */
#define PMI_END_ROOT		0	/* at the outermost frame */
#define PMI_END_DEPTH		1	/* at stack_depth */
#define PMI_END_UNREADABLE	2	/* at memory that is not resident */
#define PMI_END_BAD_FRAME	3	/* at something that is no frame pointer, or in 32-bit code */

/*
 * Followed by the return addresses, as struct pmi_detail describes them. Where a function has no
 * frame of its own, only the link register names its caller. Unwind tables tell whether it does.
 */
struct pmi_chain {
	struct pmi_extension extension;
	__u16 nr_kernel;
	__u16 nr_user;
	__u64 kernel_link;	/* x30 without its signature; 0 when there is none */
	__u64 user_link;
};

/*
 * Followed by the memory from sp up to the stack's top, or PMI_MAX_STACK_COPY bytes of it. A page
 * that is not resident reads as zeroes. Only 64-bit programs of the host have it.
 */
struct pmi_user_stack {
	struct pmi_extension extension;
	__u32 reserved;
	__u64 x[31];
	__u64 sp;
	__u64 pc;
};

/* The value of struct pmi_guest: why the sample has neither a chain nor code */
#define PMI_GUEST_READ		0	/* nothing was in the way */
#define PMI_GUEST_BUSY		1	/* KVM was changing the guest's memory just then */
#define PMI_GUEST_SHUT		2	/* protected KVM, PREEMPT_RT, or a host before Linux 5.18 */
#define PMI_GUEST_ODD		3	/* 32-bit or big-endian code, or a guest that has EL2 */

/* What a guest was running. The registers are 0 under protected KVM, and for a guest that has EL2. */
struct pmi_guest {
	struct pmi_extension extension;
	__u32 context;		/* CONTEXTIDR_EL1, where Linux may keep the thread's id */
	__u64 root;		/* TTBR0_EL1 without its ASID and CnP; 0 while the MMU is off */
	__u64 vectors;		/* VBAR_EL1 */
	__u32 asid;
	__u32 code;		/* a digest of the code at the user's PC; 0 when unknown */
};

struct pmi_lost {
	struct pmi_header header;
	__u64 time;
	__u64 count;		/* samples that did not fit since the last such record */
};

#define PMI_STREAM_MAGIC	0x53494d50	/* "PMIS" */

struct pmi_stream {
	struct pmi_header header;
	__u32 magic;
	__u16 abi_version;
	__u16 delivery;
	struct pmi_config config;
};

struct pmi_totals {
	struct pmi_header header;
	struct pmi_stats stats;
};

/*
 * mmap() offsets. Each CPU in pmi_config.cpus has one control page and ring_size bytes of
 * read-only data. Map each whole, with MAP_SHARED.
 */
#define PMI_MMAP_CPU_SHIFT	30
#define PMI_MMAP_DATA		0x20000000
#define PMI_CONTROL_OFFSET(cpu)	((__u64)(cpu) << PMI_MMAP_CPU_SHIFT)
#define PMI_DATA_OFFSET(cpu)	(PMI_CONTROL_OFFSET(cpu) + PMI_MMAP_DATA)

/* Both count bytes and never wrap round the ring: a record is at data[tail % ring_size]. */
struct pmi_control {
	__u64 head;		/* the kernel's; load it with acquire */
	__u64 reserved[15];	/* keeps the two on separate cache lines */
	__u64 tail;		/* yours; store it with release */
};

#endif /* _UAPI_PMI_SAMPLES_H */
