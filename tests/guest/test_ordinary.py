# SPDX-License-Identifier: MIT OR Apache-2.0
"""Ordinary workloads with default flags: their shares, their total weight and the rate achieved.

The oracles are the known lengths of the workload's three functions, and perf stat.
"""

from collections import Counter

import pytest
from pytest import approx
from support import namer

HERTZ = 4000
#: The default period, where a cycle is a nanosecond.
PERIOD = 250_000
FUNCTIONS = ("first", "second", "third")


def brief(kind, periods):
    """Children that live for so many periods, under a parent that has 40% of the work."""
    life = int(periods * PERIOD)
    # That is at least 1,600 samples, and a standard deviation below a point.
    # The briefest threads have jitter throughout, and are cheap enough to have twice as many.
    rounds = max(250, int(1000 / periods)) * (2 if kind != "processes" and periods < 1 else 1)
    return kind, rounds, life * 2 // 3, life // 3, life * 2 // 3


#: The arguments of `ordinary`.
WORKLOADS = {
    **{f"processes-{n}": brief("processes", n) for n in (0.25, 0.5, 1, 4)},
    **{f"threads-{n}": brief("threads", n) for n in (0.25, 1, 4)},
    "crowd": brief("crowd", 0.5),
    "switches": ("switches", 15_000, 15_000, 10_000, 25_000),
    # A quarter as many would give 240 samples, and a standard deviation of 1.3 points.
    "bursts": ("bursts", 1200, 100_000, 70_000, 30_000),
}
#: Recorded with these flags, and not counted by perf.
OTHERS = {
    "system": ("-a", WORKLOADS["bursts"]),
    # Emulated cycles go on in idle, unlike a real core's. User cycles show what hardware does.
    "system-user": ("-a -e cycles:u", ("bursts", 3600, 100_000, 70_000, 30_000)),
    "metronome": ("-a", ("metronome", 9000, 100_000, 70_000, 30_000)),
}
TIDES = ("tides", 2, 30_000_000, 400_000, 10_000_000)


def command(arguments):
    return " ".join(map(str, ("ordinary", *arguments)))


@pytest.fixture(scope="module")
def run(guest, platform):
    # perf counts the very run that pmi samples, the way into our handler and out included.
    count = "perf stat -x, -o {}.count -e cycles:GH --"
    if platform.get("machine") == "cloud":
        # See CLOUD_SKIPS in platforms.py.
        count = ""
    script = [
        f"pmi record -o {name} -- {count.format(name)} {command(work)}"
        for name, work in WORKLOADS.items()
    ]
    script += [f"pmi record {f} -o {name} -- {command(work)}" for name, (f, work) in OTHERS.items()]
    script += [f"pmi record -e cycles:u -o tides -- {command(TIDES)}"]
    return guest("\n".join(script), exact=True, timeout=900)


def by_function(run, name):
    function = namer(run, "ordinary")
    samples = {key: [] for key in (*FUNCTIONS, None)}
    pids = run.dump(name).family_of("ordinary")
    for sample in run.dump(name).samples:
        if sample["pid"] in pids:
            samples.get(function(sample["pc"]), samples[None]).append(sample)
    return samples


def weight(samples):
    return sum(sample["period"] for sample in samples)


def check_shares(samples, lengths):
    total = sum(weight(samples[function]) for function in FUNCTIONS)
    shares = [100 * weight(samples[function]) / total for function in FUNCTIONS]
    print(f"shares {shares}")
    assert shares == approx([100 * length / sum(lengths) for length in lengths], abs=3)


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_function_gets_its_share(run, name):
    check_shares(by_function(run, name), WORKLOADS[name][2:])


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_program_gets_its_share_beside_the_kernel(run, name):
    _, rounds, *lengths = WORKLOADS[name]
    samples = by_function(run, name)
    own = sum(weight(samples[function]) for function in FUNCTIONS)
    excess = 100 * (own - rounds * sum(lengths)) / (own + weight(samples[None]))
    print(f"{name}: {excess:+.2f} points")
    assert abs(excess) <= 3


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_weights_add_up_to_the_count(run, name):
    counted = run.perf_count(f"{name}.count")
    sampled = sum(map(weight, by_function(run, name).values()))
    print(f"weight {sampled / counted:.4f} of the count")
    assert sampled == approx(counted, rel=0.03)
    assert run.dump(name).summary["throttled"] == 0


@pytest.mark.parametrize("name", [*WORKLOADS, *OTHERS])
def test_the_rate_is_the_default_while_the_program_runs(run, name):
    _, rounds, *lengths = WORKLOADS.get(name) or OTHERS[name][1]
    samples = by_function(run, name)
    rate = sum(len(samples[function]) for function in FUNCTIONS) / (rounds * sum(lengths) / 1e9)
    print(f"{rate:.0f} Hz")
    assert HERTZ / 2 < rate < HERTZ * 2
    assert run.dump(name).summary["throttled"] == 0


@pytest.mark.parametrize("name", ["system-user", "metronome"])
def test_bursts_on_an_idle_machine_get_their_shares(run, name):
    check_shares(by_function(run, name), OTHERS[name][1][2:])


def test_the_rate_follows_an_event_that_rises_and_falls(run):
    samples = by_function(run, "tides")
    check_shares(samples, TIDES[2:])
    # In each round the event is a thousand times rarer for 0.4 s.
    times = [sample["time"] for sample in run.dump("tides").samples]
    tenths = Counter((time - times[0]) // 100_000_000 for time in times)
    rates = [10 * tenths[tenth] for tenth in range(max(tenths))]
    print(f"{rates} Hz")
    assert sum(HERTZ / 2 < rate < HERTZ * 2 for rate in rates) >= len(rates) - 2 * TIDES[1]
    assert max(rates) < HERTZ * 2
