// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Samples cycles on every CPU, and prints the first COUNT samples. It needs only the header:
 *
 *   cc -I src/uapi -o read_samples tools/examples/read_samples.c
 *   sudo ./read_samples PERIOD COUNT
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "pmi_samples.h"

#define CPU_CYCLES 0x11

static void print_sample(const struct pmi_sample *sample)
{
	static const char *const modes[] = { "user", "kernel", "guest-user", "guest-kernel" };

	printf("cpu %u pid %d period %u %s pc 0x%llx", sample->header.cpu, (int)sample->pid,
	       sample->period, modes[sample->header.mode & 3], (unsigned long long)sample->pc);
	if (sample->header.flags & PMI_SAMPLE_VMID)
		printf(" vmid %u", sample->vmid);
	putchar('\n');
}

static void print_totals(const struct pmi_stats *stats)
{
	printf("%llu overflows: %llu samples, %llu lost, %llu filtered\n",
	       (unsigned long long)stats->overflows, (unsigned long long)stats->samples,
	       (unsigned long long)stats->lost, (unsigned long long)stats->filtered);
}

int main(int argc, char **argv)
{
	static char buffer[1 << 16] __attribute__((aligned(8)));
	struct pmi_config config = { .size = sizeof(config), .nr_events = 1 };
	long wanted;
	ssize_t length;
	int fd;

	if (argc != 3 || (wanted = atol(argv[2])) < 1)
		errx(2, "usage: read_samples PERIOD COUNT");
	config.events[0].code = CPU_CYCLES;
	config.events[0].period = strtoull(argv[1], NULL, 0);

	fd = open("/dev/pmi_samples", O_RDONLY);
	if (fd < 0)
		err(1, "/dev/pmi_samples");
	if (ioctl(fd, PMI_IOC_CONFIGURE, &config))
		err(1, "configure");
	if (ioctl(fd, PMI_IOC_START, 0))
		err(1, "start");

	/* A read gives whole records. After a stop come the rest, the totals and the end of file. */
	while ((length = read(fd, buffer, sizeof(buffer))) > 0) {
		const struct pmi_header *header;

		for (ssize_t at = 0; at < length; at += header->size) {
			header = (const void *)(buffer + at);
			if (header->kind == PMI_RECORD_TOTALS) {
				print_totals(&((const struct pmi_totals *)header)->stats);
			} else if (header->kind == PMI_RECORD_SAMPLE && wanted > 0) {
				print_sample((const struct pmi_sample *)header);
				if (--wanted == 0 && ioctl(fd, PMI_IOC_STOP, 0))
					err(1, "stop");
			}
		}
	}
	if (length < 0)
		err(1, "read");
	return 0;
}
