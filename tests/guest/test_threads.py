# SPDX-License-Identifier: MIT OR Apache-2.0
"""Attaching to a process with many threads, and to a machine that a real-time task holds."""

from collections import Counter

import pytest
from pytest import approx
from support import namer

LENGTH = 300_000
PERIOD = 100_000


def attach(threads, gap_ns):
    return f"""
    ulimit -n 1024
    ordinary pool {threads} {LENGTH} {gap_ns} 0 >made &
    pool=$!
    until [ -e ready ]; do sleep 0.01; done
    pmi record -e cycles:u -c {PERIOD} -p $pool -- sh -c "
        sleep 0.1; kill -USR1 $pool; until [ -s made ]; do sleep 0.1; done"
    """


def samples_by_thread(run):
    function = namer(run, "ordinary")
    return Counter(s["tid"] for s in run.dump().samples if function(s["pc"]) == "first")


@pytest.mark.parametrize(
    "threads, gap_ns",
    [(1000, 200_000), pytest.param(10_000, 2_000_000, marks=pytest.mark.extended)],
)
def test_every_thread_is_followed_once_also_those_that_start_meanwhile(guest, threads, gap_ns):
    run = guest(attach(threads, gap_ns), exact=True, memory_mib=2048, timeout=900)
    made, seen = int(run.text("made")), samples_by_thread(run)
    assert made > threads + 100
    assert len(seen) == made
    assert set(seen.values()) <= {2, 3, 4}
    assert seen.total() == approx(made * LENGTH / PERIOD, rel=0.01)


def test_a_real_time_spinner_is_sampled_and_holds_up_no_request(guest):
    script = """
    echo -1 >/proc/sys/kernel/sched_rt_runtime_us
    # The scheduler sometimes leaves a kernel worker behind the spinner. Here it must.
    echo 2 >/sys/devices/virtual/workqueue/cpumask
    taskset -p 1 $$
    taskset 2 ordinary fifo 0 1000000 0 0 &
    until [ -e ready ]; do sleep 0.01; done
    stopwatch time read_samples 100000 20 >samples
    echo $! >spinner
    kill -9 $!
    """
    run = guest(script, exact=True, smp=2)
    assert f"pid {int(run.text('spinner'))} " in run.text("samples")
    # Emulated time. The scheduler lets an ordinary thread onto that CPU once a second.
    assert int(run.text("time").split()[0]) < 200_000_000
