# SPDX-License-Identifier: MIT OR Apache-2.0
"""Traces and windows, against QEMU's execution log and known programs."""

import re
import subprocess
from collections import Counter
from itertools import pairwise

import pytest
from pytest import approx
from support import RECENT_CPU, namer, with_one_cpu_online

EVERY = "pmi record -e cycles:u --max-overhead 100"
SCRIPT = f"""
for period in 1 2 3; do {EVERY} -c $period -o trace$period -- trace; done
perf stat -x, -o beside -e instructions:u -- \\
    {EVERY} -c 20000 --window 500 --companion instructions:u -o windows -- phases
perf stat -x, -o alone -e instructions:u -- {EVERY} -c 20000 -o plain -- phases
{EVERY} -c 20000 --companion instructions:u -o carried -- phases
pmi record --window 500 -o default -- phases
"""


@pytest.fixture(scope="module")
def run(guest, delivery):
    return guest(with_one_cpu_online(SCRIPT), exact=True, cpu=RECENT_CPU, **delivery)


def executed(program):
    """Each instruction's PC, from QEMU's log of the program with no profiler near it."""
    command = ["qemu-aarch64", "-one-insn-per-tb", "-d", "exec,nochain", program]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return [int(pc, 16) for pc in re.findall(r"^Trace .*?\[\w+/(\w+)/", log, re.MULTILINE)]


def test_period_one_matches_qemus_log_outside_marked_gaps(run):
    log, name = executed(run.root / "bin/trace"), namer(run, "trace")
    samples = run.dump("trace1").samples
    # The first fetch faults, which QEMU may or may not count, so begin at the first sample.
    at = log.index(int(samples[0]["pc"], 16))
    assert at <= 2
    gaps = Counter()
    for before, sample in pairwise(samples):
        assert sample["gap"] or sample["period"] == 1
        pc = int(sample["pc"], 16)
        # A timer tick inside a gap fails the store once more than in the log.
        at = log.index(pc, at + 1, at + 1 + sample["period"])
        gaps[name(before["pc"])] += sample["gap"]
    assert at >= len(log) - 2 and len(log) > 1000
    # One for each exclusive sequence. Any other is a timer tick that got in before an overflow.
    assert gaps.pop("increment") >= 111 and gaps.total() <= 5


@pytest.mark.parametrize("period", [2, 3])
def test_exclusive_loops_finish_at_other_short_periods(run, period):
    total = sum(s["period"] for s in run.dump(f"trace{period}").samples)
    length = len(executed(run.root / "bin/trace"))
    assert length - 20 <= total < 2 * length


def test_windows_count_the_instructions_inside_them(run):
    recording, name = run.dump("windows"), namer(run, "phases")
    windows = [s for s in recording.samples if s["window"]]
    assert len(windows) == approx(20_000_000 / 20_500, rel=0.02)
    assert recording.summary["filtered"] == approx(len(recording.samples), rel=0.02)
    for sample in windows:
        # One instruction is one cycle here.
        assert sample["counts"]["instructions:u"] == sample["window"]["length"] == 500
    inside = [name(s["pc"]) for s in windows if name(s["pc"]) == name(s["window"]["pc"])]
    assert inside.count("first") / inside.count("second") == approx(3, rel=0.05)
    assert sum(s["period"] for s in recording.samples) == approx(20_000_000, rel=0.01)


def test_a_default_window_holds_the_program_and_not_our_interrupt(run):
    samples, name = run.dump("default").samples, namer(run, "phases")
    windows = [s["window"] | s["counts"] for s in samples if s["window"]]
    assert len(windows) > 30 and {s["event"] for s in samples} == {"cycles:u"}
    assert all(w["instructions:u"] == w["length"] == 500 and name(w["pc"]) for w in windows)


def test_windows_leave_perfs_counter_alone(run):
    beside, alone = map(run.perf_count, ("beside", "alone"))
    assert beside == approx(alone, rel=0.05) and beside > 20_000_000


def test_companions_without_a_window_count_since_the_last_sample(run):
    samples = run.dump("carried").samples
    assert len(samples) == approx(1000, abs=2)
    assert all(s["counts"]["instructions:u"] == s["period"] for s in samples)
