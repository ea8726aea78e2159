/* SPDX-License-Identifier: GPL-2.0 */
/* The part of shim.h for the sources that users opt into: the AMU, and polling PC-sample frames. */
#ifndef PMI_POLLING_H
#define PMI_POLLING_H

#include "types.h"

struct clk;
struct pid_namespace;
struct task_struct;

extern bool pmi_param_amu;
extern char *pmi_param_pcsr;

/* An arm,coresight-cpu-debug node */
struct pmi_debug_node {
	u64 address;		/* 0 if there is none */
	struct clk *clock;	/* referenced; NULL if it names none */
	bool unusable;		/* its clock is missing, or it has a power domain */
};

struct pmi_ids {
	u32 pid;
	u32 tid;
};

void pmi_on_each_cpu(void (*work)(void *), void *argument);

int pmi_mmio_map(u64 address, u64 size, void **base);
void pmi_mmio_unmap(u64 address, u64 size, void *base);
u32 pmi_mmio_read32(void *at);
u64 pmi_mmio_read64(void *at);
void pmi_mmio_write32(void *at, u32 value);

struct pmi_debug_node pmi_debug_node(u32 cpu);
int pmi_clock_enable(struct clk *clock);
void pmi_clock_put(struct clk *clock, bool enabled);
void *pmi_cpus_hold(void);
void pmi_cpus_release(void *hold);
struct pmi_ids pmi_ids_of(u32 tid, struct pid_namespace *ns);

struct task_struct *pmi_thread_start(int (*run)(void *), void *argument, u32 cpu);
void pmi_thread_stop(struct task_struct *thread);
void pmi_thread_begin(void);
bool pmi_thread_is_wanted(void);
bool pmi_thread_should_stop(void);
void pmi_thread_sleep(u64 until);

#endif /* PMI_POLLING_H */
