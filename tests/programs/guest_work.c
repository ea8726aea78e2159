// SPDX-License-Identifier: MIT OR Apache-2.0
/* Two callers share a loop as MORE to 1, and a third asks the kernel. It needs signed pointers. */
#include <sys/auxv.h>
#include <sys/utsname.h>

#define FUNCTION __attribute__((noipa))

volatile long sink;

FUNCTION void work(long rounds)
{
	while (rounds--)
		sink = rounds;
}

FUNCTION void HEAVY(long rounds)
{
	work(MORE * rounds);
}

FUNCTION void light(long rounds)
{
	work(rounds);
}

FUNCTION void ask_kernel(long rounds)
{
	struct utsname system;

	while (rounds--)
		uname(&system);
}

int main(void)
{
	for (int n = 0; n < 5; n++) {
		HEAVY(500000);
		light(500000);
		ask_kernel(2000);
	}
	return !(getauxval(AT_HWCAP) & HWCAP_PACA);
}
