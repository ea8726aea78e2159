/* SPDX-License-Identifier: GPL-2.0 */
/* All that the stand-in `kernel` crate calls. After a change here, run `make bindings`. */
#ifndef PMI_GLUE_H
#define PMI_GLUE_H

#include "../sys/types.h"

struct module;
struct task_struct;
struct vm_area_struct;

struct pmi_glue_vma {
	unsigned long start;
	unsigned long end;
	unsigned long flags;
};

struct module *pmi_glue_this_module(void);
void pmi_glue_log(u32 level, const char *text, u32 length);
void pmi_glue_bug(void);
u32 pmi_glue_nr_cpu_ids(void);

void *pmi_glue_allocate(size_t size, u32 flags, bool may_be_virtual);
void pmi_glue_free(void *memory);

void pmi_glue_mutex_init(void *mutex, const char *name, void *key);
void pmi_glue_mutex_lock(void *mutex);
bool pmi_glue_mutex_trylock(void *mutex);
void pmi_glue_mutex_unlock(void *mutex);

struct task_struct *pmi_glue_current(void);
void pmi_glue_get_task(struct task_struct *task);
void pmi_glue_put_task(struct task_struct *task);
bool pmi_glue_signal_pending(struct task_struct *task);

bool pmi_glue_copy_from_user(void *to, const void *from, size_t length);
bool pmi_glue_copy_to_user(void *to, const void *from, size_t length);

struct pmi_glue_vma pmi_glue_vma(struct vm_area_struct *vma);
void pmi_glue_vma_change(struct vm_area_struct *vma, unsigned long set, unsigned long clear);

#endif /* PMI_GLUE_H */
