# SPDX-License-Identifier: MIT OR Apache-2.0
"""Every way to install pmi, each ending in a recording and a report on Debian's kernel.

The installs run in a new Debian root that has only what the packages and the manual ask for.
"""

import ctypes
import functools
import gzip
import lzma
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from lab import debian, dist, products, vm
from lab.cache import CACHE, CHECKOUT, output

pytestmark = pytest.mark.extended

#: Debian 12 and 13, each with its own kernel and then one that it may also have.
KERNELS = {"bookworm": ("debian-6.1", "debian-5.10"), "trixie": ("debian-6.12", "debian")}
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
APT = "apt-get install -y --no-install-recommends"
SHOW_LOG = "{ cat /var/lib/dkms/pmi/*/build/make.log; exit 1; }"
OURS = r"find /usr /etc/udev -type f | grep -E '/(_|60-)?pmi([-_./]|$)' || true"


@dataclass(frozen=True)
class Root:
    """A Debian root with the headers of some stock kernels."""

    path: Path

    def enter(self):
        os.unshare(os.CLONE_NEWNS)
        mount = ctypes.CDLL(None).mount
        assert mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
        for shared in (Path("/dev"), Path("/proc"), CACHE):
            inside = self.path / shared.relative_to("/")
            inside.mkdir(parents=True, exist_ok=True)
            assert mount(bytes(shared), bytes(inside), None, MS_REC | MS_BIND, None) == 0
        os.chroot(self.path)
        os.chdir("/")

    def run(self, script):
        command = ["env", "DEBIAN_FRONTEND=noninteractive", "HOME=/root", "sh", "-ec", script]
        result = subprocess.run(
            command, preexec_fn=self.enter, capture_output=True, text=True, input=""
        )
        assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
        return result.stdout

    def module(self, release):
        """What modprobe would load."""
        name = self.run(f"modinfo -k {release} -n pmi_samples").strip()
        data = (self.path / name.lstrip("/")).read_bytes()
        return lzma.decompress(data) if name.endswith(".xz") else data


def make_root(folder, suite):
    root = Root(folder / "root")
    output(
        *("mmdebstrap", "--mode=unshare", "--variant=apt", "--format=directory"),
        f"--architectures={output('dpkg', '--print-architecture').strip()},arm64",
        *("--skip=check/qemu", "--dpkgopt=force-unsafe-io", suite, root.path),
        debian.sources_line(suite),
    )
    (root.path / "dist").mkdir()
    root.run(f"apt-get update; {APT} gcc-aarch64-linux-gnu pahole")
    # The headers are the lab's, which come from several suites. Their packages would bring pahole.
    for kernel in map(vm.get_kernel, KERNELS[suite]):
        modules = root.path / "lib/modules" / kernel.release
        modules.mkdir(parents=True)
        (modules / "build").symlink_to(kernel.build)
        # DKMS runs depmod only where a kernel's image has left this file.
        (modules / "modules.dep").touch()
    # An upgraded system would still have the compiler that Debian 11's headers ask for.
    (root.path / "usr/bin/aarch64-linux-gnu-gcc-10").symlink_to("aarch64-linux-gnu-gcc")
    return root


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    return functools.cache(lambda suite: make_root(tmp_path_factory.mktemp(suite), suite))


def records_and_reports(guest, share, tool, module, kernel="debian"):
    shutil.copy(tool, share / "installed-pmi")
    (share / "installed.ko").write_bytes(module)
    script = """
        insmod /share/installed.ko
        cp /share/installed-pmi /bin/pmi
        pmi record -e cycles:u -c 10000 --max-overhead 100 -- loop 4000000
        pmi report --json --by symbol >report
    """
    run = guest(script, share, kernel=kernel, exact=True, load=None, timeout=900)
    top = run.json("report")["rows"][0]
    assert (top["symbol"], top["samples"]) == ("spin", pytest.approx(400, rel=0.01))


@pytest.mark.parametrize("suite", KERNELS)
def test_the_dkms_package_builds_the_module_for_each_kernel(roots, guest, tmp_path, suite):
    root = roots(suite)
    name = dist.package("pmi-dkms", root.path / "dist").name
    root.run(f"{APT} /dist/{name} || {SHOW_LOG}")
    for kernel in KERNELS[suite]:
        release = vm.get_kernel(kernel).release
        # The package builds for the newest kernel. This is what the others' own hooks would run.
        root.run(f"dkms autoinstall -k {release} || {SHOW_LOG}")
        assert re.search(f"{re.escape(release)}.*: installed", root.run("dkms status pmi"))
        log = root.run(f"cat /var/lib/dkms/pmi/*/{release}/*/log/make.log")
        assert "building with the stand-in" in log
        records_and_reports(
            guest, tmp_path, products.guest_tools()[0], root.module(release), kernel
        )

    root.run("dpkg --purge pmi-dkms")
    assert root.run(OURS) == ""


