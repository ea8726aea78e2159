// SPDX-License-Identifier: MIT OR Apache-2.0
/* amu_request: makes PMI_IOC_AMU rightly and wrongly, and prints each answer. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

#include "pmi_samples.h"

static struct pmi_amu_cpu cpus[PMI_MAX_CPUS];

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void ask(int fd, const char *name, __u32 cpu_size, __u32 room, void *array)
{
	struct pmi_amu request = { sizeof(request), cpu_size, room, 0, (uintptr_t)array };
	uint64_t before = now(), timer;

	if (ioctl(fd, PMI_IOC_AMU, &request)) {
		printf("%s %s\n", name, strerrorname_np(errno));
		return;
	}
	asm("mrs %0, cntfrq_el0" : "=r"(timer));
	printf("%s timer=%s", name, request.timer_frequency == timer ? "right" : "wrong");
	for (struct pmi_amu_cpu *cpu = cpus; cpu < cpus + request.nr_cpus; cpu++)
		printf(" cpu%u:v%u:%s", cpu->cpu, cpu->version,
		       before <= cpu->time && cpu->time <= now() ? "fresh" : "stale");
	puts("");
}

int main(void)
{
	int fd = open("/dev/pmi_samples", O_RDWR);

	if (fd < 0)
		err(1, "/dev/pmi_samples");
	ask(fd, "good", sizeof(*cpus), PMI_MAX_CPUS, cpus);
	ask(fd, "cramped", sizeof(*cpus), 1, cpus);
	ask(fd, "stride", sizeof(*cpus) - 8, PMI_MAX_CPUS, cpus);
	ask(fd, "null", sizeof(*cpus), PMI_MAX_CPUS, NULL);
}
