# SPDX-License-Identifier: MIT OR Apache-2.0
"""Times `pmi report` against `perf report` on this machine. Run it with `make bench-report`.

SQLite is recorded once in the guest, with and without stacks. Those samples are repeated to one
and ten million, so every size has the same stacks. perf reads `pmi export --format perf`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import products
from lab.cache import say
from recordings import MAGIC, PACKED_SAMPLES, TOTALS, chunk, chunks, line
from reports import SQL, applications, on_board
from support import run_guest

RUNS = 5
SCRIPT = f"""
pmi record -o flat.data -c 10007 -- ./sqlite3 "{SQL}"
pmi record -o stacks.data -g -c 10007 -- ./sqlite3 "{SQL}"
cp /proc/kallsyms .
"""
#: Flags for the same table from each tool: ours, then perf's.
TABLES = {"flat": ([], []), "stacks": (["-g"], ["--children", "--no-inline"])}


def repeat(source, target, times):
    """Copies a recording with each chunk of samples `times` over. Returns the samples."""
    with target.open("wb") as out:
        out.write(MAGIC)
        for kind, payload in chunks(source.read_bytes()):
            if kind == TOTALS:
                samples = json.loads(payload)["samples"] * times
                payload = line({"overflows": samples, "samples": samples})
            out.writelines([chunk(kind, payload)] * (times if kind == PACKED_SAMPLES else 1))
    return samples


def measure(command):
    """The least elapsed and processor seconds of RUNS, and the most resident MiB."""
    runs = []
    with tempfile.NamedTemporaryFile("r") as peak:
        for _ in range(RUNS):
            start = time.perf_counter()
            # A child of Python would start out with Python's peak; time's child is small.
            timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command]
            child = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            elapsed = time.perf_counter() - start
            if status:
                sys.exit(f"{' '.join(map(str, command))} failed")
            kib = int(Path(peak.name).read_text())
            runs.append((elapsed, usage.ru_utime + usage.ru_stime, kib / 1024))
    elapsed, processor, memory = zip(*runs, strict=True)
    return min(elapsed), min(processor), max(memory)


def compare(board, name, folder):
    """Prints one recording's rows, and says whether it met the targets."""
    pmi, (ours, theirs) = products.host_pmi(), TABLES[name]
    times = -(-1_000_000 // board.report(name, "pid")["samples"])
    data, exported = folder / "pmi.data", folder / f"{name}.perf"
    common = ["-i", data, "--sysroot", board.sysroot]
    perf = ["perf", "report", "-f", "--stdio", "-i", exported, "--symfs", board.sysroot]

    def row(tool, samples, command):
        elapsed, processor, memory = measure(command)
        figures = f"{samples:>11,} {elapsed:9.3f} {processor:9.3f} {memory:7.1f}"
        print(f"{name:<7} {tool:<5} {figures}", flush=True)
        return processor, memory

    samples = repeat(board / f"{name}.data", data, times)
    subprocess.run([pmi, "export", "-f", "perf", "-o", exported, *common], check=True)
    slow, _ = row("perf", samples, [*perf, "--kallsyms", board / "kallsyms", *theirs])
    small, little = row("pmi", samples, [pmi, "report", *common, *ours])
    samples = repeat(board / f"{name}.data", data, 10 * times)
    large, much = row("pmi", samples, [pmi, "report", *common, *ours])
    print(
        f"        {slow / small:.1f} times as fast as perf (target 2); ten times the samples take "
        f"{large / small:.1f} times as long (target 11) and {much / little:.2f} times the memory"
    )
    return slow >= 2 * small and large <= 11 * small and much <= 1.2 * little


def main():
    with tempfile.TemporaryDirectory(prefix="pmi-bench-") as name:
        folder = Path(name)
        (folder / "share").mkdir()
        say("recording SQLite in the guest")
        board = on_board(
            lambda script, share, **options: run_guest(share, script, **options),
            folder / "share",
            SCRIPT,
            [applications() / "sqlite3"],
        )
        print(f"{'':<13} {'samples':>11} {'elapsed s':>9} {'CPU s':>9} {'MiB':>7}")
        met = [compare(board, name, folder) for name in TABLES]
    return 0 if all(met) else "a target was missed"


if __name__ == "__main__":
    sys.exit(main())
