# SPDX-License-Identifier: MIT OR Apache-2.0
"""Overflows that wait for masked code or a task switch, against a program of known lengths."""

from collections import Counter

from pytest import approx
from support import namer

PERIOD = 40_009
#: Two processes take turns. The kernel has half of each round, much of it with interrupts masked.
ROUNDS, LENGTHS = 8000, {"first": 3000, "second": 2000, "third": 5000}
PING_PONG = f"ordinary switches {ROUNDS} " + " ".join(map(str, LENGTHS.values()))


def test_masked_code_and_task_switches_move_no_sample(guest, delivery):
    # perf's counter makes each switch take ours off the PMU, with any overflow that is pending.
    script = f"pmi record -c {PERIOD} -- perf stat -e cycles -- {PING_PONG}"
    run = guest(script, exact=True, **delivery)
    samples, function = run.dump().samples, namer(run, "ordinary")
    assert sum(s["skid"] > 1500 for s in samples) > 100
    for sample in samples:
        kept = sample["skid"] if sample["skid"] > PERIOD // 4 else 0
        assert sample["period"] == PERIOD + kept or sample["skid"] == 0xFFFF, sample
    seen = Counter(function(s["pc"]) for s in samples)
    for name, length in LENGTHS.items():
        assert seen[name] == approx(ROUNDS * length / PERIOD, abs=0.03 * len(samples))
