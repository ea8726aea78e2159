// SPDX-License-Identifier: MIT OR Apache-2.0
/* Takes one side of a branch far more often, which only a profile can tell a compiler. */

volatile unsigned long sink;
volatile int mask = 1023;

static inline __attribute__((always_inline)) void common(unsigned long x)
{
	sink = x * x;
	sink = sink + x;
}

__attribute__((noinline)) static void rare(unsigned long x)
{
	sink = x / 7;
}

__attribute__((noinline)) static void decide(long turns)
{
	for (long i = 0; i < turns; i++) {
		if (i & mask)
			common(i);
		else
			rare(i);
	}
}

int main(int argc, char **argv)
{
	(void)argv;
	decide(argc * 300000L);
	return 0;
}
