# SPDX-License-Identifier: MIT OR Apache-2.0
"""Fetches Debian's packages and kernel sources without installing them."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .cache import LabError, cached, output, step

#: The toolchain's.
SUITE = "trixie"


def sources_line(suite: str) -> str:
    """Names `suite` on the toolchain's own mirror."""
    mirror = re.findall(rf"(\S+) {SUITE} main", Path("/etc/apt/sources.list").read_text())[0]
    return f"deb {mirror} {suite} main"


class Apt:
    """apt for one suite. An older suite than the toolchain's gets package lists of its own."""

    def __init__(self, suite: str = SUITE) -> None:
        self._suite = suite

    def _options(self) -> list[str]:
        if self._suite.startswith(SUITE):
            return ["-oAPT::Sandbox::User=root"]

        def options(folder: Path) -> list[str]:
            return [
                *("-oAPT::Sandbox::User=root", "-oDir::Etc::SourceParts=-"),
                *(f"-oDir::Etc::SourceList={folder}/sources.list", f"-oDir::Cache={folder}"),
                f"-oDir::State::Lists={folder}/lists",
            ]

        def update(folder: Path) -> None:
            (folder / "sources.list").write_text(f"{sources_line(self._suite)}\n")
            (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
            command = ["apt-get", *options(folder), "update", "--error-on=any"]
            step(f"fetching the list of {self._suite}'s packages", command, folder / "log")

        return options(cached(f"apt-{self._suite}", [_last_update()], update))

    def names(self, prefix: str) -> list[str]:
        return output("apt-cache", *self._options(), "pkgnames", prefix).split()

    def depends(self, package: str) -> str:
        return output("apt-cache", *self._options(), "depends", "--important", package)

    def extract(self, packages: Sequence[str], folder: Path) -> None:
        """Unpacks `packages`, without their dependencies, into `folder`."""
        with tempfile.TemporaryDirectory(dir=folder) as downloads:
            command = ["apt-get", *self._options(), "download", *packages]
            try:
                step(f"fetching {packages[0]}", command, folder / "download.log", Path(downloads))
            except LabError as error:
                hint = "if Debian has replaced it, run: scripts/toolchain apt-get update"
                raise LabError(f"{error}\n{hint}") from None
            for package in Path(downloads).iterdir():
                output("dpkg-deb", "-x", package, folder)


def extract(packages: Sequence[str], folder: Path) -> None:
    """Unpacks some of the toolchain's own suite's packages."""
    Apt().extract(packages, folder)


def _last_update() -> str:
    return str(os.stat("/var/lib/apt/lists").st_mtime_ns)


def remembered(name: str, ask: Callable[[], str]) -> str:
    """What `ask` learns from apt. apt is slow, so it is asked once for each update."""

    def note(folder: Path) -> None:
        (folder / "version").write_text(ask())

    return (cached(name, [_last_update()], note) / "version").read_text()


def newest(package: str) -> str:
    """The version that apt would install."""
    found = re.search(r"Candidate: (\d\S*)", output("apt-cache", "policy", package))
    if not found:
        raise LabError(f"Debian no longer has {package}; set PMI_KERNEL_SOURCE to a kernel tree")
    return found[1]


def source(series: str) -> Path:
    """Debian's kernel source of a series, unpacked. Nothing may write there."""
    name = f"linux-source-{series}"
    version = remembered(f"version-{series}", lambda: newest(name))

    def unpack(folder: Path) -> None:
        extract([f"{name}={version}"], folder)
        archive = folder / f"usr/src/{name}.tar.xz"
        command: list[str | Path] = ["tar", "-x", "--no-same-owner", "-I", "xz -T0", "-f", archive]
        step(f"unpacking Linux {version}", command, folder / "unpack.log", folder)
        archive.unlink()

    return cached(f"source-{series}", [version], unpack) / name
