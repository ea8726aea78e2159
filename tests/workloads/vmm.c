// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The smallest KVM guest: vmm MODE ADDRESS MILLISECONDS [-name NAME]
 *
 * The guest's code is at ADDRESS, in 64 bytes. Modes:
 *   spin    loops at EL1
 *   user    loops at EL0
 *   exits   leaves to the VMM every 600 instructions
 *   halt    waits for an interrupt that never comes
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define RAM 0x10000
#define PSTATE_EL0 0x3c0
#define PSTATE_EL1 0x3c5

static const struct mode {
	const char *name;
	uint64_t pstate;
	uint32_t code[16];
} modes[] = {
	/* add x0, x0, #1; b .-4 */
	{ "spin", PSTATE_EL1, { 0x91000400, 0x17ffffff } },
	{ "user", PSTATE_EL0, { 0x91000400, 0x17ffffff } },
	/* mov x0, #300; subs x0, x0, #1; b.ne .-4; str x0, [x1]; b .-16 */
	{ "exits", PSTATE_EL1, { 0xd2802580, 0xf1000400, 0x54ffffe1, 0xf9000020, 0x17fffffc } },
	/* wfi; b .-4 */
	{ "halt", PSTATE_EL1, { 0xd503207f, 0x17ffffff } },
};

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void set_register(int vcpu, size_t offset, uint64_t value)
{
	struct kvm_one_reg reg = {
		.id = KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | offset / 4,
		.addr = (uintptr_t)&value,
	};

	must(ioctl(vcpu, KVM_SET_ONE_REG, &reg), "KVM_SET_ONE_REG");
}

static void finish(int signal)
{
	(void)signal;
	_exit(0);
}

int main(int argc, char **argv)
{
	const struct mode *mode = NULL;

	for (size_t i = 0; argc >= 4 && i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			mode = &modes[i];
	if (!mode)
		errx(2, "usage: vmm spin|user|exits|halt ADDRESS MILLISECONDS [-name NAME]");

	uint64_t address = strtoull(argv[2], NULL, 0);
	long ms = atol(argv[3]);
	int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
	char *ram = mmap(NULL, RAM, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = address & -RAM,
		.memory_size = RAM,
		.userspace_addr = (uintptr_t)ram,
	};
	struct kvm_vcpu_init init;

	memcpy(ram + address % RAM, mode->code, sizeof(mode->code));
	must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");

	int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");

	must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init), "KVM_ARM_PREFERRED_TARGET");
	must(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init), "KVM_ARM_VCPU_INIT");
	set_register(vcpu, offsetof(struct kvm_regs, regs.pc), address);
	set_register(vcpu, offsetof(struct kvm_regs, regs.pstate), mode->pstate);
	set_register(vcpu, offsetof(struct kvm_regs, regs.regs[1]), region.guest_phys_addr + RAM);

	signal(SIGALRM, finish);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } }, NULL);
	for (;;)
		if (ioctl(vcpu, KVM_RUN, 0) < 0 && errno != EINTR)
			err(1, "KVM_RUN");
}
