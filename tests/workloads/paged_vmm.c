// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A KVM guest with its MMU on: paged_vmm MODE PAGE_BITS ADDRESS_BITS MILLISECONDS
 *
 * It prints the address at which the guest spins, and then its stack, innermost first. Each frame
 * record is put where the guest's own AT instruction says that it lies. Modes:
 *   near      ten frames in one page, at EL0
 *   user      each frame in a page or a block of its own, at EL0
 *   kernel    the same at EL1, in the upper half
 *   cyclic    tables that contain themselves, and a frame that is its own caller
 *   random    random tables and frames, in memory that is taken away again and again
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vmm.h"

#define MB (1ul << 20)
#define RAM_BASE 0x40000000ul
#define RAM_SIZE (16 * MB)
#define TABLES_AT MB
#define FRAMES_AT (12 * MB)
#define JUNK_AT (14 * MB)
#define JUNK_SIZE (2 * MB)
#define DEVICE 0x10000000ul
#define FRAMES 10

#define VALID 1
#define NOT_A_BLOCK 2
#define READ_ONLY_FOR_ALL (3 << 6)
#define ACCESSED (1 << 10)

__attribute__((visibility("hidden"))) extern const char code[], translate[], spin[], touch[], code_end[];
asm("code:\n"
    /* The load brings the page into stage 2. The store hands the answer to the VMM. */
    "translate: ldr x1, [x0]\n at s1e1r, x0\n isb\n mrs x1, par_el1\n str x1, [x2]\n b translate\n"
    "spin: b spin\n b spin\n"
    "touch: ldr x1, [x3, x4]\n add x4, x4, #4096\n and x4, x4, #0x1fffff\n b touch\n"
    "code_end:\n");

static char *ram;
static int page_bits, address_bits, levels;
static uint64_t half, tables_end = TABLES_AT;

