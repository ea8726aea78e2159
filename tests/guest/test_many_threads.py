# SPDX-License-Identifier: MIT OR Apache-2.0
"""-p on a process with more threads than we may open files, and more starting meanwhile."""

import pytest
from pytest import approx

MOST = 1000
SCRIPT = r"""
await() {{ until [ -e "$1" ]; do sleep 0.01; done; }}
ulimit -n 1024
crowd {threads} {most} >pool &
server=$!
await ready
pmi record -e cycles:u -p $server &
recorder=$!
await pmi.data
ls /proc/$recorder/fd >descriptors
pmi stat --json -o stat.json -e instructions:u -p $server 2>notes -- \
    sh -c "touch go; while grep -qs '(.*) [^Z]' /proc/$server/stat; do usleep 9000; done"
wait $recorder
"""


@pytest.fixture(scope="module", params=[1100, pytest.param(10_000, marks=pytest.mark.extended)])
def run(guest, request):
    return guest(SCRIPT.format(threads=request.param, most=MOST), exact=True, timeout=900)


def test_the_recorder_needs_no_descriptor_for_each_thread(run):
    assert len(run.text("descriptors").split()) < 40


def test_every_thread_that_starts_meanwhile_is_logged_and_no_stranger_is(run):
    recording = run.dump()
    late = {r["tid"] for r in recording.records if r["type"] == "comm" and r["name"] == "late"}
    assert len(late) == int(run.text("pool")) > 10 and recording.summary["sideband_lost"] == 0
    assert len({r["pid"] for r in recording.records if "pid" in r}) == 1


def test_stat_counts_every_thread_once(run):
    (count,) = run.json("stat.json")["counts"]
    assert count["value"] == approx(int(run.text("pool")) * 2_000_000, abs=1_000_000)
    assert int(run.text("pool")) < MOST, "the pool must be growing still"
    assert "left out" not in run.text("notes")
