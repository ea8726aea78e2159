// SPDX-License-Identifier: MIT OR Apache-2.0
/* shifted SECONDS COMMAND...: runs a command whose monotonic clock is ahead by SECONDS. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: shifted SECONDS COMMAND...");
	if (unshare(CLONE_NEWTIME))
		err(1, "unshare");
	int offsets = open("/proc/self/timens_offsets", O_WRONLY | O_CLOEXEC);

	if (dprintf(offsets, "monotonic %s 0\n", argv[1]) < 0)
		err(1, "timens_offsets");
	if (setns(open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC), 0))
		err(1, "setns");
	execvp(argv[2], argv + 2);
	err(127, "%s", argv[2]);
}
