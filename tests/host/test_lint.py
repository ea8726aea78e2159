# SPDX-License-Identifier: MIT OR Apache-2.0
"""Formatters, linters and the type checker, with warnings denied."""

import subprocess

import pytest
from lab import style, vm
from lab.cache import CHECKOUT, OUT

WORKSPACES = ["tools"]


def passes(*command, cwd=CHECKOUT):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-8000:]


def test_rustfmt():
    passes(*style.rustfmt(), "--check")


@pytest.mark.parametrize("workspace", WORKSPACES)
def test_clippy(workspace):
    command = ["cargo", "clippy", "--release", "--locked", "--all-targets", "--", "-Dwarnings"]
    passes(*command, cwd=CHECKOUT / workspace)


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
    derived = subprocess.check_output([CHECKOUT / "scripts/abi"], text=True)
    assert derived == (CHECKOUT / "src/abi.rs").read_text(), "run make abi"
