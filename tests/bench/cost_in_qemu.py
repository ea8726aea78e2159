# SPDX-License-Identifier: MIT OR Apache-2.0
"""cost_in_qemu.py [TABLE...]: measures a sample's cost in emulated instructions."""

import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cost import PROFILERS, RECORDERS, TABLES, Measurement, print_costs, print_table
from lab import products, vm
from lab.cache import OUT, output
from lab.kernel import MITIGATED
from lab.machine import Machine

HERE = Path(__file__).resolve().parent
#: `virt`, or `virt-stand-in` for the other build of the module.
KERNEL = os.environ.get("KERNEL") or "virt"
STOCK = "debian"
UNIT = "Emulated instructions"
#: These two threads would each add millions of instructions to whichever case they woke in.
QUIET = """
put() { [ ! -e $2 ] || echo $1 >$2; }
put N /sys/module/damon_stat/parameters/enabled
put 4000000000 /sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs
"""
PMU_ACCESS = re.compile(r"\s(mrs|msr)\s.*\bpm\w+_el[01]")


def measure(cases, machine="ppi", smp=1, kernel_name=KERNEL, **options):
    """cost.sh's lines, from one boot."""
    kernel, floor = vm.get_kernel(kernel_name), OUT / f"floor-{kernel_name}"
    output(
        "make", "-C", kernel.build, *kernel.make_flags, f"M={HERE}/floor", f"MO={floor}", "modules"
    )
    with tempfile.TemporaryDirectory() as share:
        for file in (HERE / "cost.sh", floor / "pmi_floor.ko", products.module(kernel)):
            shutil.copy(file, share)
        hardware = Machine(machine, smp=smp, exact=True)
        boot = vm.Boot(kernel_name, hardware, share=Path(share), timeout=3600, **options)
        # The clock leaps while the guest waits for the host, so it is written to only at the end.
        script = f"cp /share/* .; sleep 1; ./cost.sh /tmp {' '.join(cases)} >lines && cat lines"
        result = vm.run(boot, QUIET + script)
    if result.status:
        sys.exit(result.stderr.decode(errors="replace"))
    return result.stdout.decode().splitlines()


def print_entry_costs():
    headline = [f"{name}:loop:1000:600000" for name in ("perf-lifted", "pmi-entry")]
    rates = ("loop:250000:8000", "loop:default:8000")
    cases = [f"{name}:{rate}" for rate in rates for name in ("perf-lifted", "pmi-entry")]
    unread = "unread-entry:loop:1000:600000"
    print_costs("entry", measure([*headline, unread, *cases]), UNIT)
    print_costs("entry, mitigated", measure([*headline, *cases], kernel_name=MITIGATED), UNIT)
    from_c = measure(headline[1:], kernel_name=MITIGATED, append="early_irq.vector=0")
    print_costs("entry, mitigated, from the C handler", from_c, UNIT)


def print_costs_beside_samples():
    """With default flags, on Debian's kernel."""
    script = QUIET + (HERE / "beside.sh").read_text()
    result = vm.run(vm.Boot(STOCK, Machine(smp=1, exact=True), timeout=900), script)
    if result.status:
        sys.exit(result.stderr.decode(errors="replace"))
    *slowdowns, times, sizes = (
        list(map(int, line.split())) for line in result.stdout.decode().splitlines()
    )
    names = ("200 execs", "8,000 mprotect pairs", "20,000 task switches", "2,200 execs")
    rows = [
        [name, *(f"{ns / alone - 1:.0%} slower" for ns in others)]
        for name, (alone, *others) in zip(names, slowdowns, strict=True)
    ]
    rows.append(["Recording `true`", *(f"{ns / 1e6:.0f} ms" for ns in times), ""])
    rows.append(["Its file", *(f"{size / 1024:.0f} KiB" for size in sizes), ""])
    print_table("beside", ["Case", "perf", "pmi", "pmi, with the recorder stopped"], rows)


