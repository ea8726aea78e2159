/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the programs that test the device directly have in common. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "pmi_samples.h"

#define DEVICE "/dev/pmi_samples"
#define CYCLES 0x11
#define PAGE ((uint32_t)getpagesize())
#define MS 1000000LL
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define CHECK(condition)                                                                   \
	do {                                                                               \
		if (!(condition))                                                          \
			err(1, "%s:%d: %s is false; errno", __FILE__, __LINE__, #condition); \
	} while (0)

#define BETWEEN(value, least, most)                                                            \
	do {                                                                                   \
		long long got = (value), low = (least), high = (most);                         \
		if (got < low || got > high)                                                   \
			errx(1, "%s:%d: %s is %lld, not %lld to %lld", __FILE__, __LINE__, #value, \
			     got, low, high);                                                  \
	} while (0)

#define EQUAL(value, expected)                    \
	do {                                      \
		long long exactly = (expected);   \
		BETWEEN(value, exactly, exactly); \
	} while (0)

#define FAILS(call, error) EQUAL((long)(call) == -1 ? errno : 0, error)

struct scenario {
	const char *name;
	void (*run)(void);
};

#define SCENARIO(function) { #function, function }

static inline int run_scenario(const struct scenario *scenarios, size_t count, char **argv)
{
	for (size_t i = 0; argv[1] && i < count; i++)
		if (!strcmp(argv[1], scenarios[i].name))
			return scenarios[i].run(), 0;
	errx(2, "no such scenario");
}

/* Runs this many instructions. */
static inline void spin(long instructions)
{
	asm volatile("1: subs %0, %0, #2; b.gt 1b" : "+r"(instructions) : : "cc");
}

static inline int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline bool pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return !sched_setaffinity(0, sizeof(set), &set);
}

static inline int open_device(int flags)
{
	int fd = open(DEVICE, O_RDWR | flags);

	CHECK(fd >= 0);
	return fd;
}

/* User cycles on every CPU, unthrottled. */
static inline struct pmi_config user_cycles(uint64_t period)
{
	return (struct pmi_config){
		.size = sizeof(struct pmi_config),
		.nr_events = 1,
		.max_overhead = 100,
		.events = { { CYCLES, PMI_EVENT_EXCLUDE_KERNEL, period } },
	};
}

static inline struct pmi_config of_task(struct pmi_config config, pid_t pid)
{
	config.pids[config.nr_pids++] = pid;
	return config;
}

static inline int configured(struct pmi_config config)
{
	int fd = open_device(0);

	CHECK(!ioctl(fd, PMI_IOC_CONFIGURE, &config));
	return fd;
}

static inline int started(struct pmi_config config)
{
	int fd = configured(config);

	CHECK(!ioctl(fd, PMI_IOC_START, 0));
	return fd;
}

static inline struct pmi_stats stats_of(int fd, uint32_t cpu)
{
	struct pmi_stats stats = { .size = sizeof(stats), .cpu = cpu };

	CHECK(!ioctl(fd, PMI_IOC_STATS, &stats));
	return stats;
}

/* Stops the stream, and checks that its accounts balance. */
static inline struct pmi_stats stop(int fd)
{
	CHECK(!ioctl(fd, PMI_IOC_STOP, 0));

	struct pmi_stats stats = stats_of(fd, PMI_ALL_CPUS);

	EQUAL(stats.overflows, stats.samples + stats.lost + stats.filtered);
	return stats;
}

/* Spins until `cpu` has had `more` overflows, however slow the emulator's timers are. */
static inline void spin_for_overflows(int fd, uint32_t cpu, uint64_t more)
{
	for (more += stats_of(fd, cpu).overflows; stats_of(fd, cpu).overflows < more;)
		spin(200000);
}

/* What some records add up to. */
struct tally {
	uint64_t samples, lost, weight;
	int streams, totals;
	struct pmi_sample first, last;
	/* Called for each sample, if set. */
	void (*visit)(const struct pmi_sample *);
};

static inline void tally_records(struct tally *tally, const char *bytes, size_t length)
{
	for (const char *end = bytes + length; bytes < end;) {
		const struct pmi_header *header = (const void *)bytes;

		BETWEEN(header->size, 8, end - bytes);
		EQUAL(header->size % 8, 0);
		BETWEEN(header->kind, PMI_RECORD_PADDING, PMI_RECORD_TOTALS);
		tally->streams += header->kind == PMI_RECORD_STREAM;
		tally->totals += header->kind == PMI_RECORD_TOTALS;
		if (header->kind == PMI_RECORD_LOST)
			tally->lost += ((const struct pmi_lost *)bytes)->count;
		if (header->kind == PMI_RECORD_SAMPLE) {
			tally->last = *(const struct pmi_sample *)bytes;
			if (!tally->samples++)
				tally->first = tally->last;
			tally->weight += tally->last.period;
			if (tally->visit)
				tally->visit((const void *)bytes);
		}
		bytes += header->size;
	}
}

/* One read. Returns its result. */
static inline ssize_t read_some(int fd, struct tally *tally)
{
	uint64_t buffer[2048];
	ssize_t length = read(fd, buffer, sizeof(buffer));

	if (length > 0)
		tally_records(tally, (char *)buffer, length);
	return length;
}

static inline struct tally read_all(int fd, void (*visit)(const struct pmi_sample *))
{
	struct tally tally = { .visit = visit };

	for (ssize_t length; (length = read_some(fd, &tally));)
		CHECK(length > 0);
	return tally;
}

struct ring {
	struct pmi_control *control;
	char *data;
	size_t size;
};

static inline struct ring map_ring(int fd, int cpu, size_t size)
{
	struct ring ring = {
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PMI_CONTROL_OFFSET(cpu)),
		mmap(NULL, size, PROT_READ, MAP_SHARED, fd, PMI_DATA_OFFSET(cpu)),
		size,
	};

	CHECK(ring.control != MAP_FAILED && ring.data != MAP_FAILED);
	return ring;
}

static inline void drain_ring(struct ring ring, struct tally *tally)
{
	uint64_t head = __atomic_load_n(&ring.control->head, __ATOMIC_ACQUIRE);

	for (uint64_t tail = ring.control->tail, piece; tail != head; tail += piece) {
		piece = ring.size - tail % ring.size;
		if (piece > head - tail)
			piece = head - tail;
		tally_records(tally, ring.data + tail % ring.size, piece);
	}
	__atomic_store_n(&ring.control->tail, head, __ATOMIC_RELEASE);
}

static inline pid_t spawn(void (*child)(void))
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid)
		child(), _exit(0);
	return pid;
}

/* Returns the wait status. */
static inline int reap(pid_t pid)
{
	int status;

	EQUAL(waitpid(pid, &status, 0), pid);
	return status;
}

static inline void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0);
	close(fd);
}

static inline struct pmi_info module_info(void)
{
	struct pmi_info info = { .size = sizeof(info) };
	int fd = open_device(0);

	CHECK(!ioctl(fd, PMI_IOC_INFO, &info));
	close(fd);
	return info;
}

static inline struct pmi_cpu_info cpu_info(uint32_t cpu)
{
	struct pmi_cpu_info info = { .size = sizeof(info), .cpu = cpu };
	int fd = open_device(0);

	CHECK(!ioctl(fd, PMI_IOC_CPU_INFO, &info));
	close(fd);
	return info;
}

/* No stream is left, and it has given back every counter. */
static inline void check_idle(int cpus)
{
	EQUAL(module_info().nr_streams, 0);
	for (int cpu = 0; cpu < cpus; cpu++)
		EQUAL(cpu_info(cpu).counters_free, cpu_info(cpu).counters);
}
