# SPDX-License-Identifier: MIT OR Apache-2.0
"""Traces, stacks and windows, against QEMU's execution log and known programs."""

import re
import subprocess
from collections import Counter
from itertools import pairwise

import pytest
from pytest import approx
from support import symbols

EVERY = "pmi record -e cycles:u --max-overhead 100"
SCRIPT = f"""
for period in 1 2 3; do {EVERY} -c $period -o trace$period -- trace; done
{EVERY} -c 10000 -g -o user -- calls 2000000
{EVERY} -c 10000 -g --stack-depth 2 -o shallow -- calls 200000
pmi record -e cycles -c 5003 --jitter --max-overhead 100 -g -o mixed -- calls 8000 syscalls
grep -E ' [tT] (el0t_64_sync|el0_svc|do_el0_svc)$' -A1 /proc/kallsyms | grep -v '^--' >kallsyms
perf stat -x, -o beside -e instructions:u -- \\
    {EVERY} -c 20000 --window 500 --companion instructions:u -o windows -- phases
perf stat -x, -o alone -e instructions:u -- {EVERY} -c 20000 -o plain -- phases
{EVERY} -c 20000 --companion instructions:u -o carried -- phases
"""


@pytest.fixture(scope="module")
def run(guest, delivery):
    # This core has pointer authentication and 64-bit event counters.
    return guest(SCRIPT, exact=True, cpu="max,pauth-impdef=on,sve=off,sme=off", **delivery)


def namer(run, program):
    ranges = symbols(run.root / "bin" / program)
    return lambda pc: next((name for name, at in ranges.items() if int(pc, 16) in at), None)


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


def test_user_stacks_are_the_call_chain_without_signatures(run):
    name = namer(run, "calls")
    stacks = [s["stack"] for s in run.dump("user").samples if name(s["pc"]) == "leaf"]
    assert len(stacks) == approx(200, abs=2)
    for stack in stacks:
        assert [name(pc) for pc in stack["user"][:4]] == ["inner", "middle", "outer", "main"]
        assert not stack["kernel"] and not stack["truncated"]


def test_a_stack_stops_at_its_depth_and_says_so(run):
    name = namer(run, "calls")
    stack = [s["stack"] for s in run.dump("shallow").samples if name(s["pc"]) == "leaf"][0]
    assert [name(pc) for pc in stack["user"]] == ["inner", "middle"] and stack["truncated"]


def test_stacks_run_through_the_kernel_into_user_code(run):
    rows = [line.split() for line in run.text("kallsyms").splitlines()]
    kernel = {a[2]: range(int(a[0], 16), int(b[0], 16)) for a, b in pairwise(rows)}
    name = namer(run, "calls")
    stacks = [s["stack"] for s in run.dump("mixed").samples if s["mode"] == "kernel"]
    calls = [s for s in stacks if s["user"] and name(s["user"][0]) == "leaf"]
    assert len(calls) > 100
    for stack in calls:
        assert [name(pc) for pc in stack["user"][1:5]] == ["inner", "middle", "outer", "main"]
    chain = ["do_el0_svc", "el0_svc", "el0t_64_sync"]
    seen = [[n for pc in s["kernel"] for n in chain if int(pc, 16) in kernel[n]] for s in calls]
    assert seen.count(chain) > 10
    assert all(names == chain[len(chain) - len(names) :] for names in seen)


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


def test_windows_leave_perfs_counter_alone(run):
    beside, alone = (int(run.text(n).split("\n")[2].split(",")[0]) for n in ("beside", "alone"))
    assert beside == approx(alone, rel=0.05) and beside > 20_000_000


def test_companions_without_a_window_count_since_the_last_sample(run):
    samples = run.dump("carried").samples
    assert len(samples) == approx(1000, abs=2)
    assert all(s["counts"]["instructions:u"] == s["period"] for s in samples)
