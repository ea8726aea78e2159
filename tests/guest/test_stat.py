# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi stat, against a loop of known length and against perf. No module is loaded."""

import csv
import json

import pytest
from pytest import approx

M = 1_000_000
TEN = ",".join(["cycles:u", "instructions:u"] * 5)
ODD_NAME = '=a,"b"\x1b[31m'

ONE_CPU = f"""
count() {{ name=$1; shift; attempt $name pmi stat --json -o $name.json "$@"; }}
echo 2 >/proc/sys/kernel/perf_event_paranoid

count loop -e instructions:u,Cycles:u,r08:k,17 -- loop {50 * M}
perf stat -x, -o perf.csv -e instructions:u,cycles:u -- loop {50 * M}
count children -e instructions:u -- sh -c 'loop {20 * M} & loop {30 * M}; wait'
count ten -e {TEN} -- loop {300 * M}
count brief -e {TEN} -- loop 1000
count lacking -e cpu:u -e l1d_cache -- loop {M}
count defaults -- loop {M}
count system -a -e instructions:u -- loop {50 * M}
perf stat -a -o /dev/null -e cycles:D,r8:D,r8:D,r8:D -- \
    pmi stat --json -o crowded.json -e cpu:u -- loop {200 * M}

mkfifo go
sh -c 'read x <go; exec loop {40 * M}' &
count pid -p $! -e instructions:u -- \\
    sh -c "echo >go; while grep -qs '(.*) [^Z]' /proc/$!/stat; do usleep 9000; done"
sh -c 'read x <go; exec loop {40 * M}' &
target=$!
pmi stat --json -I 1000 -p $target -e instructions:u -o until_exit.json &
until [ -s until_exit.json ]; do usleep 100000; done
echo >go
wait

count burst -I 20 -e cycles:u --alarm 'instructions / seconds > 1e9' --alarm 'cycles > 10M' -- \
    sh -c 'usleep 100000; loop {100 * M}; usleep 100000'
count metric -e cycles:u --alarm 'CPI:u > 0.9' --alarm 'cpi:u > 1.1' -- loop {M}
count three -a -I 10 --interval-count 3 -e cycles
count timeout --timeout 50 -e instructions:u -- loop {10**12}
pmi stat --json -I 100 -o interrupted.json -e cycles &
until [ -s interrupted.json ]; do usleep 50000; done
kill -INT $!
wait $!

cd /sys/fs/cgroup; mkdir web db db/inner idle; cd /tmp
cat >in_cgroups <<'END'
(echo 0 >/sys/fs/cgroup/web/cgroup.procs; exec loop {20 * M}) &
(echo 0 >/sys/fs/cgroup/db/inner/cgroup.procs; exec loop {60 * M}) &
wait
END
count cgroups -G web,/sys/fs/cgroup/db,/web,/ -e instructions:u -- sh in_cgroups
count all_cgroups --per-cgroup -e instructions:u -- sh in_cgroups

attempt no_vm pmi stat --per-vm true
vmm spin 0x10000 60000 -name one & one=$!
vmm user 0x10000 60000 -name 'guest==a,,"b"\x1b[31m' & two=$!
for vm in $one $two; do until ls -l /proc/$vm/fd | grep -q vcpu; do usleep 1000; done; done
count vms --per-vm -e instructions:kG,instructions:uG --timeout 100
attempt vms_csv pmi stat --csv --per-vm -p $two -e cycles --timeout 10
attempt vms_table pmi stat --per-vm -e cycles --timeout 10
kill $one $two
wait

attempt table pmi stat -e cpu:u,l1d_cache --alarm 'ipc > 0.5' -- loop {M}
attempt scaled pmi stat -e {TEN} -- loop {50 * M}
attempt csv pmi stat -o - --csv -e cycles:u,instructions:u,l1d_cache --alarm 'cpi < 2' -- loop {M}
echo '[{{"EventName": "MINE", "EventCode": "0x08"}}]' >mine.json
count file --event-file mine.json -e mine:u -- loop {M}
echo earlier >kept.json
count kept -e nonsense -- true
cp kept.json kept.after_failure
count kept -- sh -c 'exit 7'

attempt user su user -c 'pmi stat --json -o - -- loop {M}'
attempt user_kernel su user -c 'pmi stat -e cycles -- touch ran'
attempt user_system su user -c 'pmi stat -a -e cycles:u -- touch ran'
attempt absent pmi stat -e l1d_cache -- touch ran
attempt typo pmi stat -e cylces -- touch ran
attempt no_pid pmi stat -p 99999 -- touch ran
attempt no_cpu pmi stat -C 5 -- touch ran
attempt no_cgroup pmi stat -G nowhere -- touch ran
attempt no_program pmi stat -- nowhere
attempt deaf_alarm pmi stat --alarm 'l1d_mpki > 1' -- touch ran
attempt bad_alarm pmi stat --alarm cpi -- touch ran
attempt no_folder pmi stat -o /nowhere/file -- touch ran
attempt full pmi stat -o /dev/full -- true
"""