static uint64_t draw(void)
{
	return (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
}

static uint64_t mask(int bits)
{
	return (1ul << bits) - 1;
}

static int shift_of(int below)
{
	return page_bits + below * (page_bits - 3);
}

static uint64_t new_table(void)
{
	tables_end += 1 << page_bits;
	return RAM_BASE + tables_end - (1 << page_bits);
}

/* Maps a page, or with @below of 1 a block, unless something is there. */
static bool map(uint64_t address, uint64_t to, int below, uint64_t flags)
{
	uint64_t table = RAM_BASE + TABLES_AT;

	for (int level = levels - 1;; level--) {
		uint64_t index = (address & mask(address_bits)) >> shift_of(level) & mask(page_bits - 3);
		uint64_t *entry = (uint64_t *)(ram + table - RAM_BASE) + index;

		if (*entry && (level == below || !(*entry & NOT_A_BLOCK)))
			return false;
		if (level == below) {
			*entry = (to & ~mask(shift_of(level))) | ACCESSED | flags |
				 (below ? VALID : VALID | NOT_A_BLOCK);
			return true;
		}
		*entry = *entry ?: new_table() | VALID | NOT_A_BLOCK;
		table = *entry & ~mask(page_bits);
	}
}

/* Maps frame @n somewhere in the nth sixteenth of the address space, so that callers lie higher. */
static uint64_t place_frame(int n)
{
	for (;;) {
		int below = n % 3 == 2 && shift_of(1) < address_bits - 5;
		uint64_t to = RAM_BASE + FRAMES_AT + n * 0x20000 + (draw() & 0xfff0);
		uint64_t address = half | (uint64_t)(n + 2) << (address_bits - 4) |
				   (draw() & mask(address_bits - 4));

		address = (address & ~mask(shift_of(below))) | (to & mask(shift_of(below)));
		if (map(address, to, below, 0))
			return address;
	}
}

static void turn_mmu_on(int vcpu)
{
	uint64_t size = 64 - address_bits, cached = 0x500;
	uint64_t lower = size | cached | (page_bits == 12 ? 0 : page_bits == 14 ? 2 : 1) << 14;
	uint64_t upper = size | cached | (page_bits == 12 ? 2 : page_bits == 14 ? 1 : 3) << 14;
	uint64_t lpa2 = address_bits > 48 && page_bits != 16;

	set_register(vcpu, ARM64_SYS_REG(3, 0, 10, 2, 0), 0xff);
	set_register(vcpu, ARM64_SYS_REG(3, 0, 2, 0, 2), lower | upper << 16 | 2ul << 32 | lpa2 << 59);
	set_register(vcpu, ARM64_SYS_REG(3, 0, 2, 0, half ? 1 : 0), RAM_BASE + TABLES_AT);
	set_register(vcpu, ARM64_SYS_REG(3, 0, 1, 0, 0), 0x30d01805);
}

static uint64_t *where_is(const struct vm *vm, uint64_t address)
{
	uint64_t par;

	set_register(vm->vcpu, CORE(regs[0]), address);
	must(ioctl(vm->vcpu, KVM_RUN, 0), "KVM_RUN");
	memcpy(&par, vm->run->mmio.data, sizeof(par));
	if (vm->run->exit_reason != KVM_EXIT_MMIO || par & 1)
		errx(1, "the guest cannot translate %#lx", address);
	return (uint64_t *)(ram + ((par & mask(48) & ~0xffful) | (address & 0xfff)) - RAM_BASE);
}

/* A descriptor or a pointer that leads to more junk, an empty word, or just anything. */
static uint64_t junk(uint64_t window)
{
	uint64_t offset = draw() % JUNK_SIZE & ~7ul;

	switch (draw() % 8) {
	case 0 ... 2:
		return ((RAM_BASE + JUNK_AT + offset) & ~0xffful) | (draw() & 0xffd) | VALID | NOT_A_BLOCK;
	case 3 ... 5:
		return window + offset;
	case 6:
		return 0;
	default:
		return draw();
	}
}

static void fill_with_junk(uint64_t window)
{
	for (int n = 0; n < 512; n++)
		((uint64_t *)(ram + JUNK_AT))[n] = junk(window);
	for (uint64_t at = 4096; at < JUNK_SIZE; at += 4096)
		memcpy(ram + JUNK_AT + at, ram + JUNK_AT, 4096);
}

/* How often the guest has been run. */
static _Atomic long rounds;

/* Every third round, so that even a slow kernel has mapped some of it again. */
static void *take_memory_away(void *window)
{
	for (unsigned int n = 1;; n++) {
		for (long due = rounds + 3; rounds < due;)
			usleep(2000);
		must(madvise(ram + JUNK_AT, JUNK_SIZE, n % 4 ? MADV_DONTNEED : MADV_REMOVE), "madvise");
		if (n % 4 == 0)
			fill_with_junk((uint64_t)window);
	}
	return NULL;
}

static void wake(int signal)
{
	(void)signal;
}

/* Each millisecond, the guest gets another frame pointer. */
static void mislead(const struct vm *vm, uint64_t window, bool is_cyclic, long ms)
{
	uint64_t root = RAM_BASE + TABLES_AT, *own_caller = (uint64_t *)(ram + JUNK_AT);
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	pthread_t thief;
	timer_t timer;

	for (uint64_t *entry = (uint64_t *)(ram + TABLES_AT); (char *)entry < ram + tables_end; entry++)
		*entry = *entry ?: is_cyclic ? root | ACCESSED | VALID | NOT_A_BLOCK : junk(window);
	fill_with_junk(window);
	if (is_cyclic)
		own_caller[0] = own_caller[1] = window;
	else
		pthread_create(&thief, NULL, take_memory_away, (void *)window);

	signal(SIGUSR1, wake);
	event._sigev_un._tid = gettid();
	must(timer_create(CLOCK_MONOTONIC, &event, &timer), "timer_create");
	set_register(vm->vcpu, CORE(regs[3]), window);
	for (; rounds < ms; rounds++) {
		uint64_t near = window + (is_cyclic ? 0 : draw() % JUNK_SIZE);

		set_register(vm->vcpu, CORE(regs[29]), (rounds % 2 ? near : half | draw()) & ~7ul);
		set_register(vm->vcpu, CORE(regs[4]), (near - window) & ~7ul);
		/* It repeats in case it rings too early, but seldom: a debug kernel's signals are slow. */
		timer_settime(timer, 0, &(struct itimerspec){ { 0, 25000000 }, { 0, 1000000 } }, NULL);
		if (ioctl(vm->vcpu, KVM_RUN, 0) == 0 || errno != EINTR)
			errx(1, "the guest left for reason %u", vm->run->exit_reason);
	}
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(2, "usage: paged_vmm near|user|kernel|cyclic|random PAGE_BITS ADDRESS_BITS MILLISECONDS");

	bool is_near = !strcmp(argv[1], "near"), is_user = is_near || !strcmp(argv[1], "user");
	bool is_honest = is_user || !strcmp(argv[1], "kernel");
	struct vm vm = new_vm(RAM_BASE, RAM_SIZE);
	uint64_t frames[FRAMES + 1] = {};

	ram = vm.ram;
	page_bits = atoi(argv[2]);
	address_bits = atoi(argv[3]);
	levels = (address_bits - 4) / (page_bits - 3);
	half = is_user ? 0 : ~mask(address_bits);
	srand48(page_bits * address_bits);

	uint64_t text = half | 0x10000, device = half | 0x20000, window = half | JUNK_SIZE;

	new_table();
	memcpy(ram, code, code_end - code);
	map(text, RAM_BASE, 0, READ_ONLY_FOR_ALL);
	map(device, DEVICE, 0, 0);
	for (int n = 0; is_honest && n < FRAMES; n++)
		frames[n] = is_near && n ? frames[n - 1] + 16 : place_frame(n) & (is_near ? ~0xffful : ~0ul);
	for (uint64_t at = 0; !is_honest && at < JUNK_SIZE; at += 1 << page_bits)
		map(window + at, RAM_BASE + JUNK_AT + at, 0, 0);
	turn_mmu_on(vm.vcpu);
	set_register(vm.vcpu, CORE(pstate), PSTATE_EL1);
	set_register(vm.vcpu, CORE(pc), text + ((is_honest ? translate : touch) - code));
	if (!is_honest) {
		mislead(&vm, window, !strcmp(argv[1], "cyclic"), atol(argv[4]));
		return 0;
	}

	set_register(vm.vcpu, CORE(regs[2]), device);
	printf("%#lx", text + (spin - code));
	for (int n = 0; n < FRAMES; n++) {
		uint64_t *record = where_is(&vm, frames[n]);
		uint64_t caller = half | (draw() & mask(address_bits) & ~3ul);
		uint64_t signature = draw() & ~mask(address_bits) & ~(1ul << 55);

		record[0] = frames[n + 1];
		record[1] = caller ^ signature;
		printf(" %#lx", caller);
	}
	puts("");
	fflush(stdout);
	/* KVM has yet to step over the store, and so runs the second branch first. */
	set_register(vm.vcpu, CORE(pc), text + (spin - code));
	set_register(vm.vcpu, CORE(regs[29]), frames[0]);
	set_register(vm.vcpu, CORE(pstate), is_user ? PSTATE_EL0 : PSTATE_EL1);
	run_for(&vm, atol(argv[4]));
}
