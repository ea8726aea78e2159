// SPDX-License-Identifier: MIT OR Apache-2.0
/* Prints how many overflows the early hook has served, on all CPUs. */
#include "device.h"

int main(void)
{
	struct pmi_entry entry = { .size = sizeof(entry) };
	int fd = open_device(0);
	unsigned long long sum = 0;

	for (; !ioctl(fd, PMI_IOC_ENTRY, &entry); entry.cpu++)
		sum += entry.overflows;
	EQUAL(entry.cpu, module_info().nr_cpus);
	printf("%llu\n", sum);
}
