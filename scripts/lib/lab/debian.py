# SPDX-License-Identifier: MIT OR Apache-2.0
"""Fetches Debian's packages and kernel sources without installing them."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .cache import LabError, cached, output, step


def newest(package: str) -> str:
    """The version that apt would install."""
    found = re.search(r"Candidate: (\d\S*)", output("apt-cache", "policy", package))
    if not found:
        raise LabError(f"Debian no longer has {package}; set PMI_KERNEL_SOURCE to a kernel tree")
    return found[1]


def extract(packages: Sequence[str], folder: Path) -> None:
    """Unpacks `packages`, without their dependencies, into `folder`."""
    with tempfile.TemporaryDirectory(dir=folder) as downloads:
        command = ["apt-get", "-o", "APT::Sandbox::User=root", "download", *packages]
        log = folder / "download.log"
        try:
            step(f"fetching {packages[0]}", command, log, Path(downloads))
        except LabError as error:
            hint = "if Debian has replaced it, run: scripts/toolchain apt-get update"
            raise LabError(f"{error}\n{hint}") from None
        for package in Path(downloads).iterdir():
            output("dpkg-deb", "-x", package, folder)


def source_version(series: str) -> str:
    """The newest Debian version of a kernel series. apt is slow, so it is asked once an update."""

    def ask(folder: Path) -> None:
        (folder / "version").write_text(newest(f"linux-source-{series}"))

    updated = str(os.stat("/var/lib/apt/lists").st_mtime_ns)
    return (cached(f"version-{series}", [updated], ask) / "version").read_text()


def source(series: str) -> Path:
    """Debian's kernel source of a series, unpacked. Nothing may write there."""
    name, version = f"linux-source-{series}", source_version(series)

    def unpack(folder: Path) -> None:
        extract([f"{name}={version}"], folder)
        archive = folder / f"usr/src/{name}.tar.xz"
        command: list[str | Path] = ["tar", "-x", "--no-same-owner", "-I", "xz -T0", "-f", archive]
        step(f"unpacking Linux {version}", command, folder / "unpack.log", folder)
        archive.unlink()

    return cached(f"source-{series}", [version], unpack) / name
