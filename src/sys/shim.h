/* SPDX-License-Identifier: GPL-2.0 */
/* bindgen's input: the layouts, macros and inline functions that Rust cannot reach by itself. */
#ifndef PMI_SHIM_H
#define PMI_SHIM_H

#include <linux/cgroup.h>
#include <linux/cpu.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/irqdesc.h>
#include <linux/perf/arm_pmu.h>
#include <linux/perf_event.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>
#ifdef CONFIG_KVM
#include <linux/kvm_host.h>
#endif

#include <asm/irq_regs.h>

#include "polling.h"

/* A member's offset and size, as sys/field.rs unpacks them. */
#define PMI_FIELD(type, member) (offsetof(struct type, member) << 8 | sizeof_field(struct type, member))

enum pmi_layout {
	PMI_EVENT_STATE		= PMI_FIELD(perf_event, state),
	PMI_EVENT_PMU		= PMI_FIELD(perf_event, pmu),
	PMI_EVENT_ENABLED	= PMI_FIELD(perf_event, total_time_enabled),
	PMI_EVENT_RUNNING	= PMI_FIELD(perf_event, total_time_running),
	PMI_EVENT_COUNT		= PMI_FIELD(perf_event, count),
	PMI_EVENT_CALLBACK	= PMI_FIELD(perf_event, overflow_handler),
	PMI_EVENT_CONTEXT	= PMI_FIELD(perf_event, overflow_handler_context),
	PMI_HW_IDX		= PMI_FIELD(perf_event, hw.idx),
	PMI_HW_FLAGS		= PMI_FIELD(perf_event, hw.flags),
	PMI_HW_PREV_COUNT	= PMI_FIELD(perf_event, hw.prev_count),
	PMI_HW_SAMPLE_PERIOD	= PMI_FIELD(perf_event, hw.sample_period),
	PMI_HW_PERIOD_LEFT	= PMI_FIELD(perf_event, hw.period_left),
	PMI_HW_INTERRUPTS	= PMI_FIELD(perf_event, hw.interrupts),
	PMI_HW_FREQ_COUNT	= PMI_FIELD(perf_event, hw.freq_count_stamp),
	PMI_HW_FREQ_TIME	= PMI_FIELD(perf_event, hw.freq_time_stamp),

	PMI_PMU_CORE_AT		= offsetof(struct arm_pmu, pmu),
	PMI_PMU_TYPE		= PMI_FIELD(arm_pmu, pmu.type),
	PMI_PMU_CAPABILITIES	= PMI_FIELD(arm_pmu, pmu.capabilities),
	PMI_PMU_COUNTERS	= PMI_FIELD(arm_pmu, cntr_mask),
	PMI_PMU_HW_EVENTS	= PMI_FIELD(arm_pmu, hw_events),
	PMI_PMU_VERSION		= PMI_FIELD(arm_pmu, pmuver),
	PMI_PMU_PMMIR		= PMI_FIELD(arm_pmu, reg_pmmir),
	PMI_PMU_BRBIDR		= PMI_FIELD(arm_pmu, reg_brbidr),
	PMI_PMU_PMCEID		= PMI_FIELD(arm_pmu, pmceid_bitmap),
	PMI_PMU_PMCEID_EXT	= PMI_FIELD(arm_pmu, pmceid_ext_bitmap),
	PMI_CPU_FIRST_EVENT	= PMI_FIELD(pmu_hw_events, events[0]),
	PMI_CPU_USED		= PMI_FIELD(pmu_hw_events, used_mask),
	PMI_CPU_IRQ		= PMI_FIELD(pmu_hw_events, irq),
	PMI_CPU_BRANCH_USERS	= PMI_FIELD(pmu_hw_events, branch_users),
	PMI_COUNTER_LIMIT	= ARMPMU_MAX_HWEVENTS,

	PMI_ACTION_HANDLER	= PMI_FIELD(irqaction, handler),
	PMI_ACTION_FLAGS	= PMI_FIELD(irqaction, flags),

