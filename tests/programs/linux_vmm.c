// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Boots Linux under KVM until it resets, or with an INITRD until it powers off:
 * linux_vmm IMAGE DTB [INITRD] [-name NAME]
 *
 * The machine is linux_vmm.dts: one CPU, memory, a GICv3 and the timer.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define RAM_BASE 0x40000000
#define RAM_SIZE (64 << 20)
#define INITRD_OFFSET (RAM_SIZE - (8 << 20))
#define DTB_OFFSET (RAM_SIZE - (2 << 20))
#define DISTRIBUTOR 0x8000000
#define REDISTRIBUTOR 0x80a0000

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void load(const char *path, char *to, size_t room)
{
	int file = must(open(path, O_RDONLY), path);

	for (int length; (length = must(read(file, to, room), path)); room -= length)
		to += length;
}

static void set_register(int vcpu, size_t offset, uint64_t value)
{
	struct kvm_one_reg reg = {
		.id = KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | offset / 4,
		.addr = (uintptr_t)&value,
	};

	must(ioctl(vcpu, KVM_SET_ONE_REG, &reg), "KVM_SET_ONE_REG");
}

static void set_gic(int gic, uint32_t group, uint64_t attribute, uint64_t value)
{
	struct kvm_device_attr attr = { .group = group, .attr = attribute, .addr = (uintptr_t)&value };

	must(ioctl(gic, KVM_SET_DEVICE_ATTR, &attr), "KVM_SET_DEVICE_ATTR");
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: linux_vmm IMAGE DTB [INITRD] [-name NAME]");

	int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
	char *ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = RAM_BASE,
		.memory_size = RAM_SIZE,
		.userspace_addr = (uintptr_t)ram,
	};
	struct kvm_create_device gic = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };
	struct kvm_vcpu_init init;
	int has_initrd = argc > 3 && argv[3][0] != '-';

	load(argv[1], ram, DTB_OFFSET);
	if (has_initrd)
		load(argv[3], ram + INITRD_OFFSET, DTB_OFFSET - INITRD_OFFSET);
	load(argv[2], ram + DTB_OFFSET, RAM_SIZE - DTB_OFFSET);
	must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
	must(ioctl(vm, KVM_CREATE_DEVICE, &gic), "KVM_CREATE_DEVICE");

	int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
	struct kvm_run *run = mmap(NULL, sizeof(*run), PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);

	must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init), "KVM_ARM_PREFERRED_TARGET");
	init.features[0] |= 1 << KVM_ARM_VCPU_PSCI_0_2;
	if (ioctl(vm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_PTRAUTH_ADDRESS) > 0)
		init.features[0] |= 1 << KVM_ARM_VCPU_PTRAUTH_ADDRESS | 1 << KVM_ARM_VCPU_PTRAUTH_GENERIC;
	must(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init), "KVM_ARM_VCPU_INIT");
	set_gic(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST, DISTRIBUTOR);
	set_gic(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST, REDISTRIBUTOR);
	set_gic(gic.fd, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0);
	set_register(vcpu, offsetof(struct kvm_regs, regs.pc), RAM_BASE);
	set_register(vcpu, offsetof(struct kvm_regs, regs.regs[0]), RAM_BASE + DTB_OFFSET);

	while (ioctl(vcpu, KVM_RUN, 0) < 0)
		if (errno != EINTR)
			err(1, "KVM_RUN");
	if (run->exit_reason != KVM_EXIT_SYSTEM_EVENT)
		errx(1, "the guest left for reason %u", run->exit_reason);
	if (has_initrd && run->system_event.type != KVM_SYSTEM_EVENT_SHUTDOWN)
		errx(1, "the guest's programs failed");
	return 0;
}
