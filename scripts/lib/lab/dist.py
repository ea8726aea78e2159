# SPDX-License-Identifier: MIT OR Apache-2.0
"""Makes a release: the source archive, and Debian packages of the tool and the module."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from . import products
from .cache import CHECKOUT, LabError, output, say

VERSION: str = tomllib.loads((CHECKOUT / "tools/Cargo.toml").read_text())["workspace"]["package"][
    "version"
]
PACKAGING = CHECKOUT / "packaging"


def git(*arguments: str | Path) -> str:
    # The toolchain's root need not be the checkout's owner.
    return output("git", "-c", "safe.directory=*", "-C", CHECKOUT, *arguments).strip()


def _make(*arguments: str) -> None:
    output("make", "-C", CHECKOUT, *arguments)


def _stage_tool(root: Path) -> None:
    products.guest_tools()
    places = [f"DESTDIR={root}", "PREFIX=/usr", "UDEV_RULES=/usr/lib/udev/rules.d"]
    _make("install-tool", *places, f"HOST_PMI={products.host_pmi()}")
    share = root / "usr/share"
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    for page in list(share.glob("man/man1/*.1")):
        Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    shutil.copytree(CHECKOUT / "docs", share / "doc/pmi/docs")


def _stage_module(root: Path) -> None:
    _make("install-dkms", f"DESTDIR={root}")


#: How each package's files are put in place.
STAGES = {"pmi": _stage_tool, "pmi-dkms": _stage_module}


def _pack(name: str, root: Path, folder: Path) -> Path:
    """Adds the licences and packaging/NAME to the files under `root`, and packs them."""
    documents = root / "usr/share/doc" / name
    shutil.copytree(CHECKOUT / "LICENSES", documents / "LICENSES")
    shutil.copy(PACKAGING / "copyright", documents)
    kibibytes = output("du", "-sk", "--apparent-size", root).split()[0]

    control = root / "DEBIAN"
    shutil.copytree(PACKAGING / name, control)
    for file in control.iterdir():
        file.write_text(file.read_text().replace("@VERSION@", VERSION))
    fields = (control / "control").read_text()
    maintainer = git("log", "-1", "--format=%an <%ae>")
    (control / "control").write_text(
        f"{fields}Version: {VERSION}\nMaintainer: {maintainer}\nInstalled-Size: {kibibytes}\n"
    )

    output("chmod", "-R", "u+w,go=rX", root)
    architecture = re.findall(r"^Architecture: (\w+)", fields, re.MULTILINE)[0]
    packed = folder / f"{name}_{VERSION}_{architecture}.deb"
    output("dpkg-deb", "--root-owner-group", "--build", root, packed)
    return packed


def archive(folder: Path) -> Path:
    """The source of the last commit."""
    path = folder / f"pmi-{VERSION}.tar.gz"
    git("archive", f"--prefix=pmi-{VERSION}/", "-o", path, "HEAD")
    return path


def package(name: str, folder: Path) -> Path:
    """One of STAGES, as a Debian package."""
    with tempfile.TemporaryDirectory() as root:
        STAGES[name](Path(root))
        return _pack(name, Path(root), folder)


def main() -> None:
    if not (CHECKOUT / ".git").exists():
        raise LabError("a release is made from a commit, so it needs a git checkout")
    if git("status", "--porcelain"):
        say("the packages have uncommitted changes that the source archive lacks")
    os.environ.setdefault("SOURCE_DATE_EPOCH", git("log", "-1", "--format=%ct"))
    folder = CHECKOUT / "dist"
    folder.mkdir(exist_ok=True)
    for made in (archive(folder), *(package(name, folder) for name in STAGES)):
        print(made.relative_to(CHECKOUT))


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"lab: {error}")
