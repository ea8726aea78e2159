// SPDX-License-Identifier: GPL-2.0
/* Out-of-line copies of the macros and inline functions in shim.h. Decisions are made in Rust. */

#include "shim.h"

#include <linux/arm-smccc.h>
#include <linux/bitfield.h>
#include <linux/cgroup.h>
#include <linux/cpu.h>
#include <linux/cpuhotplug.h>
#include <linux/cred.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/irqdesc.h>
#include <linux/kernel_stat.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/perf/arm_pmu.h>
#include <linux/pid_namespace.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>
#include <linux/sched/topology.h>
#include <linux/tick.h>
#include <linux/timer.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include <asm/hypervisor.h>
#include <asm/irq_regs.h>
#include <asm/virt.h>

#include "compat.h"

static_assert(__same_type(__irq_regs, struct pt_regs *));

char *pmi_param_delivery = "auto";
module_param_named(delivery, pmi_param_delivery, charp, 0444);
MODULE_PARM_DESC(delivery, "How overflows reach the sampler: auto, shared, chained, entry or perf");

char *pmi_param_event = "cycles";
module_param_named(event, pmi_param_event, charp, 0444);
MODULE_PARM_DESC(event, "Event of an unconfigured stream: cycles, instructions or a number, then :ukGH");

unsigned long pmi_param_period = 1000000;
module_param_named(period, pmi_param_period, ulong, 0444);
MODULE_PARM_DESC(period, "Period of an unconfigured stream");

bool pmi_pmu_has_cpu(struct arm_pmu *pmu, u32 cpu)
{
	return cpu < nr_cpu_ids && cpumask_test_cpu(cpu, &pmu->supported_cpus);
}

/* A bit for each of perf's indexes. */
u64 pmi_pmu_indexes(struct arm_pmu *pmu)
{
#if PMI_HAS_COUNTER_MASK
	return pmu->cntr_mask[0];
#else
	return BIT_ULL(pmu->num_events) - 1;
#endif
}

struct pmi_line pmi_pmu_line(u32 irq, u32 cpu)
{
	struct irq_data *data = irq_get_irq_data(irq);
	struct pmi_line line = {};
	struct irq_desc *desc;
	unsigned long flags;

	if (!data)
		return line;

	desc = irq_data_to_desc(data);
	line.hwirq = irqd_to_hwirq(data);
	line.ppi = desc->status_use_accessors & IRQ_PER_CPU_DEVID;
	line.level = irqd_get_trigger_type(data) & IRQ_TYPE_LEVEL_MASK;
	line.nmi_capable = irq_data_get_irq_chip(data)->flags & IRQCHIP_SUPPORTS_NMI;

	/* A partitioned PPI has one action for each cluster. */
	raw_spin_lock_irqsave(&desc->lock, flags);
	for (struct irqaction *action = desc->action; action; action = action->next)
		if (action->name && !strcmp(action->name, "arm-pmu") &&
		    (!line.ppi || pmi_action_serves(action, cpu)))
			line.action = action;
	raw_spin_unlock_irqrestore(&desc->lock, flags);
	return line;
}

int pmi_share_line(u32 irq, irqreturn_t (*handler)(int, void *), void *cookie)
{
	return request_irq(irq, handler, IRQF_SHARED | IRQF_PERCPU | IRQF_NOBALANCING | IRQF_NO_THREAD,
			   "pmi_handler", cookie);
}

struct pmi_hypervisor pmi_hypervisor(void)
{
	u64 pfr0 = read_sanitised_ftr_reg(SYS_ID_AA64PFR0_EL1);

	return (struct pmi_hypervisor){
		.el2 = FIELD_GET(GENMASK(11, 8), pfr0),
		.vhe = is_kernel_in_hyp_mode(),
		.pkvm = is_protected_kvm_enabled(),
		.under_kvm = pmi_is_under_kvm(),
		.vmid_bits = get_vmid_bits(read_sanitised_ftr_reg(SYS_ID_AA64MMFR1_EL1)),
	};
}

/* A security module has a say only where the kernel lets modules ask for it. */
int pmi_may_sample(void)
{
	struct perf_event_attr attr __maybe_unused = { .type = PERF_TYPE_RAW, .size = sizeof(attr) };
	int err = perfmon_capable() ? 0 : -EACCES;

#if PMI_EXPORTS_perf_allow_cpu
	err = err ?: perf_allow_cpu();
#endif
#if PMI_EXPORTS_perf_allow_kernel && PMI_ALLOW_TAKES_ATTR
	err = err ?: perf_allow_kernel(&attr);
#elif PMI_EXPORTS_perf_allow_kernel
	err = err ?: perf_allow_kernel();
#endif
	return err;
}

