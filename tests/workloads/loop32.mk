# SPDX-License-Identifier: MIT OR Apache-2.0
#
# clang builds the 32-bit workload, which saves a second cross compiler.

PROGRAMS += loop32

$(O)/loop32: loop32.s | $(O)
	clang-19 --target=armv7a-linux-gnueabi -fuse-ld=lld-19 -g -nostdlib $(LDFLAGS) -o $@ $<
