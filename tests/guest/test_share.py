# SPDX-License-Identifier: MIT OR Apache-2.0
"""The share of the CPU that sampling takes, by how much longer a program runs."""

import pytest
from pytest import approx

LOOP = "loop 100000000"
#: Flags that would take most of the CPU, by the plain path and the general one.
FLAGS = {
    "user": "-e cycles:u -c 100",
    "everywhere": "-c 100",
    "rate": "-F 1000000",
    "stacks": "-c 100 -g",
    "system": "-a -c 100",
}


@pytest.fixture(scope="module")
def run(guest, delivery):
    record = "pmi record -o /dev/null"
    script = [
        f"stopwatch alone {LOOP}",
        *(f"{record} {flags} -- stopwatch {name} {LOOP}" for name, flags in FLAGS.items()),
        f"{record} -c 200 -- " * 6 + f"stopwatch six {LOOP}",
        f"{record} -a -c 200 -- " * 6 + f"stopwatch six-system {LOOP}",
        f"{record} -e cycles:u -c 100 -- stopwatch naps ordinary bursts 20 200000 0 0",
        "stopwatch naps-alone ordinary bursts 20 200000 0 0",
    ]
    return guest("\n".join(script), exact=True, **delivery)


def ns(run, name):
    return int(run.text(name).split()[0])


@pytest.mark.parametrize("name", FLAGS)
def test_the_default_share_is_held(run, name, delivery):
    share = 100 * (1 - ns(run, "alone") / ns(run, name))
    print(f"{name}: {share:.1f}%")
    if (name, delivery["load"]) == ("user", "delivery=entry"):
        # These come through the vector, and are charged what the hook costs from C.
        assert 12 < share < 25
    else:
        assert share == approx(25, abs=3)


@pytest.mark.parametrize("name", ["six", "six-system"])
def test_six_streams_together_keep_within_one_share(run, name):
    slowdown = ns(run, name) / ns(run, "alone")
    print(f"{name}: {slowdown:.2f} times")
    assert slowdown <= 1.5


def test_time_asleep_does_not_pay_for_samples(run):
    # The program works for 4 ms in all.
    extra = ns(run, "naps") - ns(run, "naps-alone")
    print(f"naps: {extra} ns more")
    assert extra < 4_000_000