void pmi_cpus_lock(void)
{
	cpus_read_lock();
}

void pmi_cpus_unlock(void)
{
	cpus_read_unlock();
}

bool pmi_cpu_present(u32 cpu)
{
	return cpu < nr_cpu_ids && cpu_present(cpu);
}

bool pmi_cpu_online(u32 cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu);
}

u32 pmi_cpu_speed(u32 cpu)
{
#if PMI_EXPORTS_arch_freq_scale
	return arch_scale_freq_capacity(cpu);
#else
	return SCHED_CAPACITY_SCALE;
#endif
}

bool pmi_has_entry_mitigations(void)
{
#ifdef CONFIG_MITIGATE_SPECTRE_BRANCH_HISTORY
	if (cpus_have_cap(ARM64_SPECTRE_BHB) && !cpu_mitigations_off())
		return true;
#endif
	return arm64_kernel_unmapped_at_el0();
}

u64 pmi_idle_ns(u32 cpu)
{
	u64 idle = get_cpu_idle_time_us(cpu, NULL);

	/* Where the tick never stops, only its own count is kept. */
	if (idle == -1ULL)
		return kcpustat_cpu(cpu).cpustat[CPUTIME_IDLE] +
		       kcpustat_cpu(cpu).cpustat[CPUTIME_IOWAIT];
	return (idle + get_cpu_iowait_time_us(cpu, NULL)) * NSEC_PER_USEC;
}

void pmi_interrupt_cpu(u32 cpu, pmi_function function, void *argument)
{
	smp_call_function_single(cpu, function, argument, 1);
}

struct pmi_visit {
	struct work_struct work;
	struct completion done;
	pmi_function function;
	void *argument;
};

static void pmi_visit_here(struct work_struct *work)
{
	struct pmi_visit *visit = container_of(work, struct pmi_visit, work);

	visit->function(visit->argument);
	complete(&visit->done);
}

/* Unlike smp_call_on_cpu(), this gives up on a CPU that never gets round to the call. */
void pmi_visit_cpu(u32 cpu, pmi_function function, void *argument, u32 milliseconds)
{
	struct pmi_visit visit = {
		.done = COMPLETION_INITIALIZER_ONSTACK(visit.done),
		.function = function,
		.argument = argument,
	};

	INIT_WORK_ONSTACK(&visit.work, pmi_visit_here);
	queue_work_on(cpu, system_highpri_wq, &visit.work);
	wait_for_completion_killable_timeout(&visit.done, msecs_to_jiffies(milliseconds));
	cancel_work_sync(&visit.work);
	destroy_work_on_stack(&visit.work);
}

unsigned long pmi_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void pmi_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}

int pmi_hotplug_setup(int (*online)(unsigned int, struct hlist_node *),
		      int (*offline)(unsigned int, struct hlist_node *))
{
	return cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "pmi_samples:online", online, offline);
}

void pmi_hotplug_teardown(int state)
{
	cpuhp_remove_multi_state(state);
}

int pmi_hotplug_add(int state, struct hlist_node *node)
{
	return cpuhp_state_add_instance_nocalls(state, node);
}

void pmi_hotplug_remove(int state, struct hlist_node *node)
{
	cpuhp_state_remove_instance_nocalls(state, node);
}

struct task_struct *pmi_get_task(u32 id)
{
	HOLD_RCU();
	return get_pid_task(find_vpid(id), PIDTYPE_PID);
}

/* Takes a reference to the first @room threads of @task's process, and counts them all. */
u32 pmi_threads(struct task_struct *task, struct task_struct **threads, u32 room)
{
	struct task_struct *thread;
	u32 count = 0;

	HOLD_RCU();
	__for_each_thread(task->signal, thread)
		if (count++ < room)
			*threads++ = get_task_struct(thread);
	return count;
}

bool pmi_task_is_setid(struct task_struct *task)
{
	const struct cred *cred;

	HOLD_RCU();
	cred = __task_cred(task);
	return !uid_eq(cred->uid, cred->euid) || !gid_eq(cred->gid, cred->egid);
}

struct pid_namespace *pmi_get_foreign_pid_ns(void)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	return ns == &init_pid_ns ? NULL : get_pid_ns(ns);
}

void pmi_put_pid_ns(struct pid_namespace *ns)
{
	put_pid_ns(ns);
}

u32 pmi_current_id(struct pid_namespace *ns, bool process)
{
	return process ? task_tgid_nr_ns(current, ns) : task_pid_nr_ns(current, ns);
}

