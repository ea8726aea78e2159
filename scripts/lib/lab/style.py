# SPDX-License-Identifier: MIT OR Apache-2.0
"""Finds the sources and their formatters. Run as a program, it formats them."""

import subprocess
from pathlib import Path

from .cache import CHECKOUT, cached, step

RUFF = "ruff==0.12.12"


def ruff() -> Path:
    """Debian 13 has no ruff, so it comes from Python's registry."""

    def install(folder: Path) -> None:
        step("making a Python environment", ["python3", "-m", "venv", folder], folder / "log")
        step("installing ruff", [folder / "bin/pip", "install", RUFF], folder / "log")

    return cached("ruff", [RUFF], install) / "bin/ruff"


def sources() -> list[Path]:
    """Our files, without build products."""
    folders = (".ci", "packaging", "qemu", "scripts", "src", "tests", "tools")
    found = (path for folder in folders for path in (CHECKOUT / folder).rglob("*"))
    return [p for p in found if p.is_file() and "target" not in p.relative_to(CHECKOUT).parts]


def rustfmt() -> list[str | Path]:
    return ["rustfmt", "--edition", "2021", *(path for path in sources() if path.suffix == ".rs")]


def shell_scripts() -> list[Path]:
    def is_shell(path: Path) -> bool:
        with path.open("rb") as file:
            first = file.readline(80).rstrip()
        return path.suffix == ".sh" or (first.startswith(b"#!") and first.endswith(b"sh"))

    return list(filter(is_shell, sources()))


if __name__ == "__main__":
    subprocess.run(rustfmt(), check=True)
    subprocess.run([ruff(), "check", "--no-cache", "--select=I", "--fix", CHECKOUT], check=True)
    subprocess.run([ruff(), "format", "--no-cache", CHECKOUT], check=True)
