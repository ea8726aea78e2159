# SPDX-License-Identifier: MIT OR Apache-2.0
"""The guest's files.

Ours travel in the initramfs, because a page fault over 9p makes an --exact clock leap. Debian's
/usr, with perf and its libraries, is too large for that and is mounted.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from . import debian, products
from .cache import CHECKOUT, OUT, cached, digest, locked, step
from .kernel import Kernel

PACKAGES = ("busybox-static", "linux-perf", "sqlite3", "zstd")


def unpack_debian(name: str, packages: tuple[str, ...], suite: str = debian.SUITE) -> Path:
    """An arm64 Debian with `packages` and what they depend on, unpacked and not configured."""

    def unpack(folder: Path) -> None:
        root = folder / "root"
        shutil.rmtree(root, ignore_errors=True)
        command: list[str | Path] = [
            *("mmdebstrap", "--mode=chrootless", "--skip=check/chrootless,check/qemu"),
            *("--variant=extract", "--architectures=arm64", *(f"--include={p}" for p in packages)),
            *(suite, root, debian.sources_line(suite)),
        ]
        step(f"fetching the {name}'s programs", command, folder / "log")

    return cached(name, packages, unpack) / "root"


@functools.cache
def debian_root() -> Path:
    """Where the guest's /usr comes from."""
    return unpack_debian("guest", PACKAGES)


def pack(tree: Path, archive: Path) -> None:
    """Makes an initramfs of `tree`."""
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    command = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", f"{archive}.new"]
    subprocess.run(command, input=names, text=True, cwd=tree, check=True)
    os.replace(f"{archive}.new", archive)


def _files(kernel: Kernel) -> dict[str, Path]:
    module = products.module(kernel)
    programs = [*products.guest_tools(), *sorted(products.workloads().iterdir())]
    return {
        "init": CHECKOUT / "qemu/init",
        "bin/suspend": CHECKOUT / "qemu/suspend",
        "bin/busybox": debian_root() / "usr/bin/busybox",
        f"lib/modules/{kernel.release}/{module.name}": module,
        **{f"bin/{program.name}": program for program in programs},
        **{f"boot/{n:02}-{ko.name}": ko for n, ko in enumerate(kernel.boot_modules)},
    }


def _lay_out(tree: Path, files: dict[str, Path], release: str) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    for name in ("dev", "etc", "job", "proc", "root", "share", "sys", "tmp", "usr"):
        (tree / name).mkdir(parents=True)
    for name, source in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tree / name)
    for name in ("aarch64-linux-gnu", "ld-linux-aarch64.so.1"):
        (tree / "lib" / name).symlink_to(f"../usr/lib/{name}")
    (tree / "pmi_samples.ko").symlink_to(f"lib/modules/{release}/pmi_samples.ko")
    (tree / f"lib/modules/{release}/modules.dep").write_text("pmi_samples.ko:\n")
    (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    (tree / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")


@functools.cache
def tree(kernel: Kernel) -> Path:
    """The guest's root as the host sees it, fit for --sysroot. Its archive is beside it."""
    files = _files(kernel)
    folder = OUT / f"root-{kernel.name}"
    key = digest([Path(__file__), str(debian_root()), *files, *files.values()])
    stamp = Path(f"{folder}.key")
    with locked(folder):
        if not stamp.exists() or stamp.read_text() != key:
            stamp.unlink(missing_ok=True)
            _lay_out(folder, files, kernel.release)
            pack(folder, Path(f"{folder}.cpio"))
            (folder / "usr").rmdir()
            (folder / "usr").symlink_to(debian_root() / "usr")
            stamp.write_text(key)
    return folder


def initramfs(kernel: Kernel) -> Path:
    return Path(f"{tree(kernel)}.cpio")
