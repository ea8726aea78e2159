/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A KVM guest with one vCPU and one piece of memory. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define PSTATE_EL0 0x3c0
#define PSTATE_EL1 0x3c5
#define CORE(member) \
	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | offsetof(struct kvm_regs, regs.member) / 4)
#define SP_EL1 (CORE(pstate) + 2)

struct vm {
	int vcpu;
	char *ram;
	struct kvm_run *run;
};

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void set_register(int vcpu, uint64_t id, uint64_t value)
{
	struct kvm_one_reg reg = { .id = id, .addr = (uintptr_t)&value };

	must(ioctl(vcpu, KVM_SET_ONE_REG, &reg), "KVM_SET_ONE_REG");
}

static struct vm new_vm(uint64_t base, size_t size)
{
	int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int machine = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
	struct vm vm = {
		.ram = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
	};
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = base,
		.memory_size = size,
		.userspace_addr = (uintptr_t)vm.ram,
	};
	struct kvm_vcpu_init init;

	must(ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
	vm.vcpu = must(ioctl(machine, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
	vm.run = mmap(NULL, sizeof(*vm.run), PROT_READ | PROT_WRITE, MAP_SHARED, vm.vcpu, 0);
	must(ioctl(machine, KVM_ARM_PREFERRED_TARGET, &init), "KVM_ARM_PREFERRED_TARGET");
	must(ioctl(vm.vcpu, KVM_ARM_VCPU_INIT, &init), "KVM_ARM_VCPU_INIT");
	return vm;
}

static void finish(int signal)
{
	(void)signal;
	_exit(0);
}

/* Runs the guest, and then ends the process. */
static _Noreturn void run_for(const struct vm *vm, long ms)
{
	signal(SIGALRM, finish);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } }, NULL);
	for (;;)
		if (ioctl(vm->vcpu, KVM_RUN, 0) < 0 && errno != EINTR)
			err(1, "KVM_RUN");
}