	PMI_REGS_FP		= PMI_FIELD(pt_regs, regs[29]),
	PMI_REGS_X0		= PMI_FIELD(pt_regs, regs[0]),
	PMI_REGS_SP		= PMI_FIELD(pt_regs, sp),
	PMI_REGS_PC		= PMI_FIELD(pt_regs, pc),
	PMI_REGS_PSTATE		= PMI_FIELD(pt_regs, pstate),
	PMI_REGS_FRAME_AT	= offsetof(struct pt_regs, stackframe),
	PMI_REGS_SIZE		= sizeof(struct pt_regs),
	PMI_STACK_SIZE		= THREAD_SIZE,

	PMI_TASK_CPU		= PMI_FIELD(task_struct, thread_info.cpu),
	PMI_TASK_FLAGS		= PMI_FIELD(task_struct, flags),
	PMI_TASK_PRIORITY	= PMI_FIELD(task_struct, prio),
	PMI_TASK_EXECS		= PMI_FIELD(task_struct, self_exec_id),
	PMI_TASK_TID		= PMI_FIELD(task_struct, pid),
	PMI_TASK_PID		= PMI_FIELD(task_struct, tgid),
	PMI_TASK_STACK		= PMI_FIELD(task_struct, stack),
	PMI_TASK_MM		= PMI_FIELD(task_struct, mm),
	PMI_TASK_SLEEPS		= PMI_FIELD(task_struct, nvcsw),
	PMI_TASK_PREEMPTIONS	= PMI_FIELD(task_struct, nivcsw),
#ifdef CONFIG_CGROUPS
	PMI_TASK_CSS_SET	= PMI_FIELD(task_struct, cgroups),
	PMI_CSS_SET_CGROUP	= PMI_FIELD(css_set, dfl_cgrp),
	PMI_CGROUP_NODE		= PMI_FIELD(cgroup, kn),
	PMI_NODE_ID		= PMI_FIELD(kernfs_node, id),
#endif
#ifdef CONFIG_KVM
	PMI_TASK_NOTIFIER	= PMI_FIELD(task_struct, preempt_notifiers.first),
	PMI_TASK_THREAD_PID	= PMI_FIELD(task_struct, thread_pid),
	PMI_VCPU_NOTIFIER_AT	= offsetof(struct kvm_vcpu, preempt_notifier.link),
	PMI_VCPU_PID_AT		= offsetof(struct kvm_vcpu, pid),
	PMI_VCPU_CPU		= PMI_FIELD(kvm_vcpu, cpu),
	PMI_VCPU_PC		= PMI_FIELD(kvm_vcpu, arch.ctxt.regs.pc),
	PMI_VCPU_PSTATE		= PMI_FIELD(kvm_vcpu, arch.ctxt.regs.pstate),
	PMI_VCPU_MMU		= PMI_FIELD(kvm_vcpu, arch.hw_mmu),
	PMI_MMU_VMID		= PMI_FIELD(kvm_s2_mmu, vmid.id),
#endif

	/* Rust allocates these. */
	PMI_IRQ_WORK_SIZE	= sizeof(struct irq_work),

	PMI_CAP_NO_INTERRUPT	= PERF_PMU_CAP_NO_INTERRUPT,
	PMI_TYPE_RAW		= PERF_TYPE_RAW,
	PMI_REAL_TIME_LIMIT	= MAX_RT_PRIO,
	PMI_STATE_ACTIVE	= PERF_EVENT_STATE_ACTIVE,
	PMI_SHARED_LINE		= IRQF_SHARED | IRQF_PERCPU | IRQF_NOBALANCING | IRQF_NO_THREAD,
	/* Zero on a kernel without our patch. */
#ifdef ARMPMU_EVT_FOREIGN
	PMI_EVT_FOREIGN		= ARMPMU_EVT_FOREIGN,
#else
	PMI_EVT_FOREIGN		= 0,
#endif
};

extern char *pmi_param_delivery;
extern char *pmi_param_event;
extern unsigned long pmi_param_period;

