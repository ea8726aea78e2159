// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * crowd N MOST: a server with N idle threads, and a pool that grows up to MOST until the file "go"
 * exists. Then each thread of the pool names itself "late" and runs 2,000,000 instructions. It makes
 * the file "ready" once the N are there, and prints the size of the pool. The thread that grows the
 * pool comes after the N in any listing.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_POOL 1000

static pthread_t pool[MAX_POOL];
static int size, most, idlers;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void *late(void *unused)
{
	long rounds = 1000000;

	pthread_rwlock_rdlock(&gate);
	prctl(PR_SET_NAME, "late");
	__asm__ volatile("1: subs %0, %0, #1; b.gt 1b" : "+r"(rounds) : : "cc");
	return unused;
}

static pthread_t start(void *(*body)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
	pthread_attr_setguardsize(&small, 0);
	if (pthread_create(&thread, &small, body, NULL))
		errx(1, "cannot make a thread");
	return thread;
}

static void *grow(void *unused)
{
	close(creat("ready", 0666));
	while (access("go", F_OK)) {
		if (size < most)
			pool[size++] = start(late);
		/* Some threads start during each pass that a profiler makes over the idle ones. */
		usleep(2000 + 3 * idlers);
	}
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 3 || (most = atoi(argv[2])) > MAX_POOL)
		errx(2, "usage: crowd N MOST");
	idlers = atoi(argv[1]);
	pthread_rwlock_wrlock(&gate);
	for (int i = 0; i < idlers; i++)
		start(idle);
	pthread_join(start(grow), NULL);
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < size; i++)
		pthread_join(pool[i], NULL);
	printf("%d\n", size);
}
