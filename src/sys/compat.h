/* SPDX-License-Identifier: GPL-2.0 */
/* Gives older kernels the names that newer ones have. probes.c says how they are told apart. */
#ifndef PMI_COMPAT_H
#define PMI_COMPAT_H

#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>

#include "probes.h"

#if PMI_HAS_COUNTER_MASK == PMI_HAS_COUNTER_COUNT
#error "cannot tell how this kernel's arm-pmu numbers its counters"
#endif

#if !PMI_HAS_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#if !PMI_HAS_DEFAULT_QUEUE
#define system_dfl_wq system_unbound_wq
#endif

#if !PMI_HAS_TIMER_DELETE
#define timer_delete_sync del_timer_sync
#endif

/* 6.4 */
#ifndef PF_USER_WORKER
#define PF_USER_WORKER 0
#endif

#if !PMI_HAS_PKVM
#define is_protected_kvm_enabled() false
#endif

/* 5.13. Without it, only a kernel that lacks VHE is taken for a guest. */
#if PMI_EXPORTS_kvm_arm_hyp_service_available
#define pmi_is_under_kvm() kvm_arm_hyp_service_available(ARM_SMCCC_KVM_FUNC_FEATURES)
#else
#define pmi_is_under_kvm() false
#endif

/* 5.11 */
#ifndef IRQ_WORK_INIT_HARD
#define IRQ_WORK_INIT_HARD(function) { .flags = ATOMIC_INIT(IRQ_WORK_HARD_IRQ), .func = function }
#endif

/* Without an affinity, each cluster of a partitioned PPI has an IRQ of its own. */
#if PMI_HAS_ACTION_AFFINITY
#define pmi_action_serves(action, cpu) cpumask_test_cpu(cpu, (action)->affinity)
#else
#define pmi_action_serves(action, cpu) true
#endif

#if PMI_HAS_TWO_CONTEXTS
#define pmi_hardware_context(task) (task)->perf_event_ctxp[perf_hw_context]
#else
#define pmi_hardware_context(task) (task)->perf_event_ctxp
#endif

/* Each holds a lock until the end of the block, as guard() does since 6.5. */
#define HOLD_RCU() \
	int pmi_rcu __attribute__((cleanup(pmi_rcu_unlock), unused)) = (rcu_read_lock(), 0)
#define HOLD_MUTEX(lock) \
	struct mutex *pmi_mutex __attribute__((cleanup(pmi_mutex_unlock))) = (lock); \
	mutex_lock(pmi_mutex)
#define HOLD_RAW_SPINLOCK(lock) \
	raw_spinlock_t *pmi_spinlock __attribute__((cleanup(pmi_spin_unlock))) = (lock); \
	raw_spin_lock(pmi_spinlock)

static inline void pmi_rcu_unlock(int *unused)
{
	rcu_read_unlock();
}

static inline void pmi_mutex_unlock(struct mutex **lock)
{
	mutex_unlock(*lock);
}

static inline void pmi_spin_unlock(raw_spinlock_t **lock)
{
	raw_spin_unlock(*lock);
}

#endif /* PMI_COMPAT_H */
