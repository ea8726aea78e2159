# SPDX-License-Identifier: MIT OR Apache-2.0
#
# The first half builds and installs with this machine's compilers; docs/boards.md explains it.
# The second half runs in scripts/toolchain, and needs nothing installed.

MAKEFLAGS += --no-print-directory

KDIR ?= /lib/modules/$(shell uname -r)/build
BUILD ?= build
PREFIX ?= /usr/local
UDEV_RULES ?= /etc/udev/rules.d
CARGO ?= cargo
CARGO_TARGET_DIR ?= $(BUILD)/cargo

TARGET := aarch64-unknown-linux-gnu
VERSION := $(shell sed -n 's/^PACKAGE_VERSION=//p' dkms.conf)
MODULE := $(BUILD)/pmi_samples.ko
PMI := $(CARGO_TARGET_DIR)/$(TARGET)/release/pmi

# HOST_PMI is a pmi that runs on this machine, to write the manuals. A cross-build has none.
ifeq ($(shell uname -m),aarch64)
HOST_PMI ?= $(PMI)
else
export CROSS_COMPILE ?= aarch64-linux-gnu-
endif
ifneq ($(shell grep -s '^CONFIG_CC_IS_CLANG=y' '$(KDIR)/.config'),)
export LLVM ?= 1
endif

# $(call built,FILE): installing never compiles, so that sudo leaves nothing of root's in $(BUILD).
built = @test -f '$(1)' || { echo "pmi: $(1) is not built; run make first, without sudo" >&2; exit 1; }
MODULE_RELEASE = $(firstword $(shell grep -aso 'vermagic=[^ ]*' '$(MODULE)' | cut -d= -f2))

all: module ## Build the module and pmi, for the running kernel or for KDIR=
	@$(MAKE) tool

module: ## Build only the module
	@+scripts/build-module '$(KDIR)' '$(BUILD)'

tool: ## Build only pmi
	@command -v $(CARGO) >/dev/null || { echo "pmi: the tool needs cargo 1.85 or later" >&2; exit 1; }
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$(CROSS_COMPILE)gcc $(CARGO) build --release --locked \
		--manifest-path tools/Cargo.toml --target $(TARGET) --target-dir '$(CARGO_TARGET_DIR)'

install: install-module install-tool ## Install the module, pmi, the header, the udev rule and the overlay

install-module:
	$(call built,$(MODULE))
	install -Dm644 -t '$(DESTDIR)/lib/modules/$(MODULE_RELEASE)/updates' '$(MODULE)'
	$(if $(DESTDIR),,depmod '$(MODULE_RELEASE)')

install-tool:
	$(call built,$(PMI))
	install -Dm755 -t '$(DESTDIR)$(PREFIX)/bin' '$(PMI)'
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/include' src/uapi/pmi_samples.h
	install -Dm644 -t '$(DESTDIR)$(PREFIX)/share/pmi' boards/rpi5-pmu.dtso
	install -Dm644 -t '$(DESTDIR)$(UDEV_RULES)' packaging/60-pmi.rules
	$(if $(HOST_PMI),umask 022 && '$(HOST_PMI)' manuals '$(DESTDIR)$(PREFIX)/share')
	$(if $(DESTDIR),,groupadd --system --force pmi)

install-dkms: ## Put the module's source where DKMS looks for it
	mkdir -p '$(DESTDIR)/usr/src/pmi-$(VERSION)'
	umask 022 && cp -r --parents -t '$(DESTDIR)/usr/src/pmi-$(VERSION)' \
		dkms.conf Kbuild Makefile src scripts/build-module scripts/preflight scripts/lib/headers.sh \
		scripts/lib/proofs/*.py

uninstall: ## Remove what install put in place, for every kernel
	@set -e; for module in '$(DESTDIR)'/lib/modules/*/updates/pmi_samples.ko; do \
		test -f "$$module" || continue; \
		rm -v "$$module"; \
		$(if $(DESTDIR),,depmod "$$(echo "$$module" | cut -d/ -f4)";) \
	done
	@rm -fv '$(DESTDIR)$(UDEV_RULES)/60-pmi.rules' $(addprefix '$(DESTDIR)$(PREFIX)'/, \
		bin/pmi include/pmi_samples.h share/man/man1/pmi.1 share/man/man1/pmi-*.1 \
		share/bash-completion/completions/pmi share/zsh/site-functions/_pmi \
		share/fish/vendor_completions.d/pmi.fish share/pmi/rpi5-pmu.dtso)

clean: ## Remove what make, make demo and make dist left here
	rm -rf build dist

TOOLCHAIN := scripts/toolchain
PYTEST := $(TOOLCHAIN) python3 -m pytest -q

help: ## List the targets
	@sed -En 's/^([a-z-]+):.*## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

demo: ## Profile a program and two KVM guests on Debian's kernel, in QEMU
	@$(TOOLCHAIN) --demo python3 -m lab.demo

# A linked worktree keeps its repository outside the checkout, where the toolchain would not look.
dist test-extended: export PMI_BIND = $(abspath $(shell git rev-parse --git-common-dir 2>/dev/null))

dist: ## Make the source archive and the Debian packages in dist/
	@$(TOOLCHAIN) python3 -m lab.dist

test: ## Run the linters and the tests; T=WORD picks tests by name
	@$(PYTEST) $(if $(T),-k '$(T)',-n auto --dist loadfile --durations 10)

test-extended: ## Run the tests that need more kernels or packages; takes T= too
	@$(PYTEST) -m extended $(if $(T),-k '$(T)')

stress: ## Exercise the device on the debug kernel; takes SEED=, OPERATIONS= and KERNEL=
	@$(TOOLCHAIN) python3 tests/stress.py $(SEED:%=--seed %) $(OPERATIONS:%=--operations %) \
		$(KERNEL:%=--kernel %)

fuzz: ## Fuzz our parsers, each for SECONDS=60
	@$(TOOLCHAIN) tests/fuzz/run $(SECONDS)

bench: ## Measure a sample's cost in QEMU; T=WORD picks tables; takes KERNEL= too
	@$(TOOLCHAIN) env KERNEL=$(KERNEL) python3 tests/bench/cost_in_qemu.py $(T)

bench-report: ## Time pmi report against perf report
	@$(TOOLCHAIN) env PYTHONPATH=scripts/lib:tests python3 tests/bench/report.py

bench-board: all ## Measure a sample's cost on this arm64 machine, in cycles
	tests/bench/cost_on_board.py '$(KDIR)' '$(BUILD)' '$(PMI)'

lint: ## Run only the linters
	@$(PYTEST) tests/host/test_lint.py

format: ## Format the Rust and Python sources
	@$(TOOLCHAIN) python3 -m lab.style

abi: ## Derive src/abi.rs from the C header
	$(TOOLCHAIN) scripts/abi >src/abi.rs

bindings: ## Derive the Rust declarations of the module's C functions
	$(TOOLCHAIN) scripts/bindings src/sys/shim.h >src/sys/shim_bindings.rs
	$(TOOLCHAIN) scripts/bindings src/runtime/glue.h >src/runtime/kernel/glue_bindings.rs

.PHONY: all module tool install install-module install-tool install-dkms uninstall clean
.PHONY: help demo dist test test-extended stress fuzz bench bench-report bench-board lint format abi bindings
