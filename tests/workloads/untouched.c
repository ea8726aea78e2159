// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Programs that notice if an interrupt changes what it must not.
 *
 *   untouched registers ROUNDS   holds a value in each register, while a timer sends signals
 *   untouched steps ROUNDS       single-steps a child through a loop, and prints the steps
 */
#include "device.h"

#include <sys/ptrace.h>
#include <sys/time.h>

/*
 * Each round spins with x1-x30, the flags, the stack pointer and the thread pointers set, and then
 * checks them all. It returns the rounds that were left.
 */
long hold(long rounds);
#define EACH "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"
asm(".text; .type hold, %function; hold:\n"
    "sub sp, sp, 272\n"
    ".irp n," EACH "; str x\\n, [sp, 8 * \\n]; .endr\n"
    "mov x1, sp; mrs x2, tpidr_el0; stp x1, x2, [sp, 256]\n"
    "1: str x0, [sp]\n"
    "mov x0, 0xa0000000; msr nzcv, x0\n"
    ".irp n," EACH "; movn x\\n, 0x101 * \\n, lsl 32; .endr\n"
    "mov x0, 500\n"
    "2: sub x0, x0, 1; cbnz x0, 2b\n"
    "mrs x0, nzcv; lsr x0, x0, 28; cmp x0, 0xa; b.ne 3f\n"
    ".irp n," EACH "; movn x0, 0x101 * \\n, lsl 32; cmp x0, x\\n; b.ne 3f; .endr\n"
    "ldp x1, x2, [sp, 256]; cmp sp, x1; b.ne 3f\n"
    "mrs x0, tpidr_el0; cmp x0, x2; b.ne 3f\n"
    "mrs x0, tpidrro_el0; cbnz x0, 3f\n"
    "ldr x0, [sp]; subs x0, x0, 1; b.ne 1b\n"
    "str x0, [sp]\n"
    "3: ldr x0, [sp]\n"
    ".irp n," EACH "; ldr x\\n, [sp, 8 * \\n]; .endr\n"
    "add sp, sp, 272; ret\n"
    ".size hold, . - hold");

static volatile long signals;

static void count_signal(int)
{
	signals++;
}

static void registers(long rounds)
{
	struct itimerval each_millisecond = { { 0, 1000 }, { 0, 1000 } };
	struct timespec began, ended;

	signal(SIGALRM, count_signal);
	clock_gettime(CLOCK_MONOTONIC, &began);
	setitimer(ITIMER_REAL, &each_millisecond, NULL);
	EQUAL(hold(rounds), 0);
	clock_gettime(CLOCK_MONOTONIC, &ended);
	printf("%ld %ld\n", signals,
	       (ended.tv_sec - began.tv_sec) * 1000 + (ended.tv_nsec - began.tv_nsec) / 1000000);
}

static void steps(long rounds)
{
	long count = 0;
	int status;
	pid_t child = fork();

	if (!child) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		raise(SIGSTOP);
		_exit(hold(rounds));
	}
	for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); count++)
		CHECK(!ptrace(PTRACE_SINGLESTEP, child, 0, 0));
	EQUAL(status, 0);
	printf("%ld\n", count);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	(strcmp(argv[1], "steps") ? registers : steps)(atol(argv[2]));
}
