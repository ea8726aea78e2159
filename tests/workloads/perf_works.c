// SPDX-License-Identifier: MIT OR Apache-2.0
/* Fails unless perf counts the cycles of CPU 0. `perf stat` takes most of a second to load here. */
#include <linux/perf_event.h>

#include "device.h"

int main(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_CPU_CYCLES,
	};
	int fd = syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
	uint64_t cycles = 0;

	CHECK(fd >= 0);
	spin(100000);
	EQUAL(read(fd, &cycles, sizeof(cycles)), sizeof(cycles));
	CHECK(cycles > 0);
	return 0;
}
