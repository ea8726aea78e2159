# SPDX-License-Identifier: MIT OR Apache-2.0
"""Debian's own arm64 kernels, made ready for our module just as a board's `make` does it."""

import lzma
import shutil
from pathlib import Path

from . import debian
from .cache import CACHE, CHECKOUT, LabError, cached, locked, output, step
from .kernel import GCC, SERIES, Kernel

#: Name, then the series and Debian's flavour.
FLAVOURS = {
    "debian": (SERIES, "arm64"),
    "debian-7.2": ("7.2", "arm64"),
    "debian-16k": (SERIES, "arm64-16k"),
    "debian-rt": (SERIES, "rt-arm64"),
}
#: What the guest needs to mount its folders, each after those that it depends on.
BOOT_MODULES = ("virtio_mmio", "netfs", "9pnet", "9pnet_virtio", "9p")


def _abi_name(version: str) -> str:
    """What Debian's packages of `version` have in their names, such as 7.3.8+deb13."""
    prefix = "linux-kbuild-"
    names = output("apt-cache", "pkgnames", f"{prefix}{version.split('-')[0]}+").split()
    if not names:
        raise LabError(f"Debian has no kernel {version}; run: scripts/toolchain apt-get update")
    return min(names, key=len).removeprefix(prefix)


def _fetch(version: str, flavour: str, folder: Path) -> None:
    abi = _abi_name(version)
    release = f"{abi}-{flavour}"
    packages = [
        *(f"linux-{part}-{release}:arm64" for part in ("binary-unsigned", "modules", "headers")),
        f"linux-headers-{abi}-common",
        f"linux-kbuild-{abi}",
    ]
    debian.extract([f"{package}={version}" for package in packages], folder)

    installed = folder / "usr/lib/modules" / release
    (installed / "vmlinuz.unsigned").rename(folder / "Image")
    for name in BOOT_MODULES:
        packed = next(installed.rglob(f"{name}.ko.xz"))
        (folder / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
    shutil.rmtree(installed)

    # These two lines are all that ties the headers to /usr/src.
    makefile = folder / f"usr/src/linux-headers-{release}/Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{folder}/usr/src/"))
    (folder / "release").write_text(release)


def unpacked(name: str) -> tuple[Path, str]:
    """The folder with one of FLAVOURS, and its release."""
    series, flavour = FLAVOURS[name]
    version = debian.source_version(series)
    folder = cached(f"stock-{name}", [version], lambda folder: _fetch(version, flavour, folder))
    return folder, (folder / "release").read_text()


def headers(name: str) -> Path:
    """The value of KDIR."""
    folder, release = unpacked(name)
    return folder / f"usr/src/linux-headers-{release}"


def metadata(name: str) -> Path:
    """The Rust metadata that the headers lack."""
    kdir = headers(name)

    def regenerate(folder: Path) -> None:
        source = debian.source(FLAVOURS[name][0])
        settings = dict(flag.split("=") for flag in GCC) | {"KSRC": str(source)}
        command = [CHECKOUT / "scripts/rust-metadata", kdir, folder / "rust"]
        with locked(CACHE / "kernel-build"):
            step(f"preparing the {name} kernel", command, folder / "log", env=settings)

    return cached(f"metadata-{name}", [str(kdir)], regenerate) / "rust"


def build(name: str) -> Kernel:
    """Returns one of FLAVOURS, fetching and preparing it on first use."""
    folder, release = unpacked(name)
    return Kernel(
        name,
        release,
        image=folder / "Image",
        build=headers(name),
        make_flags=(*GCC, f"KRUSTFLAGS=-L{metadata(name)}"),
        patched=False,
        boot_modules=tuple(folder / f"{module}.ko" for module in BOOT_MODULES),
    )
