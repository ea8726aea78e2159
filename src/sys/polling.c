// SPDX-License-Identifier: GPL-2.0
/* Out-of-line copies of the macros and inline functions behind polling.h. */

#include "polling.h"

#include <linux/clk.h>
#include <linux/cpu.h>
#include <linux/freezer.h>
#include <linux/hrtimer.h>
#include <linux/io.h>
#include <linux/ioport.h>
#include <linux/kthread.h>
#include <linux/moduleparam.h>
#include <linux/of.h>
#include <linux/of_address.h>
#include <linux/pid_namespace.h>
#include <linux/pm_qos.h>
#include <linux/slab.h>
#include <linux/smp.h>

#include "compat.h"

bool pmi_param_amu;
module_param_named(amu, pmi_param_amu, bool, 0444);
MODULE_PARM_DESC(amu, "Read the activity monitors. With bad firmware, that can hang the machine");

char *pmi_param_pcsr = "";
module_param_named(pcsr, pmi_param_pcsr, charp, 0444);
MODULE_PARM_DESC(pcsr, "PC-sample frames: dt, or CPU:DEBUG[:PMU],... A wrong address can hang the machine");

void pmi_on_each_cpu(void (*work)(void *), void *argument)
{
	on_each_cpu(work, argument, 1);
}

int pmi_mmio_map(u64 address, u64 size, void **base)
{
	/* Once the range is ours, it is not RAM that the kernel uses. */
	if (!request_mem_region(address, size, KBUILD_MODNAME))
		return -EBUSY;
	*base = (void __force *)ioremap(address, size);
	if (*base)
		return 0;
	release_mem_region(address, size);
	return -ENOMEM;
}

void pmi_mmio_unmap(u64 address, u64 size, void *base)
{
	iounmap((void __iomem __force *)base);
	release_mem_region(address, size);
}

u32 pmi_mmio_read32(void *at)
{
	return readl((void __iomem __force *)at);
}

u64 pmi_mmio_read64(void *at)
{
	return readq((void __iomem __force *)at);
}

void pmi_mmio_write32(void *at, u32 value)
{
	writel(value, (void __iomem __force *)at);
}

struct pmi_debug_node pmi_debug_node(u32 cpu)
{
	struct pmi_debug_node found = {};
	struct device_node *node;
	struct resource frame;

	for_each_compatible_node(node, NULL, "arm,coresight-cpu-debug") {
		struct device_node *core = of_parse_phandle(node, "cpu", 0);
		bool is_its = core && of_cpu_node_to_id(core) == cpu;

		of_node_put(core);
		if (!is_its || !of_device_is_available(node) || of_address_to_resource(node, 0, &frame))
			continue;

		found.address = frame.start;
		if (of_find_property(node, "clocks", NULL))
			found.clock = of_clk_get(node, 0);
		found.unusable = IS_ERR(found.clock) || of_find_property(node, "power-domains", NULL);
		if (IS_ERR(found.clock))
			found.clock = NULL;
		of_node_put(node);
		break;
	}
	return found;
}

int pmi_clock_enable(struct clk *clock)
{
	return clk_prepare_enable(clock);
}

void pmi_clock_put(struct clk *clock, bool enabled)
{
	if (enabled)
		clk_disable_unprepare(clock);
	clk_put(clock);
}

void *pmi_cpus_hold(void)
{
	struct pm_qos_request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	if (request) {
		cpu_hotplug_disable();
		cpu_latency_qos_add_request(request, 0);
	}
	return request;
}

void pmi_cpus_release(void *hold)
{
	cpu_latency_qos_remove_request(hold);
	cpu_hotplug_enable();
	kfree(hold);
}

struct pmi_ids pmi_ids_of(u32 tid, struct pid_namespace *ns)
{
	struct task_struct *task;

	HOLD_RCU();
	task = pid_task(find_pid_ns(tid, &init_pid_ns), PIDTYPE_PID);
	if (!task)
		return (struct pmi_ids){};
	ns = ns ?: &init_pid_ns;
	return (struct pmi_ids){ task_tgid_nr_ns(task, ns), task_pid_nr_ns(task, ns) };
}

struct task_struct *pmi_thread_start(int (*run)(void *), void *argument, u32 cpu)
{
#if PMI_HAS_RUN_ON_CPU
	return kthread_run_on_cpu(run, argument, cpu, "pmi_poll/%u");
#else
	struct task_struct *thread = kthread_create(run, argument, "pmi_poll/%u", cpu);

	if (!IS_ERR(thread)) {
		kthread_bind(thread, cpu);
		wake_up_process(thread);
	}
	return thread;
#endif
}

void pmi_thread_stop(struct task_struct *thread)
{
	kthread_stop(thread);
}

void pmi_thread_begin(void)
{
	set_freezable();
}

bool pmi_thread_is_wanted(void)
{
	return !kthread_should_stop() && !freezing(current);
}

bool pmi_thread_should_stop(void)
{
	return kthread_freezable_should_stop(NULL);
}

void pmi_thread_sleep(u64 until)
{
	ktime_t time = ns_to_ktime(until);

	set_current_state(TASK_INTERRUPTIBLE);
	if (pmi_thread_is_wanted())
		schedule_hrtimeout(&time, HRTIMER_MODE_ABS);
	__set_current_state(TASK_RUNNING);
}
