// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Runs code that is not its own: loader LIBRARY...
 *
 * It reads the clock through the vDSO. Then it loads, runs and unloads each library, so that they
 * all come to lie at one address.
 */
#include <dlfcn.h>
#include <err.h>
#include <time.h>

int main(int argc, char **argv)
{
	struct timespec now;

	for (int i = 0; i < 5000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);

	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*outer)(long, long) = library ? dlsym(library, "outer") : NULL;

		if (!outer)
			errx(1, "%s", dlerror());
		outer(150000, 50000);
		dlclose(library);
	}
	return 0;
}
