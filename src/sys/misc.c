// SPDX-License-Identifier: GPL-2.0
/* Fills in the device's structures, whose members move between kernels and with RANDSTRUCT. */

#include "shim.h"

#include <linux/fs.h>
#include <linux/miscdevice.h>

/* It lasts as long as the module, which each open file pins. */
static struct file_operations pmi_file_operations;

/* Only once. @device must be zeroed. */
int pmi_misc_register(struct miscdevice *device, struct module *owner, const char *name,
		      const struct pmi_operations *operations)
{
	pmi_file_operations = (struct file_operations){
		.owner = owner,
		.open = operations->open,
		.release = operations->release,
		.read = operations->read,
		.unlocked_ioctl = operations->ioctl,
		/* The structures have one layout for both, so only the pointer needs widening. */
		.compat_ioctl = compat_ptr_ioctl,
		.mmap = operations->mmap,
		.poll = operations->poll,
	};
	device->minor = MISC_DYNAMIC_MINOR;
	device->name = name;
	device->fops = &pmi_file_operations;
	device->mode = 0600;
	return misc_register(device);
}
