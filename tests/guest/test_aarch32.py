# SPDX-License-Identifier: MIT OR Apache-2.0
"""A 32-bit task, in Arm and in Thumb code, is counted, sampled and named like any other."""

import pytest
from pytest import approx
from support import symbols

SCRIPT = """
pmi stat --json -o stat.json -e instructions:u -- loop32
pmi record -e cycles:u -c 20001 -g -- loop32
pmi report --by symbol --json >report.json
"""


@pytest.fixture(scope="module")
def run(guest, delivery):
    return guest(SCRIPT, exact=True, cpu="cortex-a72", **delivery)


def test_it_is_counted(run):
    assert run.json("stat.json")["counts"][0]["value"] == approx(40_000_000, rel=0.001)


def test_every_instruction_of_both_loops_gets_its_share(run):
    starts = {name: span.start & ~1 for name, span in symbols(run.root / "bin/loop32").items()}
    arm, thumb = starts["in_arm"], starts["in_thumb"]
    samples = run.dump().samples
    assert {sample["mode"] for sample in samples} == {"user"}
    pcs = [int(sample["pc"], 16) for sample in samples]
    assert set(pcs) == {arm, arm + 4, thumb, thumb + 2}
    assert [sum(pc < thumb for pc in pcs), len(pcs)] == approx([1500, 2000], rel=0.01)


def test_its_functions_are_named(run):
    shares = {row["symbol"]: row["percent"] for row in run.json("report.json")["rows"]}
    assert shares == approx({"in_arm": 75, "in_thumb": 25}, abs=0.5)
