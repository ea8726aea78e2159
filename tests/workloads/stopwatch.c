// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * stopwatch FILE COMMAND...: writes to FILE the command's nanoseconds, and then the peak resident
 * kilobytes of whoever started us.
 */
#include "device.h"

static long parent_peak(void)
{
	char text[128];
	long kilobytes = -1;

	snprintf(text, sizeof(text), "/proc/%d/status", getppid());

	FILE *status = fopen(text, "r");

	while (status && fgets(text, sizeof(text), status))
		sscanf(text, "VmHWM: %ld", &kilobytes);
	return kilobytes;
}

int main(int argc, char **argv)
{
	CHECK(argc > 2);

	int64_t start = now();
	pid_t pid = vfork();

	if (!pid)
		execvp(argv[2], argv + 2), _exit(127);
	EQUAL(reap(pid), 0);

	int64_t elapsed = now() - start;
	FILE *file = fopen(argv[1], "w");

	CHECK(file);
	fprintf(file, "%ld %ld\n", elapsed, parent_peak());
	return fclose(file);
}
