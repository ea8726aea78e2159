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
	generated ifunc shapes-gcc shapes-clang shapes-signed skewed linux_vmm linux_vmm.dtb terminal \
	shapes-frameless $(addprefix callers-,c cc rs frameless signed) linux_programs.dtb guest.cpio guest-rebuilt)

$(CALLS:%=$(O)/calls-%): $(O)/calls-%: calls.c
	$(CC) $(FLAGS_$*) -o $@ $<

# Stripped, with the rest in NAME.debug. Only the first says so itself.
$(O)/calls-linked $(O)/calls-by-id: $(O)/calls-%: calls.c
	$(CC) $(FLAGS_$*) -o $@ $<
	$(CROSS)objcopy --only-keep-debug $@ $@.debug
	$(CROSS)objcopy --strip-all $(if $(filter linked,$*),--add-gnu-debuglink=$@.debug) $@

# These have the compilers' own defaults.
$(O)/shapes-gcc: shapes.c
	$(CROSS)gcc -O2 -Wl,-z,now -o $@ $<

$(O)/shapes-signed: shapes.c
	$(CROSS)gcc -O2 -Wl,-z,now -mbranch-protection=standard -o $@ $<

$(O)/shapes-frameless: shapes.c
	$(CROSS)gcc -O2 -Wl,-z,now -fomit-frame-pointer -o $@ $<

$(O)/callers-c: callers.c
	$(CROSS)gcc -O2 -o $@ $<

$(O)/callers-frameless: callers.c
	$(CROSS)gcc -O2 -fomit-frame-pointer -o $@ $<

$(O)/callers-signed: callers.c
	$(CROSS)gcc -O2 -fomit-frame-pointer -mbranch-protection=standard -o $@ $<

$(O)/callers-cc: callers.cc
	$(CROSS)g++ -O2 -o $@ $<

$(O)/callers-rs: callers.rs
	rustc --target aarch64-unknown-linux-gnu -O -C linker=$(CROSS)gcc -o $@ $<

$(O)/shapes-clang: shapes.c
	clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -O2 -Wl,-z,now -o $@ $<

$(O)/loader $(O)/generated $(O)/ifunc: $(O)/%: %.c
	$(CC) -o $@ $<

$(O)/mangled-cc: mangled.cc
	$(CC) -fno-exceptions -o $@ $<

$(O)/mangled-rs: mangled.rs
	rustc --target aarch64-unknown-linux-gnu -g -O -C linker=$(CROSS)gcc \
		-C target-feature=+crt-static -o $@ $<

# BOLT wants the relocations kept.
$(O)/skewed: skewed.c
	$(CLANG) -fdebug-info-for-profiling -Wl,--emit-relocs -o $@ $<

FLAGS_guest-first := -static -DMORE=3 -DHEAVY=first_heavy
FLAGS_guest-second := -static-pie -DMORE=1 -DHEAVY=second_heavy
FLAGS_guest-rebuilt := $(FLAGS_guest-first) -Os

$(addprefix $(O)/guest-,first second rebuilt): $(O)/%: guest_work.c
	$(CC) -mbranch-protection=standard $(FLAGS_$*) -o $@ $<

$(O)/guest.cpio: $(O)/guest_init $(O)/guest-first $(O)/guest-second
	cd $(O) && cp guest_init init && ls init guest-first guest-second | cpio --quiet -o -H newc >$@

$(O)/%: %.c
	$(CC) -static -o $@ $<

$(O)/%.dtb: %.dts
	dtc -o $@ $<

# The ways to keep names and DWARF that tests/host/test_report_symbols.py reads.
FLAGS_zstd := -Wl,--compress-debug-sections=zstd
FLAGS_frameless := -fomit-frame-pointer
FLAGS_split := -gsplit-dwarf
FLAGS_split4 := -gsplit-dwarf -gdwarf-4
KEPT := zstd frameless split split4
FLAGS_dwz := -m dwz.debug -M dwz.debug
FLAGS_sup := -m sup.debug -M sup.debug --dwarf-5

symbols: $(addprefix $(O)/,$(KEPT:%=calls-%) calls-dwp calls-dwz calls-sup calls-mini twins \
	ifunc-static constrained counter counter-stripped)

$(KEPT:%=$(O)/calls-%): $(O)/calls-%: calls.c
	$(CC) $(FLAGS_$*) -c -o $@.o $<
	$(CC) $(FLAGS_$*) -o $@ $@.o

$(O)/calls-dwp: calls.c
	$(CC) $(FLAGS_split4) -c -o $@.o $<
	$(CC) -o $@ $@.o
	llvm-dwp-19 -o $@.dwp $@.dwo
	rm $@.dwo

# dwz moves what two programs share into a third file.
$(O)/calls-dwz $(O)/calls-sup: $(O)/calls-%: calls.c
	$(CC) -o $@ $<
	$(CC) -Wl,--build-id=md5 -o $@.twin $<
	cd $(O) && dwz $(FLAGS_$*) $@ $@.twin

$(O)/calls-mini: calls.c
	$(CC) -o $@.full $<
	$(CROSS)objcopy --only-keep-debug $@.full $@.symbols
	$(CROSS)strip --strip-debug $@.symbols
	xz $@.symbols
	$(CROSS)objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $@.full $@

$(O)/twins: twin.c
	cp $< $(O)/first.c && $(CC) -DENTRY=main -c -o $(O)/first.o $(O)/first.c
	cp $< $(O)/second.c && $(CC) -DENTRY=other -c -o $(O)/second.o $(O)/second.c
	$(CC) -o $@ $(O)/first.o $(O)/second.o

$(O)/ifunc-static: ifunc.c
	$(CC) -static -o $@ $<

$(O)/constrained: constrained.cc
	$(CC) -std=c++20 -fabi-compat-version=0 -fno-exceptions -o $@ $<

$(O)/counter: counter.go
	GOARCH=arm64 GOCACHE=$(PMI_CACHE)/go go build -o $@ $<

$(O)/counter-stripped: $(O)/counter
	$(CROSS)strip -o $@ $<

# Debian's static libraries keep the names that its programs lose. $(O)/usr has them unpacked.
applications: $(O)/sqlite3 $(O)/zstd

$(O)/sqlite3 $(O)/zstd: $(O)/%: %.c
	$(CC) -static -idirafter $(O)/usr/include -o $@ $< $(O)/usr/lib/aarch64-linux-gnu/lib$*.a -lm

.DELETE_ON_ERROR:
.PHONY: all applications symbols
