// SPDX-License-Identifier: GPL-2.0
/*
 * Every offset, size and flag of the kernel that Rust uses. Kbuild turns this into constants.rs, so
 * a kernel that renames or resizes a member fails the build, not the machine.
 */

#include <linux/cgroup.h>
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/miscdevice.h>
#include <linux/perf/arm_pmu.h>
#include <linux/poll.h>
#ifdef CONFIG_KVM
#include <linux/kvm_host.h>
#endif

#include <asm/stacktrace.h>

#include "compat.h"
#include "constant.h"

#ifdef CONFIG_KVM
#define VCPU_REGISTER(name, member) FIELD(name, kvm_vcpu, arch.ctxt.member)
#else
/* There is no vCPU to read, so any word will do. */
#define VCPU_REGISTER(name, member) CONSTANT(name, sizeof(u64))
#endif

static void __used constants(void)
{
	FIELD(PMI_EVENT_ID, perf_event, id);
	FIELD(PMI_EVENT_STATE, perf_event, state);
	FIELD(PMI_EVENT_PMU, perf_event, pmu);
	FIELD(PMI_EVENT_ENABLED, perf_event, total_time_enabled);
	FIELD(PMI_EVENT_RUNNING, perf_event, total_time_running);
	FIELD(PMI_EVENT_COUNT, perf_event, count);
	FIELD(PMI_EVENT_CALLBACK, perf_event, overflow_handler);
	FIELD(PMI_EVENT_CONTEXT, perf_event, overflow_handler_context);
	FIELD(PMI_HW_IDX, perf_event, hw.idx);
	FIELD(PMI_HW_FLAGS, perf_event, hw.flags);
	FIELD(PMI_HW_PREV_COUNT, perf_event, hw.prev_count);
	FIELD(PMI_HW_PERIOD_LEFT, perf_event, hw.period_left);
	FIELD(PMI_HW_INTERRUPTS, perf_event, hw.interrupts);
	FIELD(PMI_HW_FREQ_COUNT, perf_event, hw.freq_count_stamp);
	FIELD(PMI_HW_FREQ_TIME, perf_event, hw.freq_time_stamp);

	CONSTANT(PMI_PMU_CORE_AT, offsetof(struct arm_pmu, pmu));
	FIELD(PMI_PMU_TYPE, arm_pmu, pmu.type);
	FIELD(PMI_PMU_CAPABILITIES, arm_pmu, pmu.capabilities);
	FIELD(PMI_PMU_HW_EVENTS, arm_pmu, hw_events);
	FIELD(PMI_PMU_VERSION, arm_pmu, pmuver);
	FIELD(PMI_PMU_PMMIR, arm_pmu, reg_pmmir);
	FIELD(PMI_PMU_PMCEID, arm_pmu, pmceid_bitmap);
	FIELD(PMI_PMU_PMCEID_EXT, arm_pmu, pmceid_ext_bitmap);
	FIELD(PMI_CPU_FIRST_EVENT, pmu_hw_events, events[0]);
	FIELD(PMI_CPU_USED, pmu_hw_events, used_mask);
	FIELD(PMI_CPU_IRQ, pmu_hw_events, irq);
	CONSTANT(PMI_COUNTER_LIMIT, ARMPMU_MAX_HWEVENTS);
	CONSTANT(PMI_INDEX_IS_COUNTER, PMI_HAS_COUNTER_MASK);
#if PMI_HAS_BRBE
	FIELD(PMI_PMU_BRBIDR, arm_pmu, reg_brbidr);
	FIELD(PMI_CPU_BRANCH_USERS, pmu_hw_events, branch_users);
#else
	ABSENT(PMI_PMU_BRBIDR);
	ABSENT(PMI_CPU_BRANCH_USERS);
#endif

	FIELD(PMI_ACTION_HANDLER, irqaction, handler);
	FIELD(PMI_ACTION_FLAGS, irqaction, flags);

	FIELD(PMI_REGS_FP, pt_regs, regs[29]);
	FIELD(PMI_REGS_X0, pt_regs, regs[0]);
	FIELD(PMI_REGS_SP, pt_regs, sp);
	FIELD(PMI_REGS_PC, pt_regs, pc);
	FIELD(PMI_REGS_PSTATE, pt_regs, pstate);
	CONSTANT(PMI_REGS_FRAME_AT, offsetof(struct pt_regs, stackframe));
	CONSTANT(PMI_REGS_SIZE, sizeof(struct pt_regs));
	CONSTANT(PMI_STACK_SIZE, THREAD_SIZE);
	/* Before Linux 6.13, an exception from the kernel leaves an ordinary frame record. */
#ifdef FRAME_META_TYPE_PT_REGS
	CONSTANT(PMI_EXCEPTION_FRAME, FRAME_META_TYPE_PT_REGS);
#else
	CONSTANT(PMI_EXCEPTION_FRAME, 0);
#endif

#if PMI_HAS_THREAD_CPU
	FIELD(PMI_TASK_CPU, task_struct, thread_info.cpu);
#else
	FIELD(PMI_TASK_CPU, task_struct, cpu);
#endif
	FIELD(PMI_TASK_FLAGS, task_struct, flags);
	FIELD(PMI_TASK_PRIORITY, task_struct, prio);
	FIELD(PMI_TASK_EXECS, task_struct, self_exec_id);
	FIELD(PMI_TASK_TID, task_struct, pid);
	FIELD(PMI_TASK_PID, task_struct, tgid);
	FIELD(PMI_TASK_STACK, task_struct, stack);
	FIELD(PMI_TASK_MM, task_struct, mm);
	FIELD(PMI_TASK_THREAD_POINTER, task_struct, thread.uw.tp_value);
	FIELD(PMI_MM_START_STACK, mm_struct, start_stack);
	FIELD(PMI_TASK_SLEEPS, task_struct, nvcsw);
	FIELD(PMI_TASK_PREEMPTIONS, task_struct, nivcsw);
#ifdef CONFIG_CGROUPS
	FIELD(PMI_TASK_CSS_SET, task_struct, cgroups);
	FIELD(PMI_CSS_SET_CGROUP, css_set, dfl_cgrp);
	FIELD(PMI_CGROUP_NODE, cgroup, kn);
	FIELD(PMI_NODE_ID, kernfs_node, id);
#endif
#ifdef CONFIG_KVM
	FIELD(PMI_TASK_NOTIFIER, task_struct, preempt_notifiers.first);
	FIELD(PMI_TASK_THREAD_PID, task_struct, thread_pid);
	CONSTANT(PMI_VCPU_NOTIFIER_AT, offsetof(struct kvm_vcpu, preempt_notifier.link));
	CONSTANT(PMI_VCPU_PID_AT, offsetof(struct kvm_vcpu, pid));
	FIELD(PMI_VCPU_CPU, kvm_vcpu, cpu);
#endif
	VCPU_REGISTER(PMI_VCPU_PC, regs.pc);
	VCPU_REGISTER(PMI_VCPU_PSTATE, regs.pstate);
	VCPU_REGISTER(PMI_VCPU_FP, regs.regs[29]);
	VCPU_REGISTER(PMI_VCPU_LR, regs.regs[30]);
	VCPU_REGISTER(PMI_VCPU_SCTLR, sys_regs[SCTLR_EL1]);
	VCPU_REGISTER(PMI_VCPU_TCR, sys_regs[TCR_EL1]);
	VCPU_REGISTER(PMI_VCPU_TTBR0, sys_regs[TTBR0_EL1]);
	VCPU_REGISTER(PMI_VCPU_TTBR1, sys_regs[TTBR1_EL1]);
	VCPU_REGISTER(PMI_VCPU_VBAR, sys_regs[VBAR_EL1]);
	VCPU_REGISTER(PMI_VCPU_CONTEXTIDR, sys_regs[CONTEXTIDR_EL1]);

	/* Rust allocates these. */
	WORDS(PMI_DELAYED_WORK_WORDS, delayed_work);
	WORDS(PMI_HLIST_NODE_WORDS, hlist_node);
	WORDS(PMI_IRQ_WORK_WORDS, irq_work);
	WORDS(PMI_MISCDEVICE_WORDS, miscdevice);
	WORDS(PMI_TIMER_WORDS, timer_list);
	WORDS(PMI_WAIT_QUEUE_WORDS, wait_queue_head);
	CONSTANT(PMI_WORK_AT, offsetof(struct delayed_work, work));

	FIELD(PMI_FILE_DATA, file, private_data);
	FIELD(PMI_FILE_FLAGS, file, f_flags);
	CONSTANT(PMI_O_NONBLOCK, O_NONBLOCK);
	CONSTANT(PMI_POLL_READABLE, EPOLLIN | EPOLLRDNORM);
	CONSTANT(PMI_POLL_ENDED, EPOLLHUP);
	CONSTANT(PMI_EALREADY, EALREADY);
	CONSTANT(PMI_EOPNOTSUPP, EOPNOTSUPP);

	CONSTANT(PMI_PF_EXITING, PF_EXITING);
	CONSTANT(PMI_PF_VCPU, PF_VCPU);
	CONSTANT(PMI_PF_ANY_WORKER, PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER);
	CONSTANT(PMI_IRQF_SHARED, IRQF_SHARED);

	CONSTANT(PMI_CAP_NO_INTERRUPT, PERF_PMU_CAP_NO_INTERRUPT);
	CONSTANT(PMI_TYPE_RAW, PERF_TYPE_RAW);
	CONSTANT(PMI_REAL_TIME_LIMIT, MAX_RT_PRIO);
	CONSTANT(PMI_STATE_ACTIVE, PERF_EVENT_STATE_ACTIVE);
	/* These are zero on a kernel without our patches. */
	CONSTANT(PMI_EARLY_CPUS, IS_ENABLED(CONFIG_ARM64_EARLY_IRQ) * NR_CPUS);
#ifdef ARMPMU_EVT_FOREIGN
	CONSTANT(PMI_EVT_FOREIGN, ARMPMU_EVT_FOREIGN);
#else
	CONSTANT(PMI_EVT_FOREIGN, 0);
#endif
}
