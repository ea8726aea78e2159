# SPDX-License-Identifier: MIT OR Apache-2.0
"""`make` against headers that the module cannot be built for. Each is Debian's, with one fault."""

import os
import re
import shutil
import subprocess

import pytest
from lab import debian, stock
from lab.cache import CHECKOUT, output
from lab.kernel import SERIES

FILES = [
    ".config",
    "Module.symvers",
    "include/generated/package.h",
    "include/generated/utsrelease.h",
    "include/generated/uapi/linux/version.h",
]


@pytest.fixture
def kdir(tmp_path):
    folder = tmp_path / "headers"
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(stock.headers("debian") / name, folder / name)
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
    assert not [*build.rglob("*.o"), *build.glob("*.work")]
    return result.stderr


def test_a_kernel_without_rust_gets_the_recipe(kdir):
    edit(kdir / ".config", "^CONFIG_RUST=y", "# CONFIG_RUST is not set")
    said = refusal(kdir)
    assert "was built without CONFIG_RUST" in said
    assert "scripts/config -e RUST" in said and f"cp {kdir}/.config .config" in said


def test_a_kernel_from_another_rustc_names_both(kdir):
    theirs = "rustc 1.88.0 (6b00bc388 2025-06-23)"
    edit(kdir / ".config", "^(CONFIG_RUSTC_VERSION_TEXT)=.*", rf'\1="{theirs}"')
    said = refusal(kdir)
    assert f"kernel: {theirs}\n" in said and f"yours:  {output('rustc', '--version')}" in said
    assert "rustup toolchain install 1.88.0" in said


def test_the_right_rustc_is_found_behind_another(kdir, tmp_path):
    other = tmp_path / "rustc"
    other.write_text("#!/bin/sh\necho 'rustc 1.85.1 (4eb161250 2025-03-15)'\n")
    other.chmod(0o755)
    assert "make RUSTC=/usr/bin/rustc" in refusal(kdir, PATH=f"{tmp_path}:{os.environ['PATH']}")


def test_a_kernel_without_metadata_or_source_is_refused(kdir):
    (kdir / "include/generated/package.h").unlink()
    said = refusal(kdir)
    assert "no Rust metadata (rust/*.rmeta)" in said and "make KSRC=" in said


def test_the_source_of_another_version_is_refused(kdir):
    edit(kdir / FILES[-1], r"SUBLEVEL \d+", "SUBLEVEL 250")
    said = refusal(kdir, f"KSRC={debian.source(SERIES)}")
    assert re.search(rf"is Linux {SERIES}\.\d+, not {SERIES}\.250", said)


def test_metadata_is_not_made_for_a_configuration_that_drifts(kdir):
    with (kdir / ".config").open("a") as config:
        config.write("CONFIG_VENDOR_SCHEDULER=y\n")
    said = refusal(kdir, f"KSRC={debian.source(SERIES)}")
    assert "do not reproduce the kernel's CONFIG_VENDOR_SCHEDULER\n" in said


def test_a_folder_of_other_files_is_not_replaced_by_metadata(kdir):
    assert "holds something other than Rust metadata" in refusal(kdir, f"METADATA={kdir}")
    assert (kdir / ".config").exists()


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        (".config", "^CONFIG_ARM64=y", "CONFIG_X86_64=y", "is not an arm64 kernel"),
        (".config", "^CONFIG_ARM_PMUV3=y", "", "built without CONFIG_ARM_PMUV3"),
        (".config", "^CONFIG_MODULES=y", "", "built without CONFIG_MODULES"),
        (FILES[-1], r"MAJOR \d+", "MAJOR 6", "too old: the module needs 7.2"),
        (FILES[-1], r"PATCHLEVEL \d+", "PATCHLEVEL 1", "too old: the module needs 7.2"),
    ],
)
def test_an_unfit_kernel_is_named(kdir, file, pattern, replacement, cause):
    edit(kdir / file, pattern, replacement)
    assert cause in refusal(kdir)


def test_missing_headers_and_tools_are_named(kdir):
    assert "apt-get install bindgen" in refusal(kdir, "BINDGEN=/absent/bindgen")
    assert "apt-get install rust-src" in refusal(kdir, RUST_LIB_SRC="/absent")
    (kdir / "Module.symvers").unlink()
    assert "has no Module.symvers" in refusal(kdir)
    shutil.rmtree(kdir)
    assert re.search(f"{kdir} has no .*headers", refusal(kdir))


def test_install_does_not_compile(kdir):
    assert "run make first" in refusal(kdir, "install", f"DESTDIR={kdir.parent}/root")


def test_dkms_has_the_tools_version():
    version = re.findall(r'^version = "(.*)"', (CHECKOUT / "tools/Cargo.toml").read_text(), re.M)
    assert f"\nPACKAGE_VERSION={version[0]}\n" in (CHECKOUT / "dkms.conf").read_text()
