# SPDX-License-Identifier: MIT OR Apache-2.0
"""The device through its C header alone, under each delivery.

The checks are the scenarios of tests/workloads/device_*.c, each of which is one test here.
"""

import re

import pytest
from lab.cache import CHECKOUT


def scenarios(*programs):
    sources = {p: (CHECKOUT / f"tests/workloads/{p}.c").read_text() for p in programs}
    return {name: p for p, text in sources.items() for name in re.findall(r"SCENARIO\((\w+)", text)}


EXACT = scenarios("device_requests", "device_reading")
RACES = scenarios("device_races")


def run_all(guest, chosen, **options):
    lines = (f"attempt {name} {program} {name}" for name, program in chosen.items())
    return guest("\n".join(lines), timeout=900, **options)


@pytest.fixture(scope="module")
def exact(guest, delivery):
    return run_all(guest, EXACT, exact=True, **delivery)


@pytest.fixture(scope="module")
def races(guest, delivery):
    return run_all(guest, RACES, smp=4, **delivery)


@pytest.mark.parametrize("name", EXACT)
def test_one_cpu(exact, name):
    result = exact.attempt(name)
    assert result.status == 0, result.stderr


@pytest.mark.parametrize("name", RACES)
def test_four_cpus(races, name):
    result = races.attempt(name)
    assert result.status == 0, result.stderr
