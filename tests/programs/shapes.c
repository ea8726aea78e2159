// SPDX-License-Identifier: MIT OR Apache-2.0
/* A small call tree with each shape of function that a compiler makes: shapes [ROUNDS] */
#include <alloca.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

volatile long sink;

FUNCTION long leaf(long x)
{
	return sink + x;
}

FUNCTION long leaf_with_stack(long x)
{
	volatile long words[8];

	words[x & 7] = x;
	return words[x & 7];
}

FUNCTION long tail_call(long x)
{
	return leaf(leaf(x) + 1);
}

/* Its quick path needs no frame. */
FUNCTION long shrink_wrapped(long x)
{
	if (__builtin_expect(x == sink, 1))
		return x;
	return leaf(x) * leaf_with_stack(x);
}

FUNCTION long large_frame(long x)
{
	volatile char bytes[5000];

	bytes[x] = 1;
	return leaf(x) + bytes[x];
}

FUNCTION long growing_frame(long x)
{
	char *text = alloca(x + 1);

	memset(text, 'a', x);
	text[x] = 0;
	sink = (long)text;
	return strlen((char *)sink) + 1;
}

FUNCTION long recursive(long depth)
{
	if (!depth)
		return sink;
	sink = recursive(depth - 1);
	return sink ^ depth;
}

int main(int argc, char **argv)
{
	static volatile long one = 1;

	for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--) {
		sink = 0;
		sink = shrink_wrapped(0) + shrink_wrapped(one) + tail_call(one);
		sink = large_frame(one) + growing_frame(40 * one) + recursive(3 * one);
	}
	return 0;
}
