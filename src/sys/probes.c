// SPDX-License-Identifier: GPL-2.0
/*
 * Asks the compiler what this kernel has, since stable and vendor kernels backport too much for a
 * version number to tell. Kbuild compiles each section by itself, and defines PMI_NAME in probes.h
 * as 1 if PROBE_NAME compiled, or else as 0. The versions in the comments are mainline's.
 */

#define HAS_MEMBER(type, member) int probe = sizeof(((struct type *)0)->member)
#define HAS_NAME(name) int probe = sizeof(&name)

/* 6.12: perf's index of a counter is the counter's number. */
#ifdef PROBE_HAS_COUNTER_MASK
#include <linux/perf/arm_pmu.h>
HAS_MEMBER(arm_pmu, cntr_mask);
#endif

/* Before 6.12. Exactly one of these two must compile, so that a broken probe cannot pass for either. */
#ifdef PROBE_HAS_COUNTER_COUNT
#include <linux/perf/arm_pmu.h>
HAS_MEMBER(arm_pmu, num_events);
#endif

/* 6.19: the clusters of a partitioned PPI have one IRQ, and an action each. */
#ifdef PROBE_HAS_ACTION_AFFINITY
#include <linux/interrupt.h>
HAS_MEMBER(irqaction, affinity);
#endif

/* 6.17 */
#ifdef PROBE_HAS_BRBE
#include <linux/perf/arm_pmu.h>
HAS_MEMBER(pmu_hw_events, branch_users);
#endif

/* 6.17 */
#ifdef PROBE_HAS_DEFAULT_QUEUE
#include <linux/workqueue.h>
HAS_NAME(system_dfl_wq);
#endif

/* 6.2 */
#ifdef PROBE_HAS_TIMER_DELETE
#include <linux/timer.h>
HAS_NAME(timer_delete_sync);
#endif

/* 6.3 */
#ifdef PROBE_HAS_VM_FLAGS_MOD
#include <linux/mm.h>
HAS_NAME(vm_flags_mod);
#endif

/* Before 6.2: a task has one context for hardware events, and one for the rest. */
#ifdef PROBE_HAS_TWO_CONTEXTS
#include <linux/perf_event.h>
HAS_MEMBER(task_struct, perf_event_ctxp[0]->lock);
#endif

/* 6.12: an inherited event with PERF_SAMPLE_READ stays with its task. */
#ifdef PROBE_HAS_SWAP_GUARD
#include <linux/perf_event.h>
HAS_MEMBER(perf_event_context, nr_no_switch_fast);
#endif

/* Before 6.15 */
#ifdef PROBE_ALLOW_TAKES_ATTR
#include <linux/perf_event.h>
int probe = sizeof(perf_allow_kernel((struct perf_event_attr *)0));
#endif

/* 5.18 */
#ifdef PROBE_HAS_VMID_ID
#include <linux/kvm_host.h>
HAS_MEMBER(kvm_vmid, id);
#endif

/* 5.17 */
#ifdef PROBE_HAS_RUN_ON_CPU
#include <linux/kthread.h>
HAS_NAME(kthread_run_on_cpu);
#endif

/* 5.16 */
#ifdef PROBE_HAS_THREAD_CPU
#include <linux/thread_info.h>
HAS_MEMBER(thread_info, cpu);
#endif

/* 5.11 */
#ifdef PROBE_HAS_PKVM
#include <linux/sched.h>
#include <asm/virt.h>
HAS_NAME(is_protected_kvm_enabled);
#endif

/* 6.3 */
#ifdef PROBE_HAS_NESTED
#include <linux/kvm_host.h>
#include <asm/kvm_emulate.h>
HAS_NAME(vcpu_has_nv);
#endif
