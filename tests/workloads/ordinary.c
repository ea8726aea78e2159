// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Everyday kinds of work, each with a known answer: ordinary KIND ROUNDS FIRST SECOND THIRD
 *
 * The last three are the instructions that first(), second() and third() run in each round.
 *
 *   processes  a child runs first and second, and then its parent third
 *   threads    the same with a thread
 *   crowd      the same, with 50 threads alive at once
 *   bursts     sleeps for 20 ms, and then runs all three
 *   metronome  runs all three at the start of each millisecond
 *   tides      runs first; then second in small pieces between long system calls; then third
 *   switches   two processes take turns: one runs first and second, the other third
 *   pool       ROUNDS threads wait, and more start until SIGUSR1; then each runs first
 *   fifo       spins for ever at the highest real-time priority
 */
#include "device.h"

#define TOGETHER 50
#define PIECES 400

static long rounds, lengths[3];
static pthread_attr_t small_stack;
static volatile sig_atomic_t released;
static int gate[2];

#define WORK(name)                                                   \
	static __attribute__((noipa)) void name(long instructions) \
	{                                                            \
		if (instructions)                                    \
			spin(instructions);                          \
	}

WORK(first)
WORK(second)
WORK(third)

static void brief_life(void)
{
	first(lengths[0]);
	second(lengths[1]);
}

static void *brief_thread(void *)
{
	brief_life();
	return NULL;
}

static pthread_t start(void *(*run)(void *))
{
	pthread_t thread;

	EQUAL(pthread_create(&thread, &small_stack, run, NULL), 0);
	return thread;
}

static void processes(void)
{
	for (long round = 0; round < rounds; round++) {
		reap(spawn(brief_life));
		third(lengths[2]);
	}
}

static void in_threads(int together)
{
	pthread_t all[TOGETHER];

	for (long round = 0; round < rounds; round += together) {
		for (int i = 0; i < together; i++)
			all[i] = start(brief_thread);
		for (int i = 0; i < together; i++)
			pthread_join(all[i], NULL);
		third(together * lengths[2]);
	}
}

static void threads(void)
{
	in_threads(1);
}

static void crowd(void)
{
	in_threads(TOGETHER);
}

static void bursts(void)
{
	for (long round = 0; round < rounds; round++) {
		usleep(20000);
		brief_life();
		third(lengths[2]);
	}
}

static void metronome(void)
{
	for (int64_t beat = now() / MS + 1, end = beat + rounds; beat < end; beat++) {
		struct timespec time = { beat / 1000, beat % 1000 * MS };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
		brief_life();
		third(lengths[2]);
	}
}

static void tides(void)
{
	static char buffer[1 << 20];
	int zeroes = open("/dev/zero", O_RDONLY);

	for (long round = 0; round < rounds; round++) {
		first(lengths[0]);
		for (int piece = 0; piece < PIECES; piece++) {
			second(lengths[1] / PIECES);
			for (int64_t end = now() + MS; now() < end;)
				CHECK(read(zeroes, buffer, sizeof(buffer)) > 0);
			/* A task switch in every interval that a sampler could judge by. */
			usleep(1);
		}
		third(lengths[2]);
	}
}

static void switches(void)
{
	int back[2];
	char byte = 0;

	CHECK(!pipe(back));

	pid_t child = fork();

	for (long round = 0; round < rounds; round++) {
		if (child) {
			brief_life();
			CHECK(write(gate[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
		} else {
			CHECK(read(gate[0], &byte, 1) == 1);
			third(lengths[2]);
			CHECK(write(back[1], &byte, 1) == 1);
		}
	}
	if (child)
		reap(child);
}

static void release(int)
{
	released = 1;
}

static void *worker(void *)
{
	char byte;

	while (read(gate[0], &byte, 1))
		;
	first(lengths[0]);
	return NULL;
}

static pthread_t workers[30000];
static size_t started_workers;

/* It is the last in the list of threads, and so the last that a profiler attaches to. */
static void *grow(void *)
{
	close(creat("ready", 0644));
	while (!released && started_workers < COUNT(workers)) {
		workers[started_workers++] = start(worker);
		usleep(lengths[1] / 1000);
	}
	return NULL;
}

/* SECOND is the nanoseconds between new threads. It prints how many there were in all. */
static void pool(void)
{
	signal(SIGUSR1, release);
	while (started_workers < (size_t)rounds)
		workers[started_workers++] = start(worker);
	pthread_join(start(grow), NULL);
	close(gate[1]);
	for (size_t i = 0; i < started_workers; i++)
		pthread_join(workers[i], NULL);
	printf("%zu\n", started_workers);
}

static void fifo(void)
{
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 99 }));
	close(creat("ready", 0644));
	for (;;)
		first(lengths[0]);
}

int main(int argc, char **argv)
{
	static const struct scenario kinds[] = {
		SCENARIO(processes), SCENARIO(threads),	 SCENARIO(crowd), SCENARIO(bursts),
		SCENARIO(tides),     SCENARIO(switches), SCENARIO(pool),  SCENARIO(fifo),
		SCENARIO(metronome),
	};

	if (argc != 6)
		errx(2, "usage: ordinary KIND ROUNDS FIRST SECOND THIRD");
	rounds = atol(argv[2]);
	for (int i = 0; i < 3; i++)
		lengths[i] = atol(argv[3 + i]);
	CHECK(!pipe(gate));
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 128 << 10);
	pthread_attr_setguardsize(&small_stack, 0);
	return run_scenario(kinds, COUNT(kinds), argv);
}