def print_guest_costs():
    """The guest spins for a fixed time, so what it was not given of that is the samples' cost."""
    period, milliseconds = 10_000, 300
    cases = {
        "The PC alone, in its kernel": ("", "kernel"),
        "The PC and its code's digest, in a program": ("", "near"),
        "With ten frames in one page": ("-g", "near"),
        "With ten frames in ten pages": ("-g", "user"),
    }
    script = "modprobe pmi_samples"
    for flags, mode in cases.values():
        script += f"""
        pmi record {flags} -e cycles:G -c {period} --max-overhead 100 \\
            paged_vmm {mode} 12 48 {milliseconds} >/dev/null"""
    result = vm.run(vm.Boot(KERNEL, Machine(smp=1, exact=True)), script)
    kept = re.findall(r"(\d+) samples", result.stderr.decode())
    costs = [f"{milliseconds * 1e6 / int(samples) - period:,.0f}" for samples in kept]
    print_table("guests", ["Sample", f"{UNIT} a sample"], zip(cases, costs, strict=True))


def traced_code():
    """The addresses of the PMU driver, and of every module."""
    listing = output("aarch64-linux-gnu-nm", "-S", vm.get_kernel("virt").build / "vmlinux")
    rows = re.findall(r"^(\w+) (\w+) [tT] (armv8pmu_|(?:read|write)_pmev)", listing, re.MULTILINE)
    start = min(int(row[0], 16) for row in rows)
    end = max(int(row[0], 16) + int(row[1], 16) for row in rows)
    return f"{start:#x}..{end:#x},0xffff800000000000..0xffff80007fffffff"


def accesses(profiler):
    """PMU register accesses for each sample, from QEMU's log of the blocks that it ran."""
    with tempfile.NamedTemporaryFile("r") as log:
        trace = ("-d", "in_asm,exec,nochain", "-dfilter", traced_code(), "-D", log.name)
        [line] = measure([f"{profiler}:loop:1000:20000"], append="nokaslr", qemu_arguments=trace)
        in_block, found, total = Counter(), 0, 0
        for entry in log:
            if entry.startswith("IN:"):
                found = 0
            elif PMU_ACCESS.search(entry):
                found += 1
            elif entry.startswith("Trace"):
                # A block is listed once, just before it first runs, and named by its host address.
                block = entry.split()[2]
                in_block[block] += found
                total, found = total + in_block[block], 0
    return total / (Measurement.parse(line).kept or 20000)


def main(wanted):
    tables = {title: cases for title, cases in TABLES.items() if not wanted or title in wanted}
    lines = iter(measure([case for cases in tables.values() for case in cases]) if tables else [])
    for title, cases in tables.items():
        print_costs(title, [next(lines) for _ in cases], UNIT)
    if not wanted or "stock" in wanted:
        # perf first writes after 8,192 samples, so a short run would leave its file out.
        runs = ("loop:250000:{}", "calls:250000:{}:fp", "loop:default:{}", "loop:all:{}")
        runs = [run.format(40_000) for run in runs]
        cases = [f"{name}:{run}" for run in runs for name in ("perf-lifted", "pmi-chained")]
        print_costs("stock", measure(cases, kernel_name=STOCK), UNIT)
    if not wanted or "entry" in wanted:
        print_entry_costs()
    if not wanted or "beside" in wanted:
        print_costs_beside_samples()
    if not wanted or "shared" in wanted:
        cases = [f"{name}:loop:1000:100000" for name in ("perf-lifted", "pmi-shared")]
        print_costs("shared, with one SPI a core", measure(cases, machine="spi"), UNIT)
    if not wanted or "guests" in wanted:
        print_guest_costs()
    if not wanted or "cpus" in wanted:
        # With several vCPUs the emulated clock now and then leaps, so take the median of three.
        cases = ["pmi-chained:loop:1000:100000"] * 3
        for smp in (2, 4, 8):
            lines_by_time = sorted(
                measure(cases, smp=smp), key=lambda line: Measurement.parse(line).sampled_ns
            )
            print_costs(f"{smp} vCPUs", lines_by_time[1:2], UNIT)
    if not wanted or "registers" in wanted:
        rows = [[PROFILERS[name], f"{accesses(name):.1f}"] for name in (*RECORDERS, "floor")]
        print_table("registers", ["Profiler", "PMU register accesses a sample"], rows)


main(sys.argv[1:])
