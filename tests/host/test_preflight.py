# SPDX-License-Identifier: MIT OR Apache-2.0
"""`make` against headers that the module cannot be built for. Each is Debian's, with one fault."""

import os
import re
import shutil
import subprocess

import pytest
from lab import vm
from lab.cache import CHECKOUT

FILES = [
    ".config",
    "Module.symvers",
    "include/generated/utsrelease.h",
    "include/generated/uapi/linux/version.h",
]


@pytest.fixture
def kdir(tmp_path):
    folder = tmp_path / "headers"
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(vm.get_kernel("debian").build / name, folder / name)
    return folder


def edit(file, pattern, replacement):
    text, changes = re.subn(pattern, replacement, file.read_text(), flags=re.MULTILINE)
    assert changes
    file.write_text(text)


def refusal(kdir, *variables, **environment):
    """What `make` says as it stops, before it has compiled anything of ours."""
    build = kdir.parent / "build"
    command = ["make", "-C", CHECKOUT, f"KDIR={kdir}", f"BUILD={build}", *variables]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode != 0
    assert not list(build.rglob("*.o"))
    return result.stderr


def test_an_old_rustc_is_named_with_the_way_to_a_new_one(kdir, tmp_path):
    old = tmp_path / "rustc"
    old.write_text("#!/bin/sh\necho 'rustc 1.63.0'\n")
    old.chmod(0o755)
    said = refusal(kdir, f"RUSTC={old}")
    assert "rustc 1.63.0 is too old" in said and "apt-get install rustc-web" in said


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        (".config", "^CONFIG_ARM64=y", "CONFIG_X86_64=y", "is not an arm64 kernel"),
        (".config", "^CONFIG_HW_PERF_EVENTS=y", "", "built without CONFIG_HW_PERF_EVENTS"),
        (".config", "^CONFIG_MODULES=y", "", "built without CONFIG_MODULES"),
        (".config", r"\Z", "CONFIG_CPU_BIG_ENDIAN=y\n", "is big-endian"),
        (".config", r"\Z", "CONFIG_CFI_CLANG=y\n", "type hashes that rustc cannot make"),
        (FILES[-1], r"CODE \d+", f"CODE {0x050400}", "too old: the module needs 5.10"),
    ],
)
def test_an_unfit_kernel_is_named(kdir, file, pattern, replacement, cause):
    edit(kdir / file, pattern, replacement)
    assert cause in refusal(kdir)


def test_missing_headers_and_tools_are_named(kdir):
    assert "apt-get install rustc" in refusal(kdir, "RUSTC=/absent/rustc")
    assert "apt-get install rust-src" in refusal(kdir, RUST_LIB_SRC="/absent")
    (kdir / "Module.symvers").unlink()
    assert "has no Module.symvers" in refusal(kdir)
    shutil.rmtree(kdir)
    assert re.search(f"{kdir} has no .*headers", refusal(kdir))


def test_a_mistyped_runtime_or_an_unusable_folder_is_named(kdir):
    assert "neither native nor stand-in" in refusal(kdir, "RUNTIME=standin")
    assert "without spaces" in refusal(kdir, f"BUILD={kdir.parent}/my build")


def test_install_does_not_compile(kdir):
    assert "run make first" in refusal(kdir, "install", f"DESTDIR={kdir.parent}/root")


def test_dkms_has_the_tools_version():
    version = re.findall(r'^version = "(.*)"', (CHECKOUT / "tools/Cargo.toml").read_text(), re.M)
    assert f"\nPACKAGE_VERSION={version[0]}\n" in (CHECKOUT / "dkms.conf").read_text()
