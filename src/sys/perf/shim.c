// SPDX-License-Identifier: GPL-2.0
/* perf's bit-fields, lists and locks, for the functions that ../shim.h declares. */

#include "../shim.h"

#include <linux/perf/arm_pmu.h>

#include "../compat.h"

/*
 * At a task switch, perf does not swap a context for a relative's while it counts in it an inherited
 * event with PERF_SAMPLE_READ. It counts an event in when it adds it, and out when it removes it.
 *
 * Copies take their attributes from the original, which itself need not stay with its task. So that
 * gets the flag only once it is added, and loses it before it is released. If its task ends first,
 * perf counts it out of a context that never runs again.
 */
struct perf_event *pmi_event_create(const struct pmi_attr *attr, struct task_struct *task,
				    pmi_callback callback, void *context)
{
	struct perf_event_attr full = {
		.type = attr->pmu_type,
		.size = sizeof(full),
		.config = attr->code,
		.sample_period = attr->period,
		/* PERF_SAMPLE_READ needs this. */
		.sample_type = PERF_SAMPLE_TID,
		.pinned = attr->pinned,
		.inherit = !!task,
		.disabled = attr->on_exec,
		.enable_on_exec = attr->on_exec,
		.exclude_user = attr->exclude_user,
		.exclude_kernel = attr->exclude_kernel,
		.exclude_hv = attr->exclude_kernel,
		.exclude_host = attr->exclude_host,
		.exclude_guest = attr->exclude_guest,
	};
	struct perf_event *event;

	event = perf_event_create_kernel_counter(&full, attr->cpu, task, callback, context);
	if (PMI_HAS_SWAP_GUARD && !IS_ERR(event) && task && attr->period)
		WRITE_ONCE(event->attr.sample_type, PERF_SAMPLE_TID | PERF_SAMPLE_READ);
	return event;
}

void pmi_event_release(struct perf_event *event)
{
	WRITE_ONCE(event->attr.sample_type, PERF_SAMPLE_TID);
	perf_event_release_kernel(event);
}

/* From the event's overflow. perf removes an event only after it has left the PMU. */
void pmi_event_allow_swaps(struct perf_event *event)
{
#if PMI_HAS_SWAP_GUARD
	if (event->parent && event->attr.sample_type & PERF_SAMPLE_READ) {
		event->attr.sample_type = PERF_SAMPLE_TID;
		local_dec(&event->ctx->nr_no_switch_fast);
	}
#endif
}

/* On arm64, only arm_pmu registers for the hardware context. */
struct arm_pmu *pmi_event_pmu(struct perf_event *event)
{
	return event->pmu->task_ctx_nr == perf_hw_context ? to_arm_pmu(event->pmu) : NULL;
}

struct pmi_family pmi_event_family(struct perf_event *event)
{
	struct pmi_family family;
	struct perf_event *child;

	HOLD_MUTEX(&event->child_mutex);
	family.members = READ_ONCE(event->state) >= PERF_EVENT_STATE_ERROR;
	family.failed = READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR;
	list_for_each_entry(child, &event->child_list, child_list) {
		family.members++;
		family.failed |= READ_ONCE(child->state) == PERF_EVENT_STATE_ERROR;
	}
	return family;
}

struct pmi_change {
	struct perf_event *event;
	void (*change)(void *, struct perf_event *);
	void *argument;
};

/* With interrupts masked. It clears change->event, unless that is running on another CPU. */
static void pmi_change_here(void *info)
{
	struct pmi_change *change = info;
	struct perf_event *event = change->event;
	bool active;

	HOLD_RAW_SPINLOCK(&event->ctx->lock);
	active = event->state == PERF_EVENT_STATE_ACTIVE;
	if (active && event->oncpu != smp_processor_id())
		return;
	if (active)
		event->pmu->stop(event, PERF_EF_UPDATE);
	change->change(change->argument, event);
	if (active)
		event->pmu->start(event, PERF_EF_RELOAD);
	change->event = NULL;
}

static void pmi_change_one(struct pmi_change change)
{
	while (change.event) {
		int cpu = READ_ONCE(change.event->oncpu);

		smp_call_function_single(cpu < 0 ? raw_smp_processor_id() : cpu, pmi_change_here,
					 &change, 1);
		cond_resched();
	}
}

/* perf_event_period() reaches no inherited copy, and would change the period of future ones. */
void pmi_event_change(struct perf_event *event, void (*change)(void *, struct perf_event *),
		      void *argument)
{
	struct perf_event *child;

	HOLD_MUTEX(&event->child_mutex);
	pmi_change_one((struct pmi_change){ event, change, argument });
	list_for_each_entry(child, &event->child_list, child_list)
		pmi_change_one((struct pmi_change){ child, change, argument });
}

bool pmi_task_has_event(struct task_struct *task, int cpu, u32 pmu_type, void *context)
{
	struct perf_event_context *ctx;
	struct perf_event *event;

	HOLD_RCU();
	ctx = rcu_dereference(pmi_hardware_context(task));
	if (!ctx)
		return false;
	list_for_each_entry_rcu(event, &ctx->event_list, event_entry)
		if (event->overflow_handler_context == context && event->cpu == cpu &&
		    event->attr.type == pmu_type)
			return true;
	return false;
}
