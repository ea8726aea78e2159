// SPDX-License-Identifier: GPL-2.0
/*
 * The benchmark's floor: an overflow handler that only clears the flag and reloads the counter.
 * It hooks where delivery=chained does, and samples user cycles on CPU 0 while it is loaded.
 */
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irqdesc.h>
#include <linux/module.h>
#include <linux/perf/arm_pmu.h>
#include <linux/perf/arm_pmuv3.h>

static unsigned int period = 1000;
module_param(period, uint, 0444);

static struct perf_event *event;
static struct irqaction *action;
static irq_handler_t original;

static irqreturn_t reload(int irq, void *device)
{
	if (read_pmovsclr() != BIT(ARMV8_PMU_CYCLE_IDX))
		return original(irq, device);
	write_pmovsclr(BIT(ARMV8_PMU_CYCLE_IDX));
	write_pmccntr(-(u64)period);
	return IRQ_HANDLED;
}

static int __init floor_init(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.size = sizeof(attr),
		.config = ARMV8_PMUV3_PERFCTR_CPU_CYCLES,
		.sample_period = period,
		.pinned = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	int irq;

	event = perf_event_create_kernel_counter(&attr, 0, NULL, NULL, NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);

	irq = per_cpu_ptr(to_arm_pmu(event->pmu)->hw_events, 0)->irq;
	if (!irq || event->hw.idx != ARMV8_PMU_CYCLE_IDX) {
		perf_event_release_kernel(event);
		return -EBUSY;
	}
	action = irq_data_to_desc(irq_get_irq_data(irq))->action;
	original = action->handler;
	synchronize_rcu();
	WRITE_ONCE(action->handler, reload);
	return 0;
}
module_init(floor_init);

static void __exit floor_exit(void)
{
	perf_event_release_kernel(event);
	WRITE_ONCE(action->handler, original);
	synchronize_rcu();
}
module_exit(floor_exit);

MODULE_DESCRIPTION("The least that serving a PMU overflow can cost");
MODULE_LICENSE("GPL");
