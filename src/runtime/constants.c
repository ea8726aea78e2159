// SPDX-License-Identifier: GPL-2.0
/* What the stand-in `kernel` crate must know of this kernel. Kbuild turns it into constants.rs. */

#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/slab.h>

#include "../sys/constant.h"

static void __used constants(void)
{
	CONSTANT(PMI_PAGE_SIZE, PAGE_SIZE);
	CONSTANT(PMI_KMALLOC_ALIGN, ARCH_KMALLOC_MINALIGN);
	CONSTANT(PMI_GFP_KERNEL, GFP_KERNEL);
	CONSTANT(PMI_GFP_KERNEL_ACCOUNT, GFP_KERNEL_ACCOUNT);

	WORDS(PMI_MUTEX_WORDS, mutex);
	WORDS(PMI_LOCK_CLASS_WORDS, lock_class_key);

	CONSTANT(PMI_VM_WRITE, VM_WRITE);
	CONSTANT(PMI_VM_EXEC, VM_EXEC);
	CONSTANT(PMI_VM_MAYWRITE, VM_MAYWRITE);
	CONSTANT(PMI_VM_MAYEXEC, VM_MAYEXEC);
	CONSTANT(PMI_VM_MAYSHARE, VM_MAYSHARE);
	CONSTANT(PMI_VM_DONTEXPAND, VM_DONTEXPAND);
	CONSTANT(PMI_VM_DONTDUMP, VM_DONTDUMP);
}
