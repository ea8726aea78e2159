/* SPDX-License-Identifier: GPL-2.0 */
/* Has the C compiler write constants into its assembly, where Kbuild picks them up for Rust. */
#ifndef PMI_CONSTANT_H
#define PMI_CONSTANT_H

#include <linux/build_bug.h>
#include <linux/kernel.h>
#include <linux/stddef.h>

#define CONSTANT(name, value) \
	asm volatile("\n.ascii \"pub const " #name ": u32 = %c0;\"" : : "i"((long)(value)))

/* A member's offset and size, as sys/field.rs unpacks them. */
#define FIELD(name, type, member) \
	CONSTANT(name, offsetof(struct type, member) << 8 | sizeof_field(struct type, member))

/* A member that this kernel lacks. */
#define ABSENT(name) CONSTANT(name, 0)

/* How many 64-bit words Rust must allocate for a structure. */
#define WORDS(name, type) do {						\
	BUILD_BUG_ON(__alignof__(struct type) > 8);			\
	CONSTANT(name, DIV_ROUND_UP(sizeof(struct type), 8));		\
} while (0)

#endif /* PMI_CONSTANT_H */
