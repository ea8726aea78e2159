# SPDX-License-Identifier: MIT OR Apache-2.0
"""What tests share: a checked run in the guest, and readers for what it left behind."""

import functools
import json
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from lab import guest_root, products, vm
from lab.cache import CHECKOUT
from lab.machine import Machine, default_smp

#: The machine on which each delivery can load.
DELIVERIES = {"shared": "spi", "chained": "ppi", "perf": "ppi", "entry": "ppi"}
PSEUDO_NMI = "irqchip.gicv3_pseudo_nmi=1"
#: A core with pointer authentication and 64-bit event counters.
RECENT_CPU = "max,pauth-impdef=on,sve=off,sme=off"

#: Shell that keeps the rest of a script on the last vCPU. Under --exact each vCPU counts the
#: instructions of all.
ONE_CPU = "taskset -p -c $(($(nproc) - 1)) $(sh -c 'echo $PPID') >/dev/null"

#: Shell that fails if the debug kernel has leaked. An object must be five seconds old, and
#: unchanged in two scans.
KMEMLEAK = """
mount -t debugfs none /sys/kernel/debug 2>/dev/null || true
sleep 6
echo scan >/sys/kernel/debug/kmemleak
echo scan >/sys/kernel/debug/kmemleak
cat /sys/kernel/debug/kmemleak >leaks
[ ! -s leaks ] || { head -n 60 leaks >&2; exit 1; }
"""

SCRIPT = """
# attempt NAME COMMAND...: keeps the output and status of a command that may fail.
attempt() {{
    name=$1; shift
    if "$@" >"/tmp/$name.out" 2>"/tmp/$name.err"; then echo 0; else echo $?; fi >"/tmp/$name.status"
}}
rm pmi_samples.ko
(
set -e
{load}
{script}
)
status=$?
find /tmp -maxdepth 1 -type f -exec cp {{}} /share/ +
[ $status = 0 ] || exit $status
[ -d /sys/module/pmi_samples ] || exit 0
rmmod pmi_samples || exit
[ -z "$(ls /sys/bus/event_source/devices | grep armv)" ] || perf_works
"""


@dataclass(frozen=True)
class Attempt:
    status: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Dump:
    """A recording, as `pmi dump --json` prints it."""

    records: list

    @property
    def summary(self):
        return self.records[-1]

    @property
    def samples(self):
        return [record for record in self.records if record["type"] == "sample"]

    def family_of(self, name):
        """The pids of the processes called `name`, and of their children."""
        pids = {r["pid"] for r in self.records if r["type"] == "comm" and r["name"] == name}
        forks = (r for r in self.records if r["type"] == "fork")
        return pids | {r["pid"] for r in forks if r["parent_pid"] in pids}


@dataclass(frozen=True)
class Run:
    """A finished guest. `run / NAME` is a file that it left in /tmp or /share."""

    stdout: str
    stderr: str
    share: Path
    #: The guest's files, for --sysroot and for binutils.
    root: Path

    def __truediv__(self, name):
        return self.share / name

    def text(self, name):
        return (self / name).read_text(errors="replace")

    def json(self, name):
        return json.loads(self.text(name))

    def perf_count(self, name):
        """The one event in a file from `perf stat -x,`, added up over the PMUs that counted it."""
        counts = (line.split(",")[0] for line in self.text(name).splitlines())
        return sum(int(count) for count in counts if count.isdigit())

    def attempt(self, name):
        status, stdout, stderr = (self.text(f"{name}.{part}") for part in ("status", "out", "err"))
        return Attempt(int(status), stdout, stderr)

    def dump(self, name="pmi.data"):
        return dump(self / name)


def run_guest(
    share, script, *, load="", kernel="virt", append="", timeout=300, qemu_arguments=(), **machine
):
    """Runs `script` under `set -e` in /tmp, after `modprobe pmi_samples LOAD` unless that is None.

    Afterwards the kernel's log must be clean, rmmod must succeed, and perf must still count.
    """
    machine["kind"] = machine.pop("machine", "ppi")
    machine.setdefault("smp", default_smp(machine["kind"], machine.get("exact", False)))
    boot = vm.Boot(kernel, Machine(**machine), append, timeout, share, tuple(qemu_arguments))
    modprobe = "" if load is None else f"modprobe pmi_samples {load}"
    result = vm.run(boot, SCRIPT.format(load=modprobe, script=script))
    stdout, stderr = (data.decode(errors="replace") for data in (result.stdout, result.stderr))
    assert result.status == 0, f"the guest's script failed:\n{stdout[-2000:]}\n{stderr[-4000:]}"
    return Run(stdout, stderr, share, guest_root.tree(vm.get_kernel(kernel)))


def with_one_cpu_online(script):
    """For counts that are exact to the instruction. ONE_CPU still counts the others' ticks."""
    turn = "for n in $(seq 2 $(nproc --all)); do echo {} >{}/cpu$((n - 2))/online; done"
    off, on = (turn.format(state, "/sys/devices/system/cpu") for state in (0, 1))
    return f"{off}\n{script}\n{on}"


def passes(*command, folder=".", **options):
    """Runs a command in a folder of the checkout, and returns its output."""
    result = subprocess.run(
        command, cwd=CHECKOUT / folder, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-8000:]
    return result.stdout


def pmi(*arguments, check=True, **options):
    """Runs `pmi` on the host."""
    command = [products.host_pmi(), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def dump(path):
    """Reads a whole recording, and checks that its accounts balance."""
    # pytest gives the folder of a test that has passed to the next of that name.
    return _dump(path, Path(path).stat().st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _dump(path, _modified):
    result = Dump(
        [json.loads(line) for line in pmi("dump", "--json", "-i", path).stdout.splitlines()]
    )
    totals = result.summary
    assert totals["type"] == "summary"
    assert totals["overflows"] == totals["samples"] + totals["lost"] + totals["filtered"], totals
    assert totals["samples"] == len(result.samples)
    return result


def symbols(elf):
    """Each sized symbol's addresses, by binutils."""
    listing = subprocess.check_output(["aarch64-linux-gnu-nm", "-S", elf], text=True)
    rows = (line.split() for line in listing.splitlines())
    return {r[3]: range(int(r[0], 16), int(r[0], 16) + int(r[1], 16)) for r in rows if len(r) == 4}


def name_in(ranges):
    """A function from a hexadecimal PC to the name of its range, or None."""
    return lambda pc: next((name for name, at in ranges.items() if int(pc, 16) in at), None)


def namer(run, program):
    return name_in(symbols(run.root / "bin" / program))


def usual_rate(samples):
    """Samples a second, from the median interval, so that time off the CPU does not count."""
    return 1e9 / median(later["time"] - earlier["time"] for earlier, later in pairwise(samples))
