// SPDX-License-Identifier: GPL-2.0
/*
 * Undoes perf's throttling of a counter, from its overflow callback.
 *
 * Since Linux 6.16, perf has stopped the event before the callback, which can start it again. Until
 * then, arm-pmu disables the counter after the callback, so enabling it must wait for an irq_work.
 */

#include "../shim.h"

#include <linux/irq_work.h>
#include <linux/perf/arm_pmu.h>

#include "../compat.h"

struct pmi_restart {
	struct irq_work work;
	struct arm_pmu *pmu;
	/* A bit for each of perf's indexes that waits for the work. */
	unsigned long indexes;
};

static void pmi_restart_here(struct irq_work *work)
{
	struct pmi_restart *restart = container_of(work, struct pmi_restart, work);
	unsigned long indexes = xchg(&restart->indexes, 0);
	unsigned int index;

	for_each_set_bit(index, &indexes, ARMPMU_MAX_HWEVENTS) {
		struct perf_event *event = this_cpu_ptr(restart->pmu->hw_events)->events[index];

		/* Another event may have the counter by now. If it should run, enabling it is harmless. */
		if (event && !(event->hw.state & PERF_HES_STOPPED) && event->hw.interrupts != ~0ULL)
			restart->pmu->enable(event);
	}
}

/* Hard, so that on PREEMPT_RT too it runs with interrupts masked and before the task goes on. */
static DEFINE_PER_CPU(struct pmi_restart, pmi_restarts) = {
	.work = IRQ_WORK_INIT_HARD(NULL),
};

void pmi_event_start(struct perf_event *event)
{
	struct pmi_restart *restart = this_cpu_ptr(&pmi_restarts);

	if (event->hw.state & PERF_HES_STOPPED) {
		event->pmu->start(event, 0);
		return;
	}
	/* Older kernels do not relocate a pointer in a module's per-CPU data, so set it here. */
	restart->work.func = pmi_restart_here;
	restart->pmu = to_arm_pmu(event->pmu);
	set_bit(event->hw.idx, &restart->indexes);
	irq_work_queue(&restart->work);
}

/* Afterwards, nothing that a released event has queued is left to run in the module. */
void pmi_restarts_wait(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		irq_work_sync(&per_cpu_ptr(&pmi_restarts, cpu)->work);
}
