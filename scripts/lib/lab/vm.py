# SPDX-License-Identifier: MIT OR Apache-2.0
"""Boots a machine, runs one command in it, and judges the kernel's log."""

import functools
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import cloud_host, guest_root, kernel, stock
from .cache import LabError
from .kernel import Kernel
from .machine import Machine, rewire_and_start

KERNELS = (*kernel.NAMES, *stock.FLAVOURS)
TERMINAL = ("-chardev", "stdio,id=tty,signal=off", "-serial", "chardev:tty")
COMPLAINT = re.compile(
    r"WARNING:|BUG:|Oops|Kernel panic|Call trace:|Unable to handle|nobody cared|CFI failure"
    r"|rust_kernel: panicked|detected stall|UBSAN:"
)


class GuestError(LabError):
    """The kernel complained, or the machine did not finish."""


@dataclass(frozen=True)
class Boot:
    """What to boot, and on what."""

    kernel: str = "virt"
    machine: Machine = Machine()
    append: str = ""
    timeout: float = 300
    share: Path | None = None
    qemu_arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: bytes


@functools.cache
def get_kernel(name: str) -> Kernel:
    return stock.build(name) if name in stock.FLAVOURS else kernel.build(name)


def exports(folders: dict[str, Path]) -> list[str]:
    """Offers each folder over 9p, under its tag. Only `job` and `share` can be written."""
    arguments = []
    for tag, folder in folders.items():
        options = f"path={str(folder).replace(',', ',,')},security_model=none,multidevs=remap"
        options += "" if tag in ("job", "share") else ",readonly=on"
        arguments += ["-fsdev", f"local,id={tag},{options}"]
        arguments += ["-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"]
    return arguments


def _linux(image: Path, initramfs: Path, append: str) -> list[str]:
    line = "console=ttyAMA0 loglevel=5 panic=-1 oops=panic"
    # QEMU 11 can leave a CPU in a spinlock's WFE for ever, if a pseudo-NMI came just before it.
    # The timer's event stream, which distributions turn on, ends the wait.
    line += " clocksource.arm_arch_timer.evtstrm=1"
    # The self-tests of its ciphers are half of a Debian kernel's boot.
    line += " cryptomgr.notests"
    # BSD's terminals, which nothing uses, are a quarter of our own kernel's.
    line += " pty.legacy_count=0"
    return ["-kernel", str(image), "-initrd", str(initramfs), "-append", f"{line} {append}"]


def _arguments(boot: Boot, job: Path) -> list[str]:
    booted, machine = get_kernel(boot.kernel), boot.machine
    image, initramfs = booted.image, guest_root.initramfs(booted)
    append = f"{booted.append} {boot.append}"
    if booted.patched and machine.kind == "spi":
        append = f"arm_pmu.share_irq=1 {append}"
    folders = {"usr": guest_root.debian_root() / "usr", "job": job}
    if boot.share:
        folders["share"] = boot.share
    tree = machine.device_tree(job)

    if machine.kind == "cloud":
        # The host mounts each folder under /mnt, and passes it on to its guest.
        shutil.copy(image, job / "Image")
        shutil.copy(initramfs, job / "initramfs")
        guest = [
            *machine.kvm_arguments(),
            *_linux(Path("/mnt/job/Image"), Path("/mnt/job/initramfs"), append),
            *exports({tag: Path("/mnt", tag) for tag in folders}),
            *TERMINAL,
        ]
        (job / "start-guest").write_text(f"exec {shlex.join(guest)}\n")
        host = get_kernel("virt")
        image, initramfs, append = host.image, cloud_host.initramfs(), host.append
        folders["host"] = cloud_host.root() / "usr"

    return [
        *machine.arguments(),
        *_linux(image, initramfs, append),
        *(("-dtb", str(tree)) if tree else ()),
        *exports(folders),
        *boot.qemu_arguments,
    ]


def _start(boot: Boot, arguments: list[str], stdin: int | None) -> subprocess.Popen[bytes]:
    spis = boot.machine.wiring()
    if not spis:
        return subprocess.Popen(arguments, stdin=stdin)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            monitor = ["-S", "-chardev", f"socket,id=qmp,fd={theirs.fileno()}"]
            monitor += ["-qmp", "chardev:qmp"]
            qemu = subprocess.Popen(arguments + monitor, stdin=stdin, pass_fds=[theirs.fileno()])
        try:
            # A QEMU that has exited has said why.
            with suppress(ConnectionError):
                rewire_and_start(ours, spis)
        except BaseException:
            qemu.kill()
            raise
    return qemu


def _wait(qemu: subprocess.Popen[bytes], seconds: float, relay: Callable[[], None]) -> bool:
    """Calls `relay` until QEMU has exited. Returns false if it had to be killed."""
    deadline = time.monotonic() + seconds
    try:
        while qemu.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
            relay()
        return qemu.poll() is not None
    finally:
        qemu.kill()
        qemu.wait()
        relay()


def run(boot: Boot, command: str, echo: Callable[[bytes, bytes], None] | None = None) -> Result:
    """Runs `command` as root. `echo` gets its standard output and error as they arrive."""
    with tempfile.TemporaryDirectory(prefix="pmi-vm-") as name:
        job = Path(name)
        (job / "command").write_text(command, errors="surrogateescape")
        stdout, stderr, console = job / "stdout", job / "stderr", job / "console"
        for file in (stdout, stderr, console):
            file.touch()
        arguments = [*_arguments(boot, job), "-serial", f"file:{console}"]
        qemu = _start(boot, arguments, subprocess.DEVNULL)
        with stdout.open("rb") as out, stderr.open("rb") as err:
            ended = _wait(
                qemu, boot.timeout, lambda: echo(out.read(), err.read()) if echo else None
            )

        log = console.read_text(errors="replace")
        if not ended:
            problem = f"the guest timed out after {boot.timeout:g} s; raise --timeout if it is slow"
        elif COMPLAINT.search(log):
            problem = "the kernel complained"
        elif not (job / "status").exists():
            problem = "the machine stopped before the command ended"
        else:
            status = int((job / "status").read_text())
            return Result(status, stdout.read_bytes(), stderr.read_bytes())
        printed = b"" if echo else stdout.read_bytes()[-2000:] + stderr.read_bytes()[-4000:]
        raise GuestError(f"{printed.decode(errors='replace')}{log[:20000]}\n{problem}")


def shell(boot: Boot) -> int:
    """Gives this terminal a root shell in the guest."""
    with tempfile.TemporaryDirectory(prefix="pmi-vm-") as job:
        return _start(boot, [*_arguments(boot, Path(job)), *TERMINAL], None).wait()
