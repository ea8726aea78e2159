// SPDX-License-Identifier: MIT OR Apache-2.0
/* unread PERIOD COMMAND...: samples CPU 0 into a ring that nobody reads, and prints how many fit. */
#include "device.h"

static char **command;

static void run(void)
{
	execvp(*command, command);
	_exit(127);
}

int main(int argc, char **argv)
{
	CHECK(argc > 2);

	struct pmi_config config = user_cycles(atol(argv[1]));

	config.cpus[0] = 1;
	config.ring_size = 32 << 20;
	config.flags |= PMI_CONFIG_PATIENT;
	command = argv + 2;

	int fd = started(config);

	EQUAL(reap(spawn(run)), 0);
	printf("%llu\n", stop(fd).samples);
}