TWO_CLUSTERS = f"""
count() {{ name=$1; shift; attempt $name pmi stat --json -o $name.json "$@"; }}
echo 'taskset 1 loop {20 * M}; taskset 2 loop {60 * M}' >both
count sum -e instructions:u -- sh both
count times --per-cluster -e task-clock -- sh both
count clusters --per-cluster -e instructions:u -- sh both
count cpus -A -e instructions:u -- sh both
count one_side -e instructions:u -- taskset 2 loop {60 * M}
count ten --per-cluster -e {TEN} -- sh -c 'taskset 1 loop {100 * M}; taskset 2 loop {200 * M}'
count chosen -C 1 --per-cpu -e instructions:u -- sh both
count offline -a -e cycles -- sh -c 'echo 0 >/sys/devices/system/cpu/cpu1/online'
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(ONE_CPU, load=None, exact=True)


@pytest.fixture(scope="module")
def clusters(guest):
    return guest(TWO_CLUSTERS, load=None, exact=True, machine="clusters")


def values(run, name, key="event"):
    return {count[key]: count["value"] for count in run.json(f"{name}.json")["counts"]}


def lines(run, name):
    *intervals, total = map(json.loads, run.text(f"{name}.json").splitlines())
    assert {line["type"] for line in intervals} == {"interval"} and total["type"] == "total"
    return intervals, total


def test_counts_agree_with_the_loop_and_with_perf(run):
    ours = values(run, "loop")
    assert list(ours) == ["instructions:u", "Cycles:u", "r08:k", "17"]
    assert 50 * M <= ours["instructions:u"] < 50 * M + 1000
    rows = csv.reader(run.text("perf.csv").splitlines())
    perf = [int(row[0]) for row in rows if row and row[0].isdigit()]
    assert [ours["instructions:u"], ours["Cycles:u"]] == approx(perf, rel=0.001)
    # The kernel's part includes freeing the tool's own forked image, so perf's is another.
    assert 0 < ours["r08:k"] < M
    assert ours["17"] == approx(ours["instructions:u"] + ours["r08:k"], rel=0.001)
    metrics = {row["metric"]: row["value"] for row in run.json("loop.json")["metrics"]}
    assert metrics == approx({"cpi:u": 1, "ipc:u": 1}, rel=0.001)


@pytest.mark.parametrize(
    "name, expected", [("children", 50), ("system", 50), ("pid", 40), ("file", 1)]
)
def test_each_target_gets_its_instructions(run, name, expected):
    assert list(values(run, name).values()) == approx([expected * M], rel=0.01)


def test_ten_events_on_six_counters_all_appear_scaled(run):
    result = run.json("ten.json")
    assert [count["event"] for count in result["counts"]] == TEN.split(",")
    for count in result["counts"]:
        assert count["value"] == approx(300 * M, rel=0.02)
        assert count["raw"] == approx(count["value"] * count["running_percent"] / 100, rel=0.001)
        assert count["status"] == "scaled" and count["running_percent"] < 95
    first, second = result["counts"][:2]
    assert first["running_percent"] == approx(second["running_percent"], abs=0.01)
    assert result["metrics"][0]["value"] == approx(1, rel=0.001)


def test_an_event_that_never_had_a_turn_is_null_and_named(run):
    starved = [c for c in run.json("brief.json")["counts"] if c["status"] == "not-counted"]
    assert starved and {count["value"] for count in starved} == {None}
    assert "never had a counter" in run.attempt("brief").stderr


def test_groups_shrink_to_the_counters_that_others_leave(run):
    counts = run.json("crowded.json")["counts"]
    assert [count["value"] for count in counts] == approx([200 * M, 200 * M, 0, 0], rel=0.02)
    assert {count["status"] for count in counts} == {"scaled"}


def test_an_event_that_the_core_lacks_is_null_and_named(run):
    result = run.json("lacking.json")
    assert [count["status"] for count in result["counts"]] == ["counted"] * 4 + ["unsupported"]
    assert result["counts"][4]["value"] is None
    assert "not supported: l1d_cache" in run.attempt("lacking").stderr
    assert [row["value"] for row in result["metrics"] if "stall" in row["metric"]] == [None, None]
    assert list(values(run, "defaults")) == [
        *("cycles", "instructions"),
        *("task-clock", "context-switches", "cpu-migrations", "page-faults"),
    ]


def test_a_pid_is_counted_until_it_exits(run):
    _, total = lines(run, "until_exit")
    assert total["counts"][0]["value"] == approx(40 * M, rel=0.01)


def test_intervals_add_up_and_alarms_ring_in_the_burst_alone(run):
    intervals, total = lines(run, "burst")
    counts = [line["counts"][0]["value"] for line in intervals]
    assert sum(counts) == total["counts"][0]["value"] == approx(100 * M, rel=0.01)
    assert [line["seconds"] for line in intervals[1:-1]] == approx(
        [0.02] * (len(intervals) - 2), abs=0.008
    )
    assert [count["event"] for count in total["counts"]] == ["cycles:u", "instructions"]
    ringing = 0
    for line, count in zip(intervals, counts, strict=False):
        alarms = [alarm["value"] for alarm in line["alarms"] if alarm["alarm"] == "cycles > 10M"]
        assert alarms == ([count] if count > 10 * M else [])
        ringing += len(alarms)
    assert 4 <= ringing <= 6 and len(intervals) >= 14
    assert run.attempt("burst").stderr.count("cycles > 10M") == ringing


def test_an_alarm_brings_the_events_of_its_metric(run):
    result = run.json("metric.json")
    assert [count["event"] for count in result["counts"]] == ["cycles:u", "instructions:u"]
    assert result["alarms"] == [{"alarm": "CPI:u > 0.9", "value": approx(1, 1e-3), "limit": 0.9}]


def test_a_count_or_a_timeout_or_ctrl_c_ends_the_run(run):
    assert len(lines(run, "three")[0]) == 3
    assert run.attempt("timeout").status == 0
    assert values(run, "timeout")["instructions:u"] == approx(50 * M, rel=0.2)
    assert lines(run, "interrupted")[1]["counts"][0]["value"] > 0


def test_each_cgroup_gets_its_own_counts(run):
    expected = {"/web": 20 * M, "/db": 60 * M}
    assert values(run, "cgroups", "cgroup") == approx(expected | {"/": 80 * M}, rel=0.01)
    assert values(run, "all_cgroups", "cgroup") == approx(expected | {"/idle": 0}, rel=0.001)


def test_each_vm_gets_its_own_counts(run):
    counts = {(c["vm"], c["event"]): c["value"] for c in run.json("vms.json")["counts"]}
    assert counts["one", "instructions:kG"] == approx(50 * M, rel=0.25)
    assert counts[ODD_NAME, "instructions:uG"] == approx(50 * M, rel=0.25)
    assert counts["one", "instructions:uG"] == counts[ODD_NAME, "instructions:kG"] == 0


def test_a_vms_name_stays_text(run):
    (row,) = csv.DictReader(run.attempt("vms_csv").stdout.splitlines())
    assert row["vm"] == '\'=a,"b"\\u{1b}[31m'
    assert 'vm =a,"b"\\u{1b}[31m, pid' in run.attempt("vms_table").stdout


def test_the_table_shows_counts_metrics_and_scaling(run):
    rows = [" ".join(line.split()) for line in run.attempt("table").stderr.splitlines()]
    assert rows[2].startswith("1,000,0") and rows[2].endswith(" instructions:u")
    assert {"not supported l1d_cache", "1.000 cpi:u", "no data backend_stall_ratio:u"} < set(rows)
    assert rows[-2].endswith("ipc > 0.5 (it is 1.000)")
    assert run.attempt("scaled").stderr.count("% of the time") == 10


def test_csv_has_a_row_for_each_count_metric_and_alarm(run):
    rows = {row["name"]: row for row in csv.DictReader(run.attempt("csv").stdout.splitlines())}
    assert [row["kind"] for row in rows.values()] == ["count"] * 3 + ["metric"] * 2 + ["alarm"]
    assert int(rows["instructions:u"]["value"]) == approx(M, rel=0.001)
    assert (rows["l1d_cache"]["value"], rows["l1d_cache"]["status"]) == ("", "unsupported")
    assert float(rows["cpi < 2"]["value"]) == approx(1, rel=0.001)


def test_an_earlier_file_is_kept_and_the_status_is_the_commands(run):
    assert run.text("kept.after_failure") == run.text("kept.json.old") == "earlier\n"
    assert run.attempt("kept").status == 7 and values(run, "kept")["cycles"] > 0
    assert run.attempt("no_program").status == 127


def test_without_privilege_the_defaults_count_user_mode(run):
    result = run.attempt("user")
    counts = {count["event"]: count["value"] for count in json.loads(result.stdout)["counts"]}
    assert counts.pop("task-clock:u") > M and counts.pop("page-faults:u") > 0
    assert counts == approx({"cycles:u": M, "instructions:u": M}, rel=0.001)
    assert "user mode alone" in result.stderr


@pytest.mark.parametrize(
    "name, words",
    [
        ("user_kernel", "add `:u`"),
        ("user_system", "CAP_PERFMON"),
        ("absent", "not supported on these CPUs: l1d_cache"),
        ("typo", "did you mean `cycles`"),
        ("no_pid", "no such process: 99999"),
        ("no_cpu", "CPU 5 is not online"),
        ("no_cgroup", "there is no cgroup nowhere"),
        ("no_vm", "no KVM guest is running"),
        ("no_program", "cannot run nowhere"),
        ("deaf_alarm", "could never ring"),
        ("bad_alarm", "EXPRESSION > LIMIT"),
        ("no_folder", "cannot write /nowhere/file"),
        ("full", "No space left"),
    ],
)
def test_a_refusal_names_its_cause_and_runs_nothing(run, name, words):
    result = run.attempt(name)
    assert result.status != 0 and words in result.stderr
    assert not (run / "ran").exists()


def test_time_on_another_cluster_is_not_mistaken_for_multiplexing(clusters):
    little, big = "armv8_cortex_a53", "armv8_cortex_a72"
    assert values(clusters, "sum") == approx({"instructions:u": 80 * M}, rel=0.02)
    assert values(clusters, "one_side") == approx({"instructions:u": 60 * M}, rel=0.02)
    by_cluster = values(clusters, "clusters", "cluster")
    assert by_cluster == approx({little: 20 * M, big: 60 * M}, rel=0.05)
    times = values(clusters, "times", "cluster")
    assert times == approx({little: 20 * M, big: 60 * M}, abs=6 * M)
    for name in ("sum", "one_side", "clusters", "cpus"):
        assert {c["status"] for c in clusters.json(f"{name}.json")["counts"]} == {"counted"}
    for count in clusters.json("ten.json")["counts"]:
        assert count["status"] == "scaled"
        assert count["value"] == approx({little: 100 * M, big: 200 * M}[count["cluster"]], rel=0.1)


def test_each_cpu_gets_its_own_counts(clusters):
    assert values(clusters, "cpus", "cpu") == approx({0: 20 * M, 1: 60 * M}, rel=0.05)
    assert values(clusters, "chosen", "cpu") == approx({1: 60 * M}, rel=0.05)
    assert clusters.attempt("chosen").stderr == ""


def test_a_cpu_that_goes_offline_is_named(clusters):
    assert "CPU 1 went offline" in clusters.attempt("offline").stderr


def test_a_cluster_without_a_pmu_is_unsupported_and_not_zero(guest):
    script = """
        pmi stat -a --per-cluster -e cycles --json -o clusters.json true
        attempt sum pmi stat -a -e cycles --json -o sum.json true
    """
    run = guest(script, load=None, machine="clusters", dts="/ { /delete-node/ pmu-1; };")
    counts = values(run, "clusters", "cluster")
    assert counts["armv8_cortex_a53"] > 0 and counts["no PMU"] is None
    assert run.json("sum.json")["counts"][0]["status"] == "partial"
    assert "not supported on some CPUs: cycles" in run.attempt("sum").stderr


def test_without_a_pmu_each_command_names_the_cause(guest):
    commands = {"stat": "-e cycles", "topdown": "", "amu": ""}
    script = "".join(f"attempt {name} pmi {name} {commands[name]} true\n" for name in commands)
    run = guest(script, load=None, cpu="neoverse-n1,pmu=off", smp=1)
    for name in commands:
        assert run.attempt(name).status == 1 and "no Arm PMU" in run.attempt(name).stderr
