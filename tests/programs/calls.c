// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A call graph with known shares: calls HEAVY LIGHT [NAME]
 *
 *   main -> outer -> heavy                       HEAVY turns
 *                 -> recurse -> recurse -> light  LIGHT turns
 *
 * A turn costs the same in both. NAME becomes the thread's name.
 */
#include <stdlib.h>
#include <sys/prctl.h>

/* Functions that call nothing keep a frame record too, so every caller is on the stack. */
#define FUNCTION __attribute__((noipa, target("no-omit-leaf-frame-pointer")))

static inline __attribute__((always_inline)) void burn(long turns)
{
	asm volatile("1: nop; nop; subs %0, %0, #1; b.gt 1b" : "+r"(turns) : : "cc", "x30");
}

FUNCTION void heavy(long turns)
{
	burn(turns);
}

FUNCTION static void light(long turns)
{
	burn(turns);
}

FUNCTION void recurse(int depth, long turns)
{
	if (depth)
		recurse(depth - 1, turns);
	else
		light(turns);
}

FUNCTION void outer(long first, long second)
{
	heavy(first);
	recurse(1, second);
}

int main(int argc, char **argv)
{
	if (argc > 3)
		prctl(PR_SET_NAME, argv[3]);
	outer(atol(argv[1]), atol(argv[2]));
	return 0;
}
