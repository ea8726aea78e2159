/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's basic types. bindgen reads our headers without a kernel, and needs them spelled out. */
#ifndef PMI_TYPES_H
#define PMI_TYPES_H

#ifdef __BINDGEN__
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define u32 uint32_t
#define u64 uint64_t
typedef long ssize_t;
typedef long long loff_t;
typedef unsigned int __poll_t;
typedef enum irqreturn { IRQ_NONE } irqreturn_t;
#else
#include <linux/irqreturn.h>
#include <linux/types.h>
#endif

#endif /* PMI_TYPES_H */
