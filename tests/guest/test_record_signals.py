# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi record on two free-running CPUs: signals at any moment, -C, and hotplug."""

import json

import pytest
from support import pmi

ROUNDS = 8

# Forks and a small ring keep both kinds of ring wrapping when the signal comes.
INTERRUPT = r"""
await() { until [ -e "$1" ]; do sleep 0.01; done; }
taskset 2 loop 1000000000000 &
spinner=$!
sh -c 'while :; do loop 100000; done' &
forker=$!
for round in $(seq $rounds); do
    for signal in INT TERM KILL; do
        name=$signal-$round
        pmi record -a -g -e cycles:u -c 200000 --ring-size 16K -o $name.data 2>/dev/null &
        await $name.data
        sleep 0.0$((round % 10))
        kill -$signal $!
        attempt $name wait $!
    done
done
kill $forker
"""

REST = r"""
pmi record -e cycles:u -o command.data sh -c 'touch started; exec sleep 1000' 2>/dev/null &
await started
kill -TERM $!
attempt command wait $!

pmi record -e cycles:u -o stubborn.data sh -c '
    trap "touch asked" TERM; touch trapped; while :; do sleep 0.01; done' 2>/dev/null &
await trapped
kill -INT $!
await asked
kill -INT $!
attempt stubborn wait $!

pmi record -e cycles:u -C 1 -o second.data &
await second.data
until pmi dump -i second.data 2>/dev/null | grep -q ' sample '; do sleep 0.05; done
kill -INT $!
wait $!
kill $spinner

cp /bin/loop afterwards
pmi record -a -e cycles:u -o hotplug.data &
await hotplug.data
echo 0 >/sys/devices/system/cpu/cpu1/online
echo 1 >/sys/devices/system/cpu/cpu1/online
until pmi dump -i hotplug.data 2>/dev/null | grep -q ' mmap .* /tmp/afterward[s]'; do
    taskset 2 ./afterwards 1000000
    sleep 0.2
done
kill -INT $!
wait $!

attempt instructions pmi record -e instructions:u -o instructions.data loop 1000000
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(f"rounds={ROUNDS}\n{INTERRUPT}{REST}")


def check_interrupted(run, rounds):
    samples = 0
    for name in (f"{signal}-{n + 1}" for signal in ("INT", "TERM") for n in range(rounds)):
        summary = run.dump(f"{name}.data").summary
        assert run.attempt(name).status == 0 and summary["complete"]
        samples += summary["samples"]
    assert samples > 0


def check_killed(run, rounds):
    for n in range(rounds):
        result = pmi("dump", "--json", "-i", run / f"KILL-{n + 1}.data", check=False)
        assert result.returncode == 1 and "is incomplete" in result.stderr
        *records, summary = map(json.loads, result.stdout.splitlines())
        assert summary["samples"] == sum(record["type"] == "sample" for record in records)
        assert not summary["complete"]


def test_an_interrupted_recording_is_complete(run):
    check_interrupted(run, ROUNDS)


def test_a_killed_recorder_leaves_a_readable_file(run):
    check_killed(run, ROUNDS)


@pytest.mark.extended
def test_hundreds_of_signals_leave_no_corrupt_file(guest):
    run = guest(f"rounds=100\n{INTERRUPT}", timeout=1500)
    check_interrupted(run, 100)
    check_killed(run, 100)


def test_a_signal_ends_the_command_too_and_a_second_insists(run):
    assert [run.attempt(name).status for name in ("command", "stubborn")] == [143, 137]
    assert run.dump("command.data").summary["complete"]
    assert run.dump("stubborn.data").summary["complete"]


def test_only_the_named_cpu_is_sampled(run):
    recording = run.dump("second.data")
    assert recording.records[0]["cpus"] == [1]
    assert {sample["cpu"] for sample in recording.samples} == {1}


def test_processes_are_logged_again_on_a_cpu_that_was_offline(run):
    recording = run.dump("hotplug.data")
    assert any(record.get("path") == "/tmp/afterwards" for record in recording.records)
    assert recording.summary["sideband_lost"] >= 1


def test_instructions_without_icount_are_an_error(run):
    attempt = run.attempt("instructions")
    assert attempt.status == 1 and "instructions:u is not supported on CPUs 0-1" in attempt.stderr
    assert not (run / "instructions.data").exists()
