# SPDX-License-Identifier: MIT OR Apache-2.0
"""Brings this checkout's module, tools and workloads up to date, once for each process."""

import functools
import subprocess
from collections.abc import Sequence
from pathlib import Path

from proofs import listing, overflow_path

from .cache import CHECKOUT, JOBS, OUT, LabError, locked, step
from .kernel import Kernel

TARGET = "aarch64-unknown-linux-gnu"


def _build(name: str, command: Sequence[str | Path], cwd: Path = CHECKOUT) -> None:
    with locked(OUT / name):
        step(f"building {name}", command, OUT / f"{name}.log", cwd)


def make_module(kernel: Kernel, folder: Path) -> list[str]:
    """The command that a board runs too."""
    return ["make", "module", *kernel.make_flags, JOBS, f"KDIR={kernel.build}", f"BUILD={folder}"]


@functools.cache
def module(kernel: Kernel) -> Path:
    """pmi_samples.ko for `kernel`."""
    folder = OUT / f"module-{kernel.name}"
    _build(folder.name, make_module(kernel, folder))
    built = folder / "pmi_samples.ko"
    # Sanitizers and debug assertions are there to call out and to panic.
    if not kernel.name.startswith("debug"):
        code = listing.read("aarch64-linux-gnu-objdump", built)
        if fault := overflow_path.way_to_unsafe_call(code):
            raise LabError(subprocess.check_output("c++filt", input=fault, text=True))
    return built


@functools.cache
def guest_tools() -> list[Path]:
    """`pmi` and the libraries' examples, for arm64."""
    command = ["cargo", "build", "--release", "--target", TARGET, "--bins", "--examples"]
    _build("guest-tools", command, CHECKOUT / "tools")
    folder = OUT / "cargo" / TARGET / "release"
    examples = sorted(CHECKOUT.glob("tools/*/examples/*.rs"))
    return [folder / "pmi", *(folder / "examples" / source.stem for source in examples)]


@functools.cache
def host_pmi() -> Path:
    """`pmi` for this machine."""
    _build("host-tools", ["cargo", "build", "--release"], CHECKOUT / "tools")
    return OUT / "cargo/release/pmi"


@functools.cache
def workloads() -> Path:
    """The folder of programs built from tests/workloads."""
    folder = OUT / "workloads"
    _build("workloads", ["make", "-C", "tests/workloads", JOBS, f"O={folder}"])
    return folder
