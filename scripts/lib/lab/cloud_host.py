# SPDX-License-Identifier: MIT OR Apache-2.0
"""The host of `--machine cloud`: an emulated arm64 machine that runs QEMU under KVM."""

import functools
import shutil
from pathlib import Path

from . import guest_root
from .cache import CHECKOUT, cached

INIT = CHECKOUT / "qemu/host-init"


@functools.cache
def root() -> Path:
    """Where the host's /usr comes from."""
    return guest_root.unpack_debian("cloud-host", ("busybox-static", "qemu-system-arm"))


def initramfs() -> Path:
    def pack(folder: Path) -> None:
        tree = folder / "tree"
        shutil.rmtree(tree, ignore_errors=True)
        for name in ("bin", "dev", "proc", "sys", "usr"):
            (tree / name).mkdir(parents=True)
        (tree / "lib").symlink_to("usr/lib")
        shutil.copy(root() / "usr/bin/busybox", tree / "bin")
        shutil.copy(INIT, tree / "init")
        guest_root.pack(tree, folder / "initramfs")

    return cached("cloud-initramfs", [Path(__file__), INIT, str(root())], pack) / "initramfs"
