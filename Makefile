# SPDX-License-Identifier: MIT OR Apache-2.0

MAKEFLAGS += --no-print-directory
TOOLCHAIN := scripts/toolchain
PYTEST := $(TOOLCHAIN) python3 -m pytest -q

help: ## List the targets
	@sed -En 's/^([a-z-]+):.*## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

test: ## Run the linters and the tests; T=WORD picks tests by name
	@$(PYTEST) $(if $(T),-k '$(T)',-n auto --dist loadfile --durations 10)

test-extended: ## Run the tests that need more kernels or packages; takes T= too
	@$(PYTEST) -m extended $(if $(T),-k '$(T)')

lint: ## Run only the linters
	@$(PYTEST) tests/host/test_lint.py

format: ## Format the Rust and Python sources
	@$(TOOLCHAIN) python3 -m lab.style

abi: ## Derive src/abi.rs from the C header
	$(TOOLCHAIN) scripts/abi >src/abi.rs

.PHONY: help test test-extended lint format abi
