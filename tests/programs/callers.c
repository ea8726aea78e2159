// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Two callers share some work as three to one: callers HOW. Between them and the work lies:
 *   libc        nothing, and the work is the C library's
 *   signal      a signal's handler
 *   generated   code that has a frame record, but no unwind table
 *   thread      the same as libc, in a second thread
 *   buffer      a buffer of 40 KiB that is never touched
 *   mixed       a function that has data in x29, and then one with alloca
 *   kernel      nothing, and the work is the kernel's
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define FUNCTION __attribute__((noipa))
/* Keeps a call from becoming a jump. */
#define RETURNS_HERE asm volatile("")

static void (*between)(void), (*generated)(void (*)(void));
void *volatile sink;

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

FUNCTION void work(void)
{
	static char words[400][16];

	for (int round = 0; round < 50; round++) {
		for (int n = 0; n < 400; n++)
			snprintf(words[n], sizeof(*words), "%x", n * 2654435761u);
		qsort(words, 400, sizeof(*words), compare);
	}
}

FUNCTION void in_kernel(void)
{
	struct utsname system;

	for (int n = 0; n < 40000; n++)
		uname(&system);
}

FUNCTION void handler(int signal)
{
	(void)signal;
	work();
	RETURNS_HERE;
}

FUNCTION void by_signal(void)
{
	raise(SIGUSR1);
	RETURNS_HERE;
}

FUNCTION void by_generated(void)
{
	generated(work);
	RETURNS_HERE;
}

FUNCTION void with_buffer(void)
{
	char buffer[40 << 10];

	sink = buffer;
	work();
	sink = NULL;
}

FUNCTION void with_alloca(long size)
{
	sink = alloca(size);
	work();
	sink = NULL;
}

void with_data_in_x29(void);
asm(".globl with_data_in_x29\n .type with_data_in_x29, %function\n"
    "with_data_in_x29: .cfi_startproc\n"
    "stp x29, x30, [sp, #-16]!\n .cfi_def_cfa_offset 16\n .cfi_offset 29, -16\n .cfi_offset 30, -8\n"
    "mov x29, #8\n mov x0, #100\n bl with_alloca\n"
    "ldp x29, x30, [sp], #16\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"
    "ret\n .cfi_endproc\n .size with_data_in_x29, . - with_data_in_x29\n");

FUNCTION void three(void)
{
	for (int n = 0; n < 3; n++)
		between();
	RETURNS_HERE;
}

FUNCTION void one(void)
{
	between();
	RETURNS_HERE;
}

FUNCTION void *both(void *unused)
{
	three();
	one();
	return unused;
}

int main(int argc, char **argv)
{
	/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
	static const unsigned int stub[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *how = argc > 1 ? argv[1] : "libc";
	pthread_t thread;

	generated = memcpy(page, stub, sizeof(stub));
	__builtin___clear_cache(page, page + sizeof(stub));
	signal(SIGUSR1, handler);
	between = !strcmp(how, "signal")    ? by_signal :
		  !strcmp(how, "generated") ? by_generated :
		  !strcmp(how, "buffer")    ? with_buffer :
		  !strcmp(how, "mixed")     ? with_data_in_x29 :
		  !strcmp(how, "kernel")    ? in_kernel : work;
	if (strcmp(how, "thread"))
		return both(NULL) != NULL;
	return pthread_create(&thread, NULL, both, NULL) || pthread_join(thread, NULL);
}
