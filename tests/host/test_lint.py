# SPDX-License-Identifier: MIT OR Apache-2.0
"""Formatters, linters and the type checker, with warnings denied."""

import pytest
from lab import style, vm
from lab.cache import CHECKOUT, OUT
from support import passes

WORKSPACES = ["tools", "tests/host/module", "tests/host/loom", "tests/fuzz"]


def test_rustfmt():
    passes(*style.rustfmt(), "--check")


@pytest.mark.parametrize("workspace", WORKSPACES)
def test_clippy(workspace):
    flags = ["--release", "--locked", "--all-targets", "--no-default-features"]
    passes("cargo", "clippy", *flags, "--", "-Dwarnings", folder=workspace)


def test_clippy_on_the_module():
    kernel, folder = vm.get_kernel("virt"), OUT / "module-clippy"
    folder.mkdir(exist_ok=True)
    make = ["make", "-C", kernel.build, *kernel.make_flags, f"M={CHECKOUT}", f"MO={folder}"]
    passes(*make, "CLIPPY=1", "KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror", "modules")


def test_shellcheck():
    passes("shellcheck", *style.shell_scripts())


def test_ruff():
    passes(style.ruff(), "check", "--no-cache")
    passes(style.ruff(), "format", "--no-cache", "--check")


def test_mypy():
    passes("mypy", f"--cache-dir={OUT}/mypy")


def test_the_rust_abi_is_what_the_header_says():
    derived = passes("scripts/abi")
    assert derived == (CHECKOUT / "src/abi.rs").read_text(), "run make abi"


@pytest.mark.parametrize(
    ("header", "rust"),
    [
        ("src/sys/shim.h", "src/sys/shim_bindings.rs"),
        ("src/runtime/glue.h", "src/runtime/kernel/glue_bindings.rs"),
    ],
)
def test_the_rust_declarations_are_what_the_header_says(header, rust):
    assert passes("scripts/bindings", header) == (CHECKOUT / rust).read_text(), "run make bindings"


def test_the_header_stands_alone_and_has_no_padding():
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpadded", "-Werror", "-fsyntax-only"]
    passes("gcc", *flags, "-xc", "src/uapi/pmi_samples.h")
