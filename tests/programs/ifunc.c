// SPDX-License-Identifier: MIT OR Apache-2.0
/* Calls an indirect function of its own. The stub for that has a relocation with no symbol. */

static int chosen(int x)
{
	return x + 1;
}

static int (*resolve(void))(int)
{
	return chosen;
}

int indirect(int) __attribute__((ifunc("resolve")));

/* A label without a size, and then code that has unwind tables but no symbol. */
asm(".text\n"
    "label: .cfi_startproc; nop; ret; .cfi_endproc\n"
    ".cfi_startproc; nop; ret; .cfi_endproc\n");

int main(void)
{
	for (int i = 0; i < 2000000; i++)
		indirect(i);
	return 0;
}
