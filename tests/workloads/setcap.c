// SPDX-License-Identifier: MIT OR Apache-2.0
/* setcap NAME,...=ep FILE: as much of libcap's setcap as the documented recipe needs. */
#include <err.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/xattr.h>

static int number(const char *name)
{
	if (!strcmp(name, "cap_perfmon"))
		return CAP_PERFMON;
	if (!strcmp(name, "cap_syslog"))
		return CAP_SYSLOG;
	if (!strcmp(name, "cap_sys_ptrace"))
		return CAP_SYS_PTRACE;
	errx(2, "unknown capability %s", name);
}

int main(int argc, char **argv)
{
	struct vfs_cap_data sets = { .magic_etc = VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE };
	char *flags = argc == 3 ? strchr(argv[1], '=') : NULL;

	if (!flags || strcmp(flags, "=ep"))
		errx(2, "usage: setcap NAME,...=ep FILE");
	*flags = 0;
	for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ","))
		sets.data[CAP_TO_INDEX(number(name))].permitted |= CAP_TO_MASK(number(name));
	if (setxattr(argv[2], "security.capability", &sets, sizeof(sets), 0))
		err(1, "%s", argv[2]);
}
