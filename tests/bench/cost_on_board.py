#!/usr/bin/env python3
# SPDX-License-Identifier: MIT OR Apache-2.0
"""cost_on_board.py KDIR BUILD PMI: measures a sample's cost here. Needs perf, sqlite3 and sudo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from cost import TABLES, Measurement, print_costs

HERE = Path(__file__).resolve().parent


def main(kdir, build, pmi):
    workloads = build / "workloads"
    programs = [workloads / name for name in ("loop", "calls", "stopwatch", "unread")]
    subprocess.run(
        ["make", "-s", "-C", HERE.parent / "workloads", f"O={workloads}", *programs], check=True
    )
    shutil.copytree(HERE / "floor", build / "floor", dirs_exist_ok=True)
    subprocess.run(["make", "-s", "-C", kdir, f"M={build}/floor", "modules"], check=True)
    (build / "floor/pmi_floor.ko").replace(build / "pmi_floor.ko")

    path = f"PATH={pmi.parent}:{workloads}:{os.environ['PATH']}:/usr/sbin"
    command = [*(["sudo"] if os.geteuid() else []), "env", path, HERE / "cost.sh", build]
    cycles_per_ns = None
    for title, cases in TABLES.items():
        lines = subprocess.check_output([*command, *cases], text=True).splitlines()
        # The first workload is the bare loop, all of whose cycles are user cycles.
        loop = Measurement.parse(lines[0])
        cycles_per_ns = cycles_per_ns or loop.events / loop.alone_ns
        print_costs(title, lines, "Cycles", cycles_per_ns)


main(*(Path(argument).resolve() for argument in sys.argv[1:]))
