# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi events, pmi topdown and regions, on emulated cores. No module is loaded."""

import re

import pytest
from pytest import approx

M = 1_000_000
#: The common events that the kernel leaves out of sysfs.
UNLISTED = {0x00, 0x1E, 0x400D, 0x400F}

EVENTS = """
pmi events --json >events.json
pmi events --supported --json >supported.json
pmi events cycles l1d_cache >events.txt
cat /sys/bus/event_source/devices/armv8*/events/* >sysfs
"""

DRILL_DOWN = f"""
pmi topdown --json -o topdown.json -- sh -c 'loop {20 * M}'
pmi topdown -a -- loop {M} 2>topdown.txt
pmi topdown --json -C 0 -p 1 --timeout 10 >idle.json
pmi stat --json -o stat.json -e cpu:u -- loop {M}
pmi topdown --json -i - <stat.json >saved.json

for access in 0 1; do
    echo $access >/proc/sys/kernel/perf_user_access
    region instructions:u,cycles:u 0 1000 2000 {4 * M} >region$access
    region instructions:k 0 >kernel$access
done
attempt many region r8,r8,r8,r8,r8,r8,r8
attempt lacking region cycles,l1d_cache
"""


@pytest.fixture(scope="module", params=["cortex-a53", "neoverse-n1", "max"])
def core(request, guest):
    return request.param, guest(EVENTS, load=None, exact=True, cpu=request.param)


@pytest.fixture(scope="module")
def run(guest):
    return guest(DRILL_DOWN, load=None, exact=True, cpu="neoverse-v1")


def test_supported_is_what_sysfs_says(core):
    _, run = core
    listed = {int(line.split("=")[1], 16) for line in run.text("sysfs").split()}
    assert {0x08, 0x11} <= listed
    for event in run.json("events.json"):
        code = event["code"]
        has_bit = code & ~0x4000 < 0x40 and code not in UNLISTED
        assert event["supported"] is (code in listed if has_bit else None), event
        assert [cluster["supported"] for cluster in event["clusters"]] == [event["supported"]]
    assert {e["code"] for e in run.json("supported.json") if e["code"] < 0x40} == listed
    assert re.search(r"CPU_CYCLES +yes.*\n.*L1D_CACHE +no ", run.text("events.txt"))


def test_vendor_events_follow_the_midr(core):
    name, run = core
    known = {event["name"] for event in run.json("supported.json")}
    assert ("LD_DEP_STALL" in known) == (name == "cortex-a53")
    assert ("L1D_CACHE_RD" in known) == (name == "neoverse-n1")


def test_topdown_says_no_data_for_counters_that_stay_at_zero(run):
    (cluster,) = run.json("topdown.json")["clusters"]
    assert cluster["cpi"] == approx(1, rel=0.001)
    assert cluster["cycles"] == approx(20 * M, rel=0.2)
    assert [part["share"] for part in cluster["split"]] == [None, None]
    assert {rate["value"] for rate in cluster["rates"]} == {None}
    assert re.search(r"instruction +1\.00\n.*\n +front end +no data", run.text("topdown.txt"))
    assert run.json("saved.json")["clusters"][0]["cpi"] == approx(1, rel=0.001)


def test_topdown_ends_with_the_command_for_the_same_target(run):
    start = "pmi record -e cycles -g"
    assert run.json("topdown.json")["next"] == f"{start} -- sh -c 'loop {20 * M}'"
    assert run.text("topdown.txt").endswith(f"Next: {start} -a -- loop {M}\n")
    assert run.json("idle.json")["next"] == f"{start} -C 0 -p 1"


def regions(text):
    found = re.findall(r"(\d+) steps: (\d+) (\S+)", text)
    return {(int(steps), event): int(count) for steps, count, event in found}


@pytest.mark.parametrize("access, how", [(0, "through system calls"), (1, "directly")])
def test_a_region_counts_its_own_instructions(run, access, how):
    text = run.text(f"region{access}")
    assert how in text
    counts = regions(text)
    for event in ("instructions:u", "cycles:u"):
        step = round((counts[2000, event] - counts[1000, event]) / 1000)
        assert 2 <= step <= 10
        assert counts[4 * M, event] == approx(4 * M * step, rel=0.001)
        assert 0 < counts[0, event] < 5000


def test_direct_reading_stays_out_of_the_kernel(run):
    through, directly = (regions(run.text(f"kernel{n}"))[0, "instructions:k"] for n in (0, 1))
    assert directly == 0 < through


def test_a_region_refuses_what_it_cannot_count_whole(run):
    assert "7 events do not fit" in run.attempt("many").stderr
    assert "l1d_cache is not supported" in run.attempt("lacking").stderr
