// SPDX-License-Identifier: MIT OR Apache-2.0
/* Compiled twice, as first.c and second.c: each has its own static function of the same name. */

__attribute__((noipa)) static int helper(int x)
{
	return x + 1;
}

int ENTRY(void)
{
	return helper(1) - 2;
}
