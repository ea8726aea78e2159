# SPDX-License-Identifier: MIT OR Apache-2.0
"""Overflows that wait for masked code or a task switch, against perf stat and known lengths."""

from collections import Counter
from statistics import median

import pytest
from pytest import approx
from support import namer

PERIOD = 40_009
#: Two processes take turns. The kernel has half of each round, much of it with interrupts masked.
ROUNDS, LENGTHS = 8000, {"first": 3000, "second": 2000, "third": 5000}
PING_PONG = f"ordinary switches {ROUNDS} " + " ".join(map(str, LENGTHS.values()))
FLAGS = {"even": "", "varied": "--jitter", "counted": "--companion instructions"}


@pytest.fixture(scope="module")
def run(guest, delivery):
    # perf's counter makes each switch take ours off the PMU, with any overflow that is pending.
    script = [
        f"pmi record -o {name} -c {PERIOD} {flags} -- "
        f"perf stat -x, -o {name}.count -e cycles:GH -- {PING_PONG}"
        for name, flags in FLAGS.items()
    ]
    return guest("\n".join(script), exact=True, **delivery)


def test_masked_code_and_task_switches_move_no_overflow(run):
    samples = run.dump("even").samples
    assert sum(s["skid"] > 1500 for s in samples) > 100
    for sample in samples:
        kept = sample["skid"] if sample["skid"] > PERIOD // 4 else 0
        assert sample["period"] == PERIOD + kept or sample["skid"] == 0xFFFF, sample
    pids = run.dump("even").family_of("ordinary")
    # perf counts from the exec.
    records = run.dump("even").records
    start = min(r["time"] for r in records if r["type"] == "comm" and r["name"] == "ordinary")
    weight = sum(s["period"] for s in samples if s["pid"] in pids and s["time"] > start)
    print(f"weight {weight / run.perf_count('even.count'):.4f} of the count")
    assert weight == approx(run.perf_count("even.count"), rel=0.005)


def test_late_samples_land_where_they_were_due(run):
    # An even period can keep step with the rounds, under perf too.
    samples, function = run.dump("varied").samples, namer(run, "ordinary")
    seen = Counter(function(s["pc"]) for s in samples)
    print([f"{(seen[f] - ROUNDS * n / PERIOD) / len(samples):+.1%}" for f, n in LENGTHS.items()])
    for name, length in LENGTHS.items():
        assert seen[name] == approx(ROUNDS * length / PERIOD, abs=0.03 * len(samples))


def test_companions_cover_the_same_events_as_the_weight(run):
    samples = run.dump("counted").samples
    late, prompt = [], []
    for sample in samples:
        excess = sample["counts"]["instructions"] - sample["period"]
        (late if sample["skid"] > 1500 else prompt).append(excess)
    mean_period = sum(s["period"] for s in samples) / len(samples)
    print(f"excess {median(late)} and {median(prompt)}, period {mean_period:.0f}")
    assert len(late) > 100 and median(late) == approx(median(prompt), abs=300)
    assert mean_period == approx(PERIOD, rel=0.005)
