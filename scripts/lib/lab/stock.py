# SPDX-License-Identifier: MIT OR Apache-2.0
"""Debian's own arm64 kernels: the unmodified image, and the headers that a board would have."""

import lzma
import re
import shutil
from pathlib import Path

from . import debian
from .cache import LabError, cached
from .kernel import GCC, SERIES, Kernel

#: Name, then the suite, the series and Debian's flavour.
FLAVOURS = {
    "debian": ("trixie-backports", SERIES, "arm64"),
    "debian-16k": ("trixie-backports", SERIES, "arm64-16k"),
    "debian-rt": ("trixie-backports", SERIES, "rt-arm64"),
    "debian-7.2": ("trixie-backports", "7.2", "arm64"),
    "debian-6.12": ("trixie", "6.12", "arm64"),
    "debian-6.1": ("bookworm", "6.1", "arm64"),
    "debian-5.10": ("bullseye", "5.10", "arm64"),
}
#: What the guest needs to mount its folders, each after those that it depends on. A kernel has
#: some of them built in, or has no such part.
BOOT_MODULES = (
    *("virtio", "virtio_ring", "virtio_mmio"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
)


def _newest_release(apt: debian.Apt, series: str, flavour: str) -> str:
    """Such as 6.1.0-37-arm64 or 7.3.8+deb13-arm64."""
    names = apt.names(f"linux-headers-{series}.")
    pattern = rf"linux-headers-([\d.]+(?:-\d+|\+deb[\d+]+)-{flavour})"
    releases = [found[1] for name in names if (found := re.fullmatch(pattern, name))]
    if not releases:
        raise LabError(f"Debian has no kernel {series}; run: scripts/toolchain apt-get update")
    return max(releases, key=lambda release: [int(n) for n in re.findall(r"\d+", release)])


def _fetch(apt: debian.Apt, release: str, folder: Path) -> None:
    headers = f"linux-headers-{release}:arm64"
    # Since Linux 6.13 or so, the image and its modules are two packages.
    is_split = bool(apt.names(f"linux-binary-unsigned-{release}"))
    image = ["binary-unsigned-{}", "modules-{}"] if is_split else ["image-{}-unsigned"]
    # Kbuild's programs must be this machine's, so these names go without an architecture.
    shared = re.findall(r"linux-(?:kbuild-[\w.+-]+|headers-[\w.+-]+-common)", apt.depends(headers))
    apt.extract([headers, *shared, *(f"linux-{p.format(release)}:arm64" for p in image)], folder)

    next(folder.rglob("vmlinuz*")).rename(folder / "Image")
    [installed] = folder.glob(f"**/lib/modules/{release}")
    for name in BOOT_MODULES:
        for module in installed.rglob(f"{name}.ko*"):
            data = module.read_bytes()
            data = lzma.decompress(data) if module.suffix == ".xz" else data
            (folder / f"{name}.ko").write_bytes(data)
    shutil.rmtree(installed)

    # These lines are all that ties the headers to /usr/src.
    makefile = folder / f"usr/src/linux-headers-{release}/Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{folder}/usr/src/"))


def build(name: str) -> Kernel:
    """Returns one of FLAVOURS, fetching it on first use."""
    suite, series, flavour = FLAVOURS[name]
    apt = debian.Apt(suite)
    release = debian.remembered(f"release-{name}", lambda: _newest_release(apt, series, flavour))
    folder = cached(f"stock-{name}", [release], lambda folder: _fetch(apt, release, folder))
    modules = (folder / f"{module}.ko" for module in BOOT_MODULES)
    return Kernel(
        name,
        release,
        image=folder / "Image",
        build=folder / f"usr/src/linux-headers-{release}",
        # The headers ask for their own suite's gcc by its number.
        make_flags=(*GCC, "CC=aarch64-linux-gnu-gcc"),
        patched=False,
        boot_modules=tuple(filter(Path.exists, modules)),
    )
