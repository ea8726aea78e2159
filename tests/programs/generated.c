// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Runs code that no ordinary mapping of a file explains: generated HOW
 *
 *   map    `first` for 3 parts of the time and `second` for 1, announced in a perf map
 *   late   the same, but the map is written at the end
 *   dump   the same at one address, announced in a jitdump; then `second` moves, and runs 1 more
 *   quiet  the same, unannounced
 *   huge   its own function `moved`, from anonymous memory that it put in that function's place
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PART 10000000
#define PAGE 65536
#define SIZE 12

asm(".text\n.balign 65536\n.type moved, %function\n"
    "moved: subs x0, x0, #1; b.gt moved; ret\n"
    ".size moved, . - moved\n.balign 65536\n");
extern char moved[];

static char *place(char *at, int flags)
{
	char code[SIZE];

	memcpy(code, moved, SIZE);
	at = mmap(at, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
	memcpy(at, code, SIZE);
	if (mprotect(at, PAGE, PROT_READ | PROT_EXEC))
		err(1, "mprotect");
	__builtin___clear_cache(at, at + SIZE);
	return at;
}

static void run(char *code, long parts)
{
	((void (*)(long))code)(parts * PART);
}

static FILE *create(const char *pattern)
{
	char path[64];

	snprintf(path, sizeof(path), pattern, getpid());
	return fopen(path, "w+");
}

static void write_map(char *first, char *second)
{
	FILE *map = create("/tmp/perf-%d.map");

	fprintf(map, "%lx %x first (script.js:1)\r\nno entry\n\n", (long)first, SIZE);
	fprintf(map, "%p %#x second\n", second, SIZE);
	fclose(map);
}

static void write_record(FILE *dump, uint32_t kind, uint64_t *words, size_t size, const char *name)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	size_t tail = name ? strlen(name) + 1 + SIZE : 0;
	uint64_t head[] = { kind | (24 + size + tail) << 32, now.tv_sec * 1000000000 + now.tv_nsec,
			    getpid() | (uint64_t)gettid() << 32 };

	fwrite(head, sizeof(head), 1, dump);
	fwrite(words, size, 1, dump);
	if (name) {
		fwrite(name, strlen(name) + 1, 1, dump);
		fwrite(moved, SIZE, 1, dump);
	}
	fflush(dump);
}

static void run_dumped(char *first, char *second)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 183, 0, getpid() };
	uint64_t old = (uint64_t)first, new = (uint64_t)second;
	FILE *dump = create("jit-%d.dump");

	fwrite(header, sizeof(header), 1, dump);
	/* This mapping is how a profiler learns of the file. */
	mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
	write_record(dump, 0, (uint64_t[]){ old, old, SIZE, 1 }, 32, "first (script.js:1)");
	run(first, 3);
	write_record(dump, 0, (uint64_t[]){ old, old, SIZE, 2 }, 32, "second");
	run(first, 1);
	write_record(dump, 1, (uint64_t[]){ new, old, new, SIZE, 2 }, 40, NULL);
	run(second, 1);
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	char *first = place(NULL, 0), *second = place(NULL, 0);

	if (!strcmp(how, "huge")) {
		run(place(moved, MAP_FIXED), 4);
	} else if (!strcmp(how, "dump")) {
		run_dumped(first, second);
	} else {
		if (!strcmp(how, "map"))
			write_map(first, second);
		run(first, 3);
		run(second, 1);
		if (!strcmp(how, "late")) {
			usleep(1500000);
			write_map(first, second);
		}
	}
	return 0;
}
