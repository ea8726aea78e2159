// SPDX-License-Identifier: GPL-2.0
/* The early hook of our kernel patch, and what stands for it on any other kernel. */

#include "shim.h"

#include <linux/errno.h>

#ifdef CONFIG_ARM64_EARLY_IRQ
#include <asm/early_irq.h>
#else
#define early_irq_request(cpu, ...) (-ENODEV)
#define early_irq_free(cpu) do { } while (0)
#define early_irq_uses_vector() false
#endif

int pmi_early_request(u32 cpu, pmi_early_function from_user, pmi_early_function from_kernel,
		      void *data)
{
	return early_irq_request(cpu, &(struct early_irq_hook){
		.from_user = from_user,
		.from_kernel = from_kernel,
		.data = data,
	});
}

void pmi_early_free(u32 cpu)
{
	early_irq_free(cpu);
}

bool pmi_early_uses_vector(void)
{
	return early_irq_uses_vector();
}
