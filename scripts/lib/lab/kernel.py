# SPDX-License-Identifier: MIT OR Apache-2.0
"""The kernels that we configure and build ourselves."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from . import debian
from .cache import CACHE, CHECKOUT, JOBS, LabError, cached, locked, output, step

SERIES = "7.3"
GCC = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-")
CLANG = ("ARCH=arm64", "LLVM=-19")
#: Name, then the compiler and the fragments in qemu/; a later fragment overrides an earlier one.
RECIPES = {
    "virt": (GCC, ["virt", "mitigations"]),
    "debug": (CLANG, ["virt", "debug"]),
}
#: After a recipe's name: the same kernel, with the module built as if the kernel had no Rust.
STAND_IN = "-stand-in"
#: `virt`, booted with KPTI and the BHB mitigation on.
MITIGATED = "virt-mitigated"
NAMES = (*RECIPES, *(name + STAND_IN for name in RECIPES), MITIGATED)


@dataclass(frozen=True)
class Kernel:
    """A bootable kernel, and what a module for it is built against."""

    #: Kernels that differ only in their command lines have one name.
    name: str
    release: str
    image: Path
    #: The value of KDIR.
    build: Path
    make_flags: tuple[str, ...]
    #: Whether it has our patches.
    patched: bool
    #: Modules that the guest loads, in order, to reach its root.
    boot_modules: tuple[Path, ...] = ()
    #: For its command line.
    append: str = ""


def patched_source() -> Path:
    """Debian's source, or the tree in PMI_KERNEL_SOURCE, with qemu/patches applied to a copy."""
    own = os.environ.get("PMI_KERNEL_SOURCE")
    original = Path(own) if own else debian.source(SERIES)
    patches = sorted((CHECKOUT / "qemu/patches").glob("*.patch"))

    def apply(folder: Path) -> None:
        tree = folder / "linux"
        shutil.rmtree(tree, ignore_errors=True)
        # patch replaces the files that it changes, so hard links leave the original alone.
        output("cp", "-a" if own else "-al", original, tree)
        for patch in patches:
            output("patch", "-d", tree, "-p1", "-i", patch)

    return cached("patched", [str(original), original / "Makefile", *patches], apply) / "linux"


def _options(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(CONFIG_\w+)=(.*)$", text, re.MULTILINE))


def _configure(make: list[str | Path], folder: Path, wanted: dict[str, str]) -> None:
    config, log = folder / ".config", folder / "config.log"
    step("configuring the kernel", [*make, "tinyconfig"], log)
    with config.open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in wanted.items())
    step("configuring the kernel", [*make, "olddefconfig"], log)
    got = _options(config.read_text())
    dropped = [name for name, value in wanted.items() if got.get(name, "n") != value]
    if dropped:
        raise LabError(f"Kconfig dropped {', '.join(dropped)}; add what they depend on in qemu/")


def build(name: str) -> Kernel:
    """Returns one of NAMES, building it on first use."""
    if name == MITIGATED:
        return replace(build("virt"), append="kpti=1")
    recipe, runtime = name.removesuffix(STAND_IN), "stand-in" if STAND_IN in name else "native"
    compiler, fragments = RECIPES[recipe]
    wanted = _options("".join((CHECKOUT / f"qemu/{f}.config").read_text() for f in fragments))
    source = patched_source()

    def compile_kernel(folder: Path) -> None:
        make: list[str | Path] = ["make", "-C", source, f"O={folder}", *compiler, JOBS]
        with locked(CACHE / "kernel-build"):
            _configure(make, folder, wanted)
            step(f"building the {recipe} kernel", [*make, "Image", "modules"], folder / "build.log")

    folder = cached(f"kernel-{recipe}", [str(source), repr(wanted), *compiler], compile_kernel)
    release = (folder / "include/config/kernel.release").read_text().strip()
    image = folder / "arch/arm64/boot/Image"
    flags = (*compiler, f"RUNTIME={runtime}")
    return Kernel(
        name, release, image, folder, flags, patched=True, append="kpti=0 mitigations=off"
    )
