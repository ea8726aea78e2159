# SPDX-License-Identifier: MIT OR Apache-2.0
"""Runs tests/workloads/stress.c beside perf, hotplug and guests. `make stress` runs this file."""

import argparse
import tempfile
import time
from pathlib import Path

from lab.kernel import NAMES
from support import DELIVERIES, KMEMLEAK, PSEUDO_NMI, run_guest

#: A delivery, and whether its interrupt is an NMI. A shared line never is.
SETTINGS = [(name, nmi) for nmi in (False, True) for name in DELIVERIES]
SETTINGS.remove(("shared", True))

SCRIPT = """
beside() {{ while [ ! -e finished ]; do "$@"; sleep {pause}; done; }}
replug() {{
    echo 0 >/sys/devices/system/cpu/cpu3/online
    echo 1 >/sys/devices/system/cpu/cpu3/online
    echo >>replugged
}}
guest() {{ vmm exits 0x40000 100; vmm spin 0x50000 100; echo >>guests; }}
# Hotplug can refuse perf's start, so its status is not ours to judge.
(perf record -q -B -N --no-bpf-event -e cycles -c 20000000 -a -o /dev/null -- \\
    sh -c 'touch perf-began; while [ ! -e finished ]; do sleep 1; done' || touch perf-began) &
while [ ! -e perf-began ]; do sleep 0.2; done
beside replug & replugs=$!
beside guest & guests=$!
stress {seed} {operations} >reached
hooked >hooked
touch finished
wait $replugs
wait $guests
wait
rmmod pmi_samples
"""


def stress(share, delivery, nmi, seed, operations, kernel):
    """Returns how often each kind of request succeeded."""
    is_debug = kernel.startswith("debug")
    script = SCRIPT.format(seed=seed, operations=operations, pause=5 if is_debug else 0.3)
    run = run_guest(
        share,
        script + (KMEMLEAK if is_debug else "") + "modprobe pmi_samples",
        load=f"delivery={delivery}",
        machine=DELIVERIES[delivery],
        append=PSEUDO_NMI if nmi else "",
        kernel=kernel,
        smp=4,
        timeout=600 + operations / 50,
    )
    assert run.text("replugged") and run.text("guests")
    reached = run.json("reached")
    assert reached["overflows"] >= operations, f"the overflow path was hardly raced: {reached}"
    return reached | ({"hooked": run.json("hooked")} if delivery == "entry" else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operations", type=int, default=1_000_000, help="over all settings")
    parser.add_argument("--kernel", choices=NAMES, default="debug")
    given = parser.parse_args()
    # Each setting has four workers.
    each = 4 * -(-given.operations // (4 * len(SETTINGS)))
    for number, (delivery, nmi) in enumerate(SETTINGS):
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as share:
            seed = given.seed * len(SETTINGS) + number
            reached = stress(Path(share), delivery, nmi, seed, each, given.kernel)
        setting = delivery + (" with pseudo-NMI" if nmi else "")
        print(
            f"{setting}: {each} operations in {time.monotonic() - began:.0f} s; {reached}",
            flush=True,
        )
    print("No report, no leak, and every account balanced.")


if __name__ == "__main__":
    main()
