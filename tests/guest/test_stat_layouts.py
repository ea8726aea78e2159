# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi stat as perf's users know it: the kernel's events, repeats, threads and -x."""

import csv

import pytest
from pytest import approx

M = 1_000_000
WORK = f"sh -c 'loop {40 * M}; usleep 40000; dd if=/dev/zero of=/dev/null bs=1M count=1 2>&-'"
KERNELS = "task-clock,context-switches,page-faults"

SCRIPT = f"""
count() {{ name=$1; shift; attempt $name pmi stat --json -o $name.json "$@"; }}
count defaults {WORK}
attempt table pmi stat {WORK}
pmi stat -x ';' -o ours.txt -e {KERNELS},instructions:u,l1d_cache {WORK}
perf stat -x ';' -o perfs.txt -e {KERNELS},instructions:u {WORK}
count wide -a true
count detailed -d true
count grouped -e '{{r23,r8}}:u,r8:u,r8:u,r8:u,r8:u,{{r24,r8}}:u' loop {100 * M}

echo {10 * M} >next
cat >growing <<'END'
read -r n <next; echo $((n + 10000000)) >next; ulimit -n >>limits; exec loop $n
END
ulimit -Sn 777
count repeated -r 3 -e instructions:u sh growing
attempt repeated-csv pmi stat -o - --csv -r 2 -e instructions:u loop {M}
attempt failing pmi stat -r 5 sh -c 'echo >>runs; exit 3'

crowd 2 200 >pool &
until [ "$(ls /proc/$!/task | wc -l)" = 204 ]; do sleep 0.05; done
count threads --per-thread -p $! -e instructions:u -- \\
    sh -c "touch go; while grep -qs '(.*) [^Z]' /proc/$!/stat; do usleep 9000; done"
attempt no-threads pmi stat --per-thread true
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, load=None, exact=True)


def values(run, name):
    return {count["event"]: count["value"] for count in run.json(f"{name}.json")["counts"]}


def test_the_defaults_say_how_long_the_command_ran_and_waited(run):
    result, counts = run.json("defaults.json"), values(run, "defaults")
    assert counts["task-clock"] == approx(counts["cycles"], rel=0.03)
    assert counts["context-switches"] >= 3 and counts["page-faults"] > 100
    assert counts["cpu-migrations"] == 0
    metrics = {row["metric"]: row["value"] for row in result["metrics"]}
    assert metrics["cpus_used"] == approx(0.53, abs=0.05)
    busy = result["user_seconds"] + result["system_seconds"]
    assert busy == approx(counts["task-clock"] / 1e9, rel=0.1)
    assert result["user_seconds"] == approx(0.04, abs=0.008)
    for words in (" ms  task-clock", "cpus_used", " s  user time", " s  system time"):
        assert words in run.attempt("table").stderr
    assert "task-clock" not in values(run, "wide") and "user_seconds" not in run.json("wide.json")


def test_separated_fields_are_perfs(run):
    ours, perfs = (
        [line.split(";") for line in run.text(name).splitlines() if ";" in line]
        for name in ("ours.txt", "perfs.txt")
    )
    assert ours.pop()[:3] == ["<not supported>", "", "l1d_cache"]
    for our, their in zip(ours, perfs, strict=True):
        assert (len(our), our[1:3], our[4]) == (len(their), their[1:3], their[4])
        assert float(our[0]) == approx(float(their[0]), rel=0.05, abs=4)
        assert int(our[3]) == approx(int(their[3]), rel=0.05)


def test_detail_adds_the_events_that_the_core_has(run):
    added = set(values(run, "detailed")) - set(values(run, "defaults"))
    assert added == {"stall_frontend", "stall_backend"}


def test_events_in_braces_count_at_the_same_times(run):
    times = [count["running_percent"] for count in run.json("grouped.json")["counts"]]
    assert times[:1] + times[-1:] == approx([times[1], times[-2]], abs=0.01) and times[0] < 100


def test_repeats_give_the_mean_and_its_standard_error(run):
    result = run.json("repeated.json")
    (count,) = result["counts"]
    assert result["runs"] == 3 and 20 * M < count["value"] < 20.5 * M  # With the shell.
    assert count["spread_percent"] == approx(100 * 10 / 3**0.5 / 20, rel=0.02)
    assert run.text("limits").split() == ["777"] * 3
    (row,) = csv.DictReader(run.attempt("repeated-csv").stdout.splitlines())
    assert float(row["spread_percent"]) < 0.1
    assert (run.attempt("failing").status, run.text("runs")) == (3, "\n")


def test_each_thread_gets_its_own_counts(run):
    counts = run.json("threads.json")["counts"]
    assert len({count["tid"] for count in counts}) == 204
    assert {count["comm"] for count in counts} == {"crowd"}
    assert [count["value"] for count in counts[4:]] == approx([2 * M] * 200, rel=0.01)
    assert "name them with -p" in run.attempt("no-threads").stderr
