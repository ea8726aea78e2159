# SPDX-License-Identifier: MIT OR Apache-2.0
"""The module, built on an emulated board by that board's own compilers. Each takes many minutes."""

import re

import pytest
from lab import guest_root, stock, vm
from lab.cache import CHECKOUT, output

pytestmark = pytest.mark.extended

#: The packages are unpacked and not configured, so this does what their scripts would have.
SCRIPT = """
mkdir -p /board /root/pmi
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose board /board
mount --bind /dev /board/dev
mount --bind /proc /board/proc
mount --bind /root /board/tmp
mkdir /root/bin /root/installed
ln -s /usr/bin/mawk /root/bin/awk
cp -r /share/source/. /root/pmi

chroot /board env PATH=/usr/bin:/bin:/tmp/bin \\
    sh -ec 'cd /tmp/pmi; rustc -V; make module; make install-module DESTDIR=/tmp/installed'
insmod /root/installed/lib/modules/$(uname -r)/updates/pmi_samples.ko
pmi doctor
pmi record -e cycles:u -c 1000000 -- loop 200000000
"""


@pytest.mark.parametrize(
    ("system", "kernel"), [("Debian 12", "debian-6.1"), ("Debian 13", "debian-6.12")]
)
def test_a_board_builds_the_module_from_the_packages_in_the_manual(guest, tmp_path, system, kernel):
    manual = (CHECKOUT / "docs/boards.md").read_text()
    listed = re.findall(rf"^\| {system} \|.*`(make .*)`", manual, re.MULTILINE)[0]
    packages = listed.replace("$(uname -r)", vm.get_kernel(kernel).release).split()
    root = guest_root.unpack_debian("board", ("?essential", *packages), stock.FLAVOURS[kernel][0])

    output("make", "-C", CHECKOUT, "install-dkms", f"DESTDIR={tmp_path}")
    next(tmp_path.glob("usr/src/pmi-*")).rename(tmp_path / "source")
    export = vm.exports({"board": root})
    options = {"kernel": kernel, "memory_mib": 3072, "smp": 1, "qemu_arguments": export}
    run = guest(SCRIPT, share=tmp_path, load=None, timeout=3600, **options)
    print(run.stdout)
    assert "building with the stand-in" in run.stdout
    assert len(run.dump().samples) > 20