#ifdef CONFIG_CGROUPS
struct cgroup *pmi_cgroup_get(u64 id)
{
#if PMI_EXPORTS_cgroup_get_from_id
	/* Before Linux 6.1, a missing one is NULL. */
	return cgroup_get_from_id(id) ?: ERR_PTR(-ENOENT);
#else
	struct cgroup_subsys_state *css;

	HOLD_RCU();
	css_for_each_descendant_pre(css, &cgrp_dfl_root.cgrp.self)
		if (cgroup_id(css->cgroup) == id && css_tryget_online(css))
			return css->cgroup;
	return ERR_PTR(-ENOENT);
#endif
}

void pmi_cgroup_put(struct cgroup *cgroup)
{
	cgroup_put(cgroup);
}

bool pmi_current_in_cgroup(struct cgroup *cgroup)
{
	HOLD_RCU();
	return task_under_cgroup_hierarchy(current, cgroup);
}
#endif

/* From the overflow handler: it did not interrupt a softirq or another handler. */
bool pmi_interrupted_a_task(void)
{
	return hardirq_count() == HARDIRQ_OFFSET && !in_serving_softirq();
}

/* Returns the size of the address space that it has opened, or zero. */
u64 pmi_user_begin(void)
{
	pagefault_disable();
	if (user_access_begin((void __user *)0, BIT(VA_BITS)))
		return BIT(VA_BITS);
	pagefault_enable();
	return 0;
}

void pmi_user_end(void)
{
	user_access_end();
	pagefault_enable();
}

/* Between those two. */
notrace bool pmi_peek_user(u64 address, u64 *pair)
{
	u64 __user *words = (u64 __user *)address;
	u64 first, second;

	unsafe_get_user(first, words, fault);
	unsafe_get_user(second, words + 1, fault);
	pair[0] = first;
	pair[1] = second;
	return true;
fault:
	return false;
}

/* Not copy_from_user_nofault(): its check for hardened usercopy can take a lock. */
bool pmi_copy_from_user(u64 *to, u64 address, size_t length)
{
	void __user *from = (void __user *)address;
	bool copied;

	pagefault_disable();
	copied = access_ok(from, length) && !raw_copy_from_user(to, from, length);
	pagefault_enable();
	return copied;
}

bool pmi_peek_kernel(u64 address, u64 *word)
{
#ifdef __get_kernel_nofault
	bool read = false;

	pagefault_disable();
	__get_kernel_nofault(word, (u64 *)address, u64, out);
	read = true;
out:
	pagefault_enable();
	return read;
#else
	return !copy_from_kernel_nofault(word, (void *)address, sizeof(*word));
#endif
}

void *pmi_alloc_pages(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

size_t pmi_ram_size(void)
{
	return totalram_pages() << PAGE_SHIFT;
}

bool pmi_copy_to_user(void *to, const void *from, size_t length)
{
	return !copy_to_user((void __user *)to, from, length);
}

int pmi_map_pages(struct vm_area_struct *vma, void *pages)
{
	int err = 0;

	for (size_t at = 0; !err && at < vma->vm_end - vma->vm_start; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at, vmalloc_to_page(pages + at));
	return err;
}

u64 pmi_vma_offset(struct vm_area_struct *vma)
{
	return (u64)vma->vm_pgoff << PAGE_SHIFT;
}

void pmi_bell_init(struct wait_queue_head *queue, struct irq_work *work,
		   void (*ring)(struct irq_work *))
{
	init_waitqueue_head(queue);
	init_irq_work(work, ring);
}

void pmi_wake(struct wait_queue_head *queue)
{
	wake_up_interruptible_all(queue);
}

int pmi_wait(struct wait_queue_head *queue, bool (*ready)(void *), void *argument)
{
	return wait_event_interruptible(*queue, ready(argument));
}

void pmi_poll_wait(struct file *file, struct wait_queue_head *queue, struct poll_table_struct *table)
{
	poll_wait(file, queue, table);
}

void pmi_timer_init(struct timer_list *timer, void (*run)(struct timer_list *))
{
	timer_setup(timer, run, 0);
}

void pmi_timer_set(struct timer_list *timer, u32 milliseconds)
{
	mod_timer(timer, jiffies + msecs_to_jiffies(milliseconds));
}

void pmi_timer_cancel(struct timer_list *timer)
{
	timer_delete_sync(timer);
}

void pmi_work_init(struct delayed_work *work, void (*run)(struct work_struct *))
{
	INIT_DELAYED_WORK(work, run);
}

void pmi_work_queue(struct delayed_work *work, u32 milliseconds)
{
	/* Unbound, so that it can move away from a real-time task. */
	queue_delayed_work(system_dfl_wq, work, msecs_to_jiffies(milliseconds));
}
