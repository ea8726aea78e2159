// SPDX-License-Identifier: GPL-2.0
/* The stand-in `kernel` crate's way into the kernel, and the kernel's way into the module. */

#include "glue.h"

#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../sys/compat.h"

/* The module! macro defines these. */
int pmi_rust_load(void);
void pmi_rust_unload(void);

static int __init pmi_load(void)
{
	return pmi_rust_load();
}
module_init(pmi_load);

static void __exit pmi_unload(void)
{
	pmi_rust_unload();
}
module_exit(pmi_unload);

struct module *pmi_glue_this_module(void)
{
	return THIS_MODULE;
}

void pmi_glue_log(u32 level, const char *text, u32 length)
{
	printk(KERN_SOH "%u" KBUILD_MODNAME ": %.*s\n", level, (int)length, text);
}

void pmi_glue_bug(void)
{
	BUG();
}

u32 pmi_glue_nr_cpu_ids(void)
{
	return nr_cpu_ids;
}

void *pmi_glue_allocate(size_t size, u32 flags, bool may_be_virtual)
{
	gfp_t gfp = (__force gfp_t)flags;

	return may_be_virtual ? kvmalloc(size, gfp) : kmalloc(size, gfp);
}

void pmi_glue_free(void *memory)
{
	kvfree(memory);
}

void pmi_glue_mutex_init(void *mutex, const char *name, void *key)
{
	__mutex_init((struct mutex *)mutex, name, key);
}

void pmi_glue_mutex_lock(void *mutex)
{
	mutex_lock(mutex);
}

bool pmi_glue_mutex_trylock(void *mutex)
{
	return mutex_trylock(mutex);
}

void pmi_glue_mutex_unlock(void *mutex)
{
	mutex_unlock(mutex);
}

struct task_struct *pmi_glue_current(void)
{
	return current;
}

void pmi_glue_get_task(struct task_struct *task)
{
	get_task_struct(task);
}

void pmi_glue_put_task(struct task_struct *task)
{
	put_task_struct(task);
}

bool pmi_glue_signal_pending(struct task_struct *task)
{
	return signal_pending(task);
}

bool pmi_glue_copy_from_user(void *to, const void *from, size_t length)
{
	return !copy_from_user(to, (const void __user *)from, length);
}

bool pmi_glue_copy_to_user(void *to, const void *from, size_t length)
{
	return !copy_to_user((void __user *)to, from, length);
}

struct pmi_glue_vma pmi_glue_vma(struct vm_area_struct *vma)
{
	return (struct pmi_glue_vma){ vma->vm_start, vma->vm_end, vma->vm_flags };
}

void pmi_glue_vma_change(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vm_flags_mod(vma, set, clear);
}
