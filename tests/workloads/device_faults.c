// SPDX-License-Identifier: MIT OR Apache-2.0
/* Fails each allocation of each request in turn. For the debug kernel, on two CPUs. */
#include "device.h"

static int fail_nth;

static void fail_allocation(int nth)
{
	char text[16];

	CHECK(pwrite(fail_nth, text, sprintf(text, "%d", nth), 0) > 0);
}

/* Whether the allocation was reached. Fails none from here on. */
static bool disarm(void)
{
	char text[16] = "";
	int saved = errno;

	/* Reading allocates nothing, so this is still the request's count. */
	CHECK(pread(fail_nth, text, sizeof(text) - 1, 0) > 0);
	fail_allocation(0);
	errno = saved;
	return !atoi(text);
}

/* Runs `request` with its first allocation failing, then its second, until none is left. */
#define EACH_FAILURE(name, prepare, request, after_failure, clean_up) \
	do {                                                          \
		int refused = 0;                                      \
		for (int nth = 1, reached = true; reached; nth++) {   \
			prepare;                                      \
			fail_allocation(nth);                         \
			long result = (long)(request);                \
			reached = disarm();                           \
			if (result == -1) {                           \
				CHECK(reached && errno == ENOMEM);    \
				refused++;                            \
				after_failure;                        \
			}                                             \
			clean_up;                                     \
		}                                                     \
		printf("%s %d\n", name, refused);                     \
	} while (0)

static void check_unstarted(int fd)
{
	EQUAL(stats_of(fd, PMI_ALL_CPUS).state == PMI_STATE_RUNNING, false);
	for (int cpu = 0; cpu < 2; cpu++)
		EQUAL(cpu_info(cpu).counters_free, 7);
}

int main(void)
{
	struct pmi_config config = user_cycles(10000000), copy;
	int fd;

	fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	CHECK(fail_nth >= 0);
	config.ring_size = PAGE;

	EACH_FAILURE("open", , open(DEVICE, O_RDWR), , close(result));
	EACH_FAILURE("configure", (fd = open_device(0), copy = config), ioctl(fd, PMI_IOC_CONFIGURE, &copy),
		     EQUAL(module_info().nr_streams, 0), close(fd));

	fd = configured(config);
	EACH_FAILURE("map", , mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, PMI_DATA_OFFSET(1)), ,
		     munmap((void *)result, PAGE));
	EACH_FAILURE("start-cpus", , ioctl(fd, PMI_IOC_START, 0), check_unstarted(fd), stop(fd));
	close(fd);

	fd = configured(of_task(config, getpid()));
	EACH_FAILURE("start-task", , ioctl(fd, PMI_IOC_START, 0), check_unstarted(fd), stop(fd));
	close(fd);
	check_idle(2);
}
