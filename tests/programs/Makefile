# SPDX-License-Identifier: MIT OR Apache-2.0
#
# The programs that reports are tested on, in each way that a linker can leave one.
# Unlike tests/workloads, they reach the guest only when a test asks: see tests/reports.py.

$(if $(O),,$(error give the output folder as O=; tests/reports.py does))
CROSS := aarch64-linux-gnu-
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -fno-omit-frame-pointer \
	-fno-optimize-sibling-calls -Wl,--build-id
CC := $(CROSS)gcc $(CFLAGS)
CLANG := clang-19 --target=aarch64-linux-gnu -fuse-ld=lld $(CFLAGS)

FLAGS_static := -static
FLAGS_pie := -pie -fPIE
FLAGS_fixed := -no-pie
FLAGS_lld := -fuse-ld=lld -B/usr/lib/llvm-19/bin
FLAGS_packed := -gz=zlib -gdwarf-4
FLAGS_other := -static -Dheavy=other_heavy
FLAGS_no-id := -static -Wl,--build-id=none
FLAGS_linked := -O1
FLAGS_by-id := -Os
FLAGS_first.so := -shared -fPIC
FLAGS_second.so := -shared -fPIC -Dheavy=other_heavy
CALLS := static pie fixed lld packed other no-id first.so second.so

all: $(addprefix $(O)/,$(CALLS:%=calls-%) calls-linked calls-by-id loader mangled-cc mangled-rs \
	skewed linux_vmm linux_vmm.dtb terminal)

$(CALLS:%=$(O)/calls-%): $(O)/calls-%: calls.c
	$(CC) $(FLAGS_$*) -o $@ $<

# Stripped, with the rest in NAME.debug. Only the first says so itself.
$(O)/calls-linked $(O)/calls-by-id: $(O)/calls-%: calls.c
	$(CC) $(FLAGS_$*) -o $@ $<
	$(CROSS)objcopy --only-keep-debug $@ $@.debug
	$(CROSS)objcopy --strip-all $(if $(filter linked,$*),--add-gnu-debuglink=$@.debug) $@

$(O)/loader: loader.c
	$(CC) -o $@ $<

$(O)/mangled-cc: mangled.cc
	$(CC) -fno-exceptions -o $@ $<

$(O)/mangled-rs: mangled.rs
	rustc --target aarch64-unknown-linux-gnu -g -O -C linker=$(CROSS)gcc \
		-C target-feature=+crt-static -o $@ $<

# BOLT wants the relocations kept.
$(O)/skewed: skewed.c
	$(CLANG) -fdebug-info-for-profiling -Wl,--emit-relocs -o $@ $<

$(O)/%: %.c
	$(CC) -static -o $@ $<

$(O)/%.dtb: %.dts
	dtc -o $@ $<

# Debian's static libraries keep the names that its programs lose. $(O)/usr has them unpacked.
applications: $(O)/sqlite3 $(O)/zstd

$(O)/sqlite3 $(O)/zstd: $(O)/%: %.c
	$(CC) -static -idirafter $(O)/usr/include -o $@ $< $(O)/usr/lib/aarch64-linux-gnu/lib$*.a -lm

.DELETE_ON_ERROR:
.PHONY: all applications