@pytest.mark.parametrize("suite", KERNELS)
def test_the_package_of_the_tool(roots, guest, tmp_path, suite):
    root, kernel = roots(suite), KERNELS[suite][0]
    root.run(f"{APT} /dist/{dist.package('pmi', root.path / 'dist').name}")
    module = products.module(vm.get_kernel(kernel)).read_bytes()
    records_and_reports(guest, tmp_path, root.path / "usr/bin/pmi", module, kernel)

    share = root.path / "usr/share"
    assert b"max\\-overhead" in gzip.decompress((share / "man/man1/pmi-record.1.gz").read_bytes())
    assert (share / "zsh/vendor-completions/_pmi").read_text().startswith("#compdef pmi")
    if suite != "bookworm":  # Its udevadm cannot verify.
        rule = "/usr/lib/udev/rules.d/60-pmi.rules"
        root.run(f"{APT} udev; udevadm verify --resolve-names=early {rule}")

    root.run("dpkg --purge pmi:arm64")
    assert root.run(OURS) == ""


def test_make_install_from_the_source_archive(roots, guest, tmp_path):
    root, release = roots("trixie"), vm.get_kernel("debian").release
    manual = (CHECKOUT / "docs/boards.md").read_text().replace("\\\n", " ")
    needed = re.findall(r"apt-get install (make .*)", manual)[0]
    root.run(f"{APT} kmod {needed}")
    dist.archive(root.path / "dist")
    root.run(f"tar -xf /dist/*.tar.gz -C /root; mv /root/pmi-{dist.VERSION} /root/pmi")
    # Other tests prove that the tool can be built, so take the lab's.
    products.guest_tools()
    reuse = f"HOST_PMI={products.host_pmi()}"
    root.run(f"cd /root/pmi; make module KDIR=/lib/modules/{release}/build {reuse}")

    signing = re.findall(r"^openssl req .*?pmi_samples.ko$", manual, re.MULTILINE | re.DOTALL)[0]
    root.run(f"{APT} openssl; cd /root/pmi; {signing.replace('$(uname -r)', release)}")
    root.run(f"cd /root/pmi; make install {reuse}")
    assert root.run(f"modinfo -k {release} -F signer pmi_samples") == "pmi\n"
    assert set(root.run(OURS).split()) >= {
        f"/usr/lib/modules/{release}/updates/pmi_samples.ko",
        "/etc/udev/rules.d/60-pmi.rules",
        "/usr/local/include/pmi_samples.h",
        "/usr/local/share/pmi/rpi5-pmu.dtso",
        "/usr/local/share/man/man1/pmi-doctor.1",
        "/usr/local/share/bash-completion/completions/pmi",
    }
    records_and_reports(guest, tmp_path, root.path / "usr/local/bin/pmi", root.module(release))

    root.run("cd /root/pmi; make uninstall")
    assert root.run(OURS) == ""
    assert "pmi" not in root.run(f"cat /lib/modules/{release}/modules.dep")


def test_cargo_install_from_a_git_url(guest, tmp_path):
    dist.git("clone", "--bare", "--no-local", CHECKOUT, tmp_path / "pmi.git")
    # cargo install reads no .cargo/config.toml of ours, and this is a cross-build.
    prefix = f"CARGO_TARGET_{products.TARGET.upper().replace('-', '_')}"
    cross = {
        f"{prefix}_LINKER": "aarch64-linux-gnu-gcc",
        f"{prefix}_RUSTFLAGS": "-C target-feature=+crt-static",
    }
    command = ["cargo", "install", "--locked", "--git", (tmp_path / "pmi.git").as_uri(), "pmi"]
    command += ["--target", products.TARGET, "--root", tmp_path]
    subprocess.run(command, cwd=tmp_path, env=os.environ | cross, check=True)
    (tmp_path / "share").mkdir()
    module = products.module(vm.get_kernel("debian")).read_bytes()
    records_and_reports(guest, tmp_path / "share", tmp_path / "bin/pmi", module)
