// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * waits MS: threads that spin, sleep, and contend for a lock, each for about MS milliseconds.
 * Each prints its id, its name, and by the kernel's own accounts the nanoseconds of its life, on a
 * CPU, and waiting for one.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000L
#define APART __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

struct worker {
	const char *name;
	void (*step)(void);
	pthread_t thread;
	long born, life, ran, waited;
	int tid;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long duration;

static long read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static APART void burn(long rounds)
{
	__asm__ volatile("1: subs %0, %0, #1; b.gt 1b" : "+r"(rounds) : : "cc");
}

static APART void spin(void)
{
	burn(MS / 2);
	STAY();
}

static APART void short_nap(void)
{
	usleep(5000);
	STAY();
}

static APART void long_nap(void)
{
	usleep(15000);
	STAY();
}

static APART void naps(void)
{
	short_nap();
	long_nap();
	STAY();
}

static APART void take_lock(void)
{
	pthread_mutex_lock(&lock);
	STAY();
}

static APART void contend(void)
{
	take_lock();
	burn(2 * MS);
	/* The other thread runs now, and finds the lock taken. */
	sched_yield();
	pthread_mutex_unlock(&lock);
	sched_yield();
}

static long time_waited(int accounts)
{
	char line[80] = "";
	long waited;

	if (pread(accounts, line, sizeof(line) - 1, 0) < 0 || sscanf(line, "%*s %ld", &waited) != 1)
		return -1;
	return waited;
}

static void *work(void *argument)
{
	struct worker *self = argument;
	int accounts = open("/proc/thread-self/schedstat", O_RDONLY);

	prctl(PR_SET_NAME, self->name);
	while (read_clock(CLOCK_MONOTONIC) < self->born + duration)
		self->step();
	self->tid = gettid();
	/* Asking for its CPU time can end a thread's slice. The three must be of one moment. */
	do {
		self->waited = time_waited(accounts);
		self->ran = read_clock(CLOCK_THREAD_CPUTIME_ID);
		self->life = read_clock(CLOCK_MONOTONIC) - self->born;
	} while (self->waited != time_waited(accounts));
	return NULL;
}

int main(int argc, char **argv)
{
	static struct worker workers[] = {
		{ .name = "spinner", .step = spin },
		{ .name = "sleeper", .step = naps },
		{ .name = "left", .step = contend },
		{ .name = "right", .step = contend },
	};
	struct worker *end = workers + sizeof(workers) / sizeof(*workers), *it;

	if (argc != 2)
		errx(2, "usage: waits MS");
	duration = atol(argv[1]) * MS;
	for (it = workers; it < end; it++) {
		it->born = read_clock(CLOCK_MONOTONIC);
		if (pthread_create(&it->thread, NULL, work, it))
			errx(1, "cannot start a thread");
	}
	for (it = workers; it < end; it++)
		pthread_join(it->thread, NULL);
	for (it = workers; it < end; it++)
		printf("%d %s %ld %ld %ld\n", it->tid, it->name, it->life, it->ran, it->waited);
	return 0;
}
