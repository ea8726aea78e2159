// SPDX-License-Identifier: MIT OR Apache-2.0
/* The first process of linux_vmm's guest. It powers off if its children succeed, and else resets. */
#include <sys/reboot.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	static const char *const programs[] = { "/guest-first", "/guest-second" };
	int status, failed = 0;

	for (int n = 0; n < 2; n++)
		if (!fork())
			return execl(programs[n], programs[n], NULL);
	while (wait(&status) > 0)
		failed |= status;
	return reboot(failed ? RB_AUTOBOOT : RB_POWER_OFF);
}
