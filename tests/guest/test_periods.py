# SPDX-License-Identifier: MIT OR Apache-2.0
"""Counts, weights and the governor, against a loop of known length and perf stat."""

from itertools import pairwise
from statistics import median

import pytest
from pytest import approx
from support import ONE_CPU, symbols, usual_rate

N = 10_000_000
#: Each way to choose periods. All but the last two take every overflow, also in a KVM guest,
#: where a sample costs forty times as much.
MODES = {
    "1000": "-c 1000 --max-overhead 100",
    "10000": "-c 10000 --max-overhead 100",
    "100000": "-c 100000 --max-overhead 100",
    "jitter": "-c 10000 --jitter --max-overhead 100",
    "rate": "-F 20000 --max-overhead 100",
    "five": "-c 100 --max-overhead 5",
    "default": "-c 100",
}


@pytest.fixture(scope="module")
def run(guest, delivery):
    record = "pmi record -e cycles:u {1} -o {0} -- loop {2}"
    script = [ONE_CPU, *(record.format(name, flags, N) for name, flags in MODES.items())]
    script += [
        f"perf stat -x, -o counted -e cycles:u -- loop {N}",
        # Long enough for the governor's first two milliseconds not to matter.
        f"stopwatch alone.time loop {15 * N}",
        f"pmi record -e cycles:u {MODES['five']} -- stopwatch five.time loop {15 * N}",
        f"pmi record -e cycles:u,instructions:u {MODES['10000']} -o both -- loop {N}",
        "pmi record -e cycles:k -c 10000 -o kernel -- calls 5000 syscalls",
        "cat /proc/sys/kernel/perf_event_max_sample_rate >rate-limit",
        # At this limit perf stops an event at every overflow that it sees.
        "echo 1 >/proc/sys/kernel/perf_event_max_sample_rate",
        record.format("limited", MODES["10000"], N),
    ]
    return guest("\n".join(script), exact=True, **delivery)


def in_loop(run, name):
    spin = symbols(run.root / "bin/loop")["spin"]
    return [s for s in run.dump(name).samples if int(s["pc"], 16) in spin]


def share(run, name):
    """The percentage of the CPU that sampling took."""
    alone, sampled = (int(run.text(f"{n}.time").split()[0]) for n in ("alone", name))
    return 100 * (sampled - alone) / sampled


@pytest.mark.parametrize("period", [1000, 10_000, 100_000])
def test_a_loop_gives_its_length_over_the_period(run, period):
    samples = in_loop(run, str(period))
    assert len(samples) == approx(N / period, rel=0.01)
    assert {s["mode"] for s in samples} == {"user"}
    assert run.dump(str(period)).summary["lost"] == 0


def test_perfs_lowest_rate_limit_costs_no_sample(run):
    samples = in_loop(run, "limited")
    assert len(samples) == approx(N / 10_000, rel=0.01)
    assert sum(s["period"] for s in samples) == approx(N, rel=0.01)


@pytest.mark.parametrize("mode", MODES)
def test_weights_add_up_to_perfs_count(run, mode):
    counted = run.perf_count("counted")
    weights = [s["period"] for s in run.dump(mode).samples]
    # The program ends inside a period. In a KVM guest that can be longer than a hundredth of it,
    # and the governor may just have widened it.
    assert -0.01 * counted <= counted - sum(weights) <= max(0.01 * counted, 1.5 * weights[-1])


def test_the_summary_names_the_delivery_and_who_served(run, delivery):
    summary = run.dump("1000").summary
    assert f"delivery={summary['delivery']}" == delivery["load"]
    served = summary["direct"] / summary["overflows"]
    assert served == 0 if summary["delivery"] == "perf" else served > 0.99


def test_the_governor_holds_five_percent(run):
    assert share(run, "five") == approx(5, abs=2)


def test_the_governor_holds_a_quarter_by_default_and_says_so(run, delivery):
    samples = in_loop(run, "default")
    late = samples[len(samples) // 2 :]
    assert all(s["throttled"] and s["period"] > 100 for s in late)
    # The median, because time off the CPU makes one long step, and then room for shorter periods.
    ran = median(now["period"] / (now["time"] - before["time"]) for before, now in pairwise(late))
    # A sample from the vector is charged what the hook costs from C, which is twice as much.
    least = 9 if delivery["load"] == "delivery=entry" else 18
    assert least < 100 * (1 - ran) < 30
    assert run.dump("default").summary["throttled"] >= len(late)


def test_a_rate_is_held_unless_it_is_beyond_reach(run):
    samples = in_loop(run, "rate")[-100:]
    cost_ns = 1e9 / usual_rate(in_loop(run, "1000")) - 1000
    print(f"{usual_rate(samples):.0f} a second, at {cost_ns:.0f} ns each")
    if cost_ns < 1e9 / 20_000:
        assert usual_rate(samples) == approx(20_000, rel=0.05)
    else:
        assert usual_rate(samples) > 0.75e9 / cost_ns
        assert all(s["throttled"] for s in samples)


def test_jitter_varies_the_period_and_visits_both_instructions(run):
    samples = in_loop(run, "jitter")
    periods = [s["period"] for s in samples]
    assert len(set(periods)) > 500 and min(periods) >= 7500
    assert sum(periods) / len(periods) == approx(10_000, rel=0.03)
    first = sum(s["pc"] == samples[0]["pc"] for s in samples)
    assert first / len(samples) == approx(0.5, abs=0.1)


def test_two_events_are_sampled_at_once(run):
    samples = in_loop(run, "both")
    for event in ("cycles:u", "instructions:u"):
        weights = [s["period"] for s in samples if s["event"] == event]
        assert sum(weights) == approx(N, rel=0.01)
        assert len(weights) > 400


def test_a_kernel_filter_keeps_only_kernel_samples(run):
    samples = run.dump("kernel").samples
    assert len(samples) > 20
    assert {s["mode"] for s in samples} == {"kernel"}
    assert all(int(s["pc"], 16) >> 63 for s in samples)


def test_times_and_sequence_numbers_rise(run):
    for a, b in pairwise(run.dump("1000").samples):
        assert a["time"] < b["time"] and a["sequence"] < b["sequence"]


def test_perfs_rate_limit_is_left_alone(run):
    assert int(run.text("rate-limit")) == 100_000
