// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * filters NAME...: loads a BPF program under each name in turn, runs it and unloads it. The one
 * called "resting" is not run: it makes the file "loaded", and stays until we are killed.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH 400

static int load(const char *name)
{
	static struct bpf_insn program[LENGTH];
	union bpf_attr request = {
		.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
		.insn_cnt = LENGTH,
		.insns = (unsigned long)program,
		.license = (unsigned long)"MIT",
	};

	for (int i = 0; i < LENGTH; i++)
		program[i] = (struct bpf_insn){ .code = BPF_ALU64 | (i ? BPF_XOR : BPF_MOV), .imm = i };
	program[LENGTH - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);
	return syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char packet[64] = { 0 };
		union bpf_attr request = { 0 };
		int program = load(argv[i]);

		if (program < 0)
			err(1, "loading %s", argv[i]);
		if (!strcmp(argv[i], "resting")) {
			close(creat("loaded", 0666));
			pause();
		}
		request.test.prog_fd = program;
		request.test.data_in = (unsigned long)packet;
		request.test.data_size_in = sizeof(packet);
		request.test.repeat = 60000;
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)))
			err(1, "running %s", argv[i]);
		close(program);
		/* The kernel frees it a moment later, and then the next can take its place. */
		usleep(100000);
	}
}