/* Our part of perf_event_attr, without bit-fields, and the event's CPU */
struct pmi_attr {
	int cpu;
	u32 pmu_type;
	u32 code;
	u32 period;
	bool pinned;
	bool on_exec;
	bool exclude_user;
	bool exclude_kernel;
	bool exclude_host;
	bool exclude_guest;
};

typedef void (*pmi_callback)(struct perf_event *, struct perf_sample_data *, struct pt_regs *);

typedef void (*pmi_function)(void *);

/* A counter, and the copies that children inherited */
struct pmi_family {
	u32 members;	/* those that are still attached to a task or a CPU */
	bool failed;	/* one found no free counter, and has stopped for good */
};

struct pmi_line {
	struct irqaction *action;
	u32 hwirq;
	bool ppi;
	bool nmi_capable;
};

struct pmi_hypervisor {
	bool el2;
	bool vhe;
	bool pkvm;
	bool under_kvm;
	u32 vmid_bits;
};

struct perf_event *pmi_event_create(const struct pmi_attr *attr, struct task_struct *task,
				    pmi_callback callback, void *context);
struct arm_pmu *pmi_event_pmu(struct perf_event *event);
void pmi_event_start(struct perf_event *event);
struct pmi_family pmi_event_family(struct perf_event *event);
void pmi_event_change(struct perf_event *event, void (*change)(void *, struct perf_event *),
		      void *argument);
bool pmi_task_has_event(struct task_struct *task, int cpu, u32 pmu_type, void *context);

bool pmi_pmu_has_cpu(struct arm_pmu *pmu, u32 cpu);
struct pmi_line pmi_pmu_line(u32 irq, u32 cpu);
struct pmi_hypervisor pmi_hypervisor(void);
bool pmi_perfmon_capable(void);
int pmi_allow_cpu(void);

bool pmi_cpu_present(u32 cpu);
bool pmi_cpu_online(u32 cpu);
u32 pmi_cpu_speed(u32 cpu);
u64 pmi_idle_ns(u32 cpu);
void pmi_interrupt_cpu(u32 cpu, pmi_function function, void *argument);
void pmi_visit_cpu(u32 cpu, pmi_function function, void *argument, u32 milliseconds);
unsigned long pmi_irq_save(void);
void pmi_irq_restore(unsigned long flags);
int pmi_hotplug_setup(int (*online)(unsigned int, struct hlist_node *),
		      int (*offline)(unsigned int, struct hlist_node *));
void pmi_hotplug_teardown(int state);
int pmi_hotplug_add(int state, struct hlist_node *node);
void pmi_hotplug_remove(int state, struct hlist_node *node);

struct task_struct *pmi_get_task(u32 id);
u32 pmi_threads(struct task_struct *task, struct task_struct **threads, u32 room);
bool pmi_task_is_setid(struct task_struct *task);
struct pid_namespace *pmi_get_foreign_pid_ns(void);
void pmi_put_pid_ns(struct pid_namespace *ns);
u32 pmi_current_id(struct pid_namespace *ns, bool process);
void pmi_cgroup_put(struct cgroup *cgroup);
bool pmi_current_in_cgroup(struct cgroup *cgroup);

bool pmi_interrupted_a_task(void);
bool pmi_peek_user(u64 address, u64 *pair);
bool pmi_peek_kernel(u64 address, u64 *word);

void *pmi_alloc_pages(size_t size);
size_t pmi_ram_size(void);
int pmi_map_pages(struct vm_area_struct *vma, void *pages);
u64 pmi_vma_offset(struct vm_area_struct *vma);

void pmi_bell_init(struct wait_queue_head *queue, struct irq_work *work,
		   void (*ring)(struct irq_work *));
void pmi_wake(struct wait_queue_head *queue);
int pmi_wait(struct wait_queue_head *queue, bool (*ready)(void *), void *argument);
void pmi_poll_wait(struct file *file, struct wait_queue_head *queue, struct poll_table_struct *table);
void pmi_work_init(struct delayed_work *work, void (*run)(struct work_struct *));
void pmi_work_queue(struct delayed_work *work, u32 milliseconds);

#endif /* PMI_SHIM_H */
