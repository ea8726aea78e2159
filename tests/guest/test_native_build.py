# SPDX-License-Identifier: MIT OR Apache-2.0
"""The module, built in an arm64 Debian by that system's own compilers. Each takes minutes.

The compilers run under QEMU's user-mode emulation, which needs Linux 6.7 or later on the host.
"""

import os
import re
import shutil

import pytest
from lab import guest_root, stock, vm
from lab.cache import CHECKOUT, output

pytestmark = pytest.mark.extended

#: A user namespace has binary formats of its own, so the host's stay as they are. A process in a
#: chroot cannot make one; entering its own mount namespace anew takes it out of the toolchain's.
PRIVATELY = (
    *("nsenter", "--mount=/proc/self/ns/mnt"),
    *("unshare", "--user", "--map-root-user", "--mount"),
)
EMULATE = """
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat "$2/format" >/proc/sys/fs/binfmt_misc/register
"""
#: The start of an arm64 program's ELF header, and the bits of it that matter.
FORMAT = r":arm64:M:16:\x02\x00\xb7\x00:\xfe\xff\xff\xff:{qemu}:F"
#: The packages are unpacked and not configured, so the link stands in for their scripts.
ENTER = """
mount --rbind /dev "$1/dev"
mount --rbind /proc "$1/proc"
mount --bind "$2" "$1/tmp"
mkdir "$2/bin"
ln -s /usr/bin/mawk "$2/bin/awk"
exec env -i QEMU_UNAME="$3" PATH=/usr/sbin:/usr/bin:/sbin:/bin:/tmp/bin chroot "$1" sh -ec "$4"
"""
BUILD = """
cd /tmp/usr/src/pmi-*
uname -m; rustc -V
make module
make install-module DESTDIR=/tmp/installed
"""
LOAD = """
insmod /share/pmi_samples.ko
pmi doctor
pmi record -e cycles:u -c 10000 --max-overhead 100 -- loop 4000000
pmi report --json --by symbol >report
"""


def build_natively(root, folder, release):
    """Runs BUILD in `root`, with `folder` as its /tmp, and returns what it printed."""
    output("make", "-C", CHECKOUT, "install-dkms", f"DESTDIR={folder}")
    script = ENTER
    if os.uname().machine != "aarch64":
        qemu = shutil.copy(shutil.which("qemu-aarch64"), folder)
        (folder / "format").write_text(FORMAT.format(qemu=qemu))
        script = EMULATE + ENTER
    return output(*PRIVATELY, "sh", "-ec", script, "sh", root, folder, release, BUILD)


@pytest.mark.parametrize(
    ("system", "kernel"), [("Debian 12", "debian-6.1"), ("Debian 13", "debian-6.12")]
)
def test_a_board_builds_the_module_from_the_packages_in_the_manual(guest, tmp_path, system, kernel):
    release = vm.get_kernel(kernel).release
    manual = (CHECKOUT / "docs/boards.md").read_text()
    listed = re.findall(rf"^\| {system} \|.*`(make .*)`", manual, re.MULTILINE)[0]
    packages = listed.replace("$(uname -r)", release).split()
    root = guest_root.unpack_debian("board", ("?essential", *packages), stock.FLAVOURS[kernel][0])

    log = build_natively(root, tmp_path, release)
    print(log)
    assert log.startswith("aarch64\n") and "building with the stand-in" in log
    share = tmp_path / f"installed/lib/modules/{release}/updates"
    run = guest(LOAD, share, kernel=kernel, exact=True, load=None, timeout=900)
    top = run.json("report")["rows"][0]
    assert (top["symbol"], top["samples"]) == ("spin", pytest.approx(400, rel=0.01))
