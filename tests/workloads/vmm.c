// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The smallest KVM guest: vmm MODE ADDRESS MILLISECONDS [-name NAME]
 *
 * The guest's code is at ADDRESS, in 64 bytes. Modes:
 *   spin    loops at EL1
 *   user    loops at EL0
 *   exits   leaves to the VMM every 600 instructions
 *   halt    waits for an interrupt that never comes
 *   calls   runs guest_main(), at the address that it has in this program and not at ADDRESS
 */
#include <stdlib.h>
#include <string.h>

#include "vmm.h"

#define RAM 0x10000
#define IN_GUEST static __attribute__((noipa, section("guest_code")))

extern const char __start_guest_code[], __stop_guest_code[];

IN_GUEST long checksum(long length)
{
	long sum = 0;

	while (length--)
		sum = sum * 31 + length;
	return sum;
}

IN_GUEST long serve(void)
{
	return checksum(300000) + 1;
}

IN_GUEST long log_request(void)
{
	return checksum(100000) + 1;
}

IN_GUEST void guest_main(void)
{
	for (;;) {
		serve();
		log_request();
	}
}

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
	{ "calls", PSTATE_EL1, {} },
};

int main(int argc, char **argv)
{
	const struct mode *mode = NULL;

	for (size_t i = 0; argc >= 4 && i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			mode = &modes[i];
	if (!mode)
		errx(2, "usage: vmm spin|user|exits|halt|calls ADDRESS MILLISECONDS [-name NAME]");

	int has_calls = !strcmp(mode->name, "calls");
	uint64_t address = has_calls ? (uint64_t)guest_main : strtoull(argv[2], NULL, 0);
	uint64_t base = (has_calls ? (uint64_t)__start_guest_code : address) & -RAM;
	size_t size = has_calls ? 2 * RAM : RAM;
	struct vm vm = new_vm(base, size);

	if (has_calls)
		memcpy(vm.ram + ((uint64_t)__start_guest_code - base), __start_guest_code,
		       __stop_guest_code - __start_guest_code);
	else
		memcpy(vm.ram + (address - base), mode->code, sizeof(mode->code));
	set_register(vm.vcpu, CORE(pc), address);
	set_register(vm.vcpu, CORE(pstate), mode->pstate);
	set_register(vm.vcpu, CORE(regs[1]), base + size);
	set_register(vm.vcpu, SP_EL1, base + size);
	run_for(&vm, atol(argv[3]));
}
