// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * crowd N: a server with N idle threads, whose pool keeps growing until the file "go" exists.
 * Then each thread of the pool names itself "late" and runs 2,000,000 instructions. It makes the
 * file "ready" once the N are there, and prints the size of the pool.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_POOL 200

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

int main(int argc, char **argv)
{
	pthread_t pool[MAX_POOL];
	int size = 0;

	pthread_rwlock_wrlock(&gate);
	for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--)
		start(idle);
	close(creat("ready", 0666));
	while (access("go", F_OK)) {
		if (size < MAX_POOL)
			pool[size++] = start(late);
		usleep(2000);
	}
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < size; i++)
		pthread_join(pool[i], NULL);
	printf("%d\n", size);
}
