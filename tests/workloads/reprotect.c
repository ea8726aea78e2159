// SPDX-License-Identifier: MIT OR Apache-2.0
/* reprotect N: makes a page writable and then executable, N times, as a JIT does. */
#include "device.h"

int main(int argc, char **argv)
{
	char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(argc > 1);
	for (long n = atol(argv[1]); n > 0; n--) {
		EQUAL(mprotect(page, 4096, PROT_READ | PROT_WRITE), 0);
		page[0] = n;
		EQUAL(mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
	}
	return 0;
}
