// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * calls N [syscalls]: main > outer > middle > inner > leaf, which runs N instructions, or makes N
 * system calls. Return addresses are signed where the CPU can.
 */
#include "device.h"

#define FRAME static __attribute__((noipa, target("branch-protection=pac-ret")))
/* Keeps a call from becoming a jump. */
#define RETURNS_HERE asm volatile("")

FRAME void nothing(void)
{
}

FRAME void leaf(long count, bool syscalls)
{
	/* A function that calls nothing has no frame record. */
	nothing();
	if (!syscalls)
		spin(count);
	while (syscalls && count--) {
		register long number asm("x8") = SYS_getppid;

		asm volatile("svc #0" : : "r"(number) : "x0", "memory");
	}
}

FRAME void inner(long count, bool syscalls)
{
	leaf(count, syscalls);
	RETURNS_HERE;
}

FRAME void middle(long count, bool syscalls)
{
	inner(count, syscalls);
	RETURNS_HERE;
}

FRAME void outer(long count, bool syscalls)
{
	middle(count, syscalls);
	RETURNS_HERE;
}

int main(int argc, char **argv)
{
	CHECK(argc > 1);
	outer(atol(argv[1]), argc > 2);
	return 0;
}
