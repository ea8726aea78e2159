# SPDX-License-Identifier: MIT OR Apache-2.0
"""The command line of scripts/vm."""

import argparse
import signal
import sys
from pathlib import Path

from . import vm
from .cache import LabError, say
from .machine import MACHINES, Machine, default_smp, timer_hz

#: Our own failures, kept apart from the command's usual statuses as timeout(1) does.
FAILED = 125


def parse() -> tuple[vm.Boot, str]:
    parser = argparse.ArgumentParser(
        prog="scripts/vm",
        description="Builds what is stale, boots QEMU, runs a command as root and powers off.",
        epilog=f"Exits with the command's status, or {FAILED} on a kernel warning or a time-out.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--kernel", type=str.lower, choices=vm.KERNELS, default="virt")
    add("--machine", type=str.lower, choices=MACHINES, default="ppi", help="the kind of board")
    add("--cpu", type=str.lower, default="neoverse-n1", metavar="MODEL", help="a QEMU CPU model")
    add("--smp", type=int, choices=range(1, 17), metavar="N", help="vCPUs: 2, or 1 with --exact")
    add("--exact", action="store_true", help="one instruction is one cycle and one nanosecond")
    add("--timer-hz", type=timer_hz, metavar="N", help="the timer's frequency, such as 19200000")
    add("--append", default="", metavar="ARGS", help="more kernel arguments")
    add("--timeout", type=float, default=300, metavar="SECONDS")
    add("--share", type=Path, metavar="DIR", help="a folder that is writable at /share")
    add("command", nargs="*", help="a shell command; without one, you get a shell")
    given = parser.parse_args()
    if given.share and not given.share.is_dir():
        parser.error(f"--share: {given.share} is not a folder; create it first")
    smp = given.smp or default_smp(given.machine, given.exact)
    machine = Machine(given.machine, given.cpu, smp, given.exact, given.timer_hz)
    share = given.share.resolve() if given.share else None
    boot = vm.Boot(given.kernel, machine, given.append, given.timeout, share)
    return boot, " ".join(given.command)


def echo(stdout: bytes, stderr: bytes) -> None:
    for stream, data in ((sys.stdout.buffer, stdout), (sys.stderr.buffer, stderr)):
        stream.write(data)
        stream.flush()


def main() -> int:
    # Unwind, so that QEMU does not outlive us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    boot, command = parse()
    try:
        return vm.run(boot, command, echo).status if command else vm.shell(boot)
    except LabError as error:
        say(str(error))
        return FAILED
    except (KeyboardInterrupt, BrokenPipeError):
        return FAILED


sys.exit(main())
