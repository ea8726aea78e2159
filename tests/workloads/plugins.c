// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * plugins STEP...: loads code as servers and language runtimes do. With -DWORK=NAME this file is
 * instead a library, whose function NAME runs 20,000,000 instructions.
 *
 *   LIBRARY          load, run and unload it
 *   before:LIBRARY   run a copy that is deleted once it is loaded
 *   after:LIBRARY    run a copy that is deleted once it has run
 *   memory:LIBRARY   run a copy that is never on disk
 *   churn:N          make a page executable N times
 *   hurry            take the highest priority
 *   stop, resume     signal our parent
 */
#ifdef WORK

__attribute__((noinline)) static void WORK(long rounds)
{
	__asm__ volatile("1: subs %0, %0, #1; b.gt 1b" : "+r"(rounds) : : "cc");
}

void (*const entry)(long) = WORK;

#else

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void use(const char *path, int delete_first)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(1, "%s", dlerror());
	if (delete_first)
		unlink(path);
	(*(void (**)(long))dlsym(library, "entry"))(10000000);
	dlclose(library);
}

static void use_copy(const char *how, const char *original)
{
	char path[32] = "/tmp/copy-XXXXXX";
	int in_memory = !strcmp(how, "memory");
	int copy = in_memory ? memfd_create("copy", 0) : mkstemp(path);

	if (sendfile(copy, open(original, O_RDONLY), NULL, 1 << 24) <= 0)
		err(1, "copying %s", original);
	if (in_memory)
		snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	else
		close(copy);
	use(path, !strcmp(how, "before"));
	if (!strcmp(how, "after"))
		unlink(path);
}

static void churn(long times)
{
	static char page[1 << 16] __attribute__((aligned(1 << 16)));

	while (times-- > 0) {
		mprotect(page, sizeof(page), PROT_READ | PROT_EXEC);
		mprotect(page, sizeof(page), PROT_READ | PROT_WRITE);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *rest = argv[i], *step = strsep(&rest, ":");

		if (!strcmp(step, "stop"))
			kill(getppid(), SIGSTOP);
		else if (!strcmp(step, "resume"))
			kill(getppid(), SIGCONT);
		else if (!strcmp(step, "hurry"))
			setpriority(PRIO_PROCESS, 0, -20);
		else if (!rest)
			use(step, 0);
		else if (!strcmp(step, "churn"))
			churn(atol(rest));
		else
			use_copy(step, rest);
	}
}

#endif
