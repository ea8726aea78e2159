# SPDX-License-Identifier: MIT OR Apache-2.0
"""All that goes through perf events, on Debian's kernel: also without the module or privilege."""

import json
from collections import Counter

import pytest
from pytest import approx
from support import name_in, pmi, symbols

M = 1_000_000

SCRIPT = f"""
await() {{ until [ -e "$1" ]; do sleep 0.01; done; }}
record() {{ name=$1; shift; attempt $name pmi record -o $name.data "$@"; }}
as_user() {{ name=$1; attempt $name su user -c "$2"; }}
echo 2 >/proc/sys/kernel/perf_event_paranoid
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
echo 'loop {60 * M}; calls {20 * M}' >work

record module -e cycles:u sh work
record forced --source perf -e cycles:u -c 100000 loop {10 * M}
record module-stacks -g -e cycles:u -c 100000 calls {2 * M}
record stacks --source perf --call-graph fp -e cycles:u -c 100000 calls {2 * M}
record shallow --source perf --call-graph fp,2 -e cycles:u -c 100000 calls {2 * M}
record mixed -e '{{cycles,cpu-clock}}:u' -c 1000000 --rotate 0.1 loop {250 * M}
record faults -e page-faults dd if=/dev/zero of=/dev/null bs=4M count=1
perf stat -x, -o faults.csv -e page-faults dd if=/dev/zero of=/dev/null bs=4M count=1
record switches -g -e cs sh -c 'for i in 1 2 3 4 5; do usleep 1000; done'
record delayed -q -D 30 -e cycles:u -c 100000 sh -c 'calls {M}; loop {60 * M}'
record lossy --source perf -m 1 -e cycles:u -c 100000 \\
    sh -c 'kill -STOP $PPID; loop {100 * M}; kill -CONT $PPID'
mkdir /sys/fs/cgroup/job
record cgroup --source perf -G job -e cycles:u -c 100000 \\
    sh -c 'loop {10 * M}; echo 0 >/sys/fs/cgroup/job/cgroup.procs; exec loop {20 * M}'
record companion -e cycles --companion page-faults true
record jitter --source perf --jitter true

loop 100000000000 & one=$!
loop 100000000000 & two=$!
echo $one >thread
record thread -e cycles:u -t $one sleep 0.1
as_user stranger "pmi record -o stranger.data -p $one sleep 0.1"
kill $one $two

record off-blind --off-cpu sleep 2.5
mount -t tracefs none /sys/kernel/tracing
record off-module --off-cpu waits 120
record off-wide --off-cpu -a waits 60
sleep 100 & sleeper=$!
record off-attached --off-cpu -p $sleeper -D 100 --rotate 0.25 sleep 0.6
kill $sleeper
record off-lossy --off-cpu -m 1 sh -c 'kill -STOP $PPID; waits 40; kill -CONT $PPID; sleep 0.1'
record zeroes dd if=/dev/zero of=/dev/null bs=64k count=4000
attempt live pmi annotate --json -i zeroes.data __arch_clear_user
chmod a+r zeroes.data
as_user locked 'pmi annotate -i zeroes.data __arch_clear_user'

as_user user 'pmi record -o user.data sh work'
as_user wide 'pmi record -a -o wide.data true'
as_user top 'loop 100000000000 & pmi top --json -n 1 -d 0.2; kill $!'
as_user pool 'crowd 20 200 >pool & until [ -e ready ]; do sleep 0.01; done
    pmi record -c 100000 -o pool.data -p $! & until [ -e pool.data ]; do sleep 0.01; done
    sleep 0.02; touch go; wait $!'

rmmod pmi_samples
record unloaded sh work
as_user bare 'pmi record -g -o bare.data sh work'
record off-unloaded --off-cpu waits 120
as_user off-user 'pmi record --off-cpu -o off-user.data waits 120'
echo 25 >/proc/sys/kernel/perf_cpu_time_max_percent
echo 1000 >/proc/sys/kernel/perf_event_max_sample_rate
record limited -e cycles:u loop {20 * M}
record throttled -e cycles:u -c 50000 loop {100 * M}
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, kernel="debian", exact=True, timeout=600)


def shares(run, name, *options):
    command = ["report", "--json", "--sysroot", run.root, "-i", run / name, *options]
    return {row["symbol"]: row["percent"] for row in json.loads(pmi(*command).stdout)["rows"]}


def weight(samples):
    return sum(sample["period"] for sample in samples)


@pytest.mark.parametrize(
    ("name", "hint"), [("user", "with sudo"), ("unloaded", "modprobe"), ("bare", "modprobe")]
)
def test_without_the_privilege_or_the_module_the_shares_are_the_modules(run, name, hint):
    attempt, ours = run.attempt(name), shares(run, f"{name}.data")
    assert attempt.status == 0 and attempt.stderr.count("\n") == 2 and hint in attempt.stderr
    modules = {key: share for key, share in shares(run, "module.data").items() if share > 5}
    assert len(modules) >= 2 and {key: ours[key] for key in modules} == approx(modules, abs=2)
    metadata = run.dump(f"{name}.data").records[0]
    assert metadata["source"] == "perf"
    assert metadata["events"][0]["name"] == ("cycles" if name == "unloaded" else "cycles:u")


def test_a_fixed_period_gives_each_due_sample_and_no_made_up_skid(run):
    samples, spin = run.dump("forced.data").samples, symbols(run.root / "bin/loop")["spin"]
    assert len(samples) == approx(100, abs=1)
    assert all(int(sample["pc"], 16) in spin for sample in samples)
    assert {(s["period"], s["skid"], s["cgroup"]) for s in samples} == {(100_000, None, 1)}
    assert "skid unknown" in run.attempt("forced").stderr
    assert "Skid" not in pmi("report", "--sysroot", run.root, "-i", run / "forced.data").stdout


def test_stacks_are_the_modules(run):
    name = name_in(symbols(run.root / "bin/calls"))

    def usual(recording):
        stacks = [
            tuple(map(name, [s["stack"]["user_link"], s["pc"], *s["stack"]["user"]]))
            for s in recording.samples
        ]
        return max(stacks, key=stacks.count)

    whole = usual(run.dump("stacks.data"))
    assert len(whole) > 4 and whole[0] and whole == usual(run.dump("module-stacks.data"))
    assert usual(run.dump("shallow.data")) == whole[:4]
    assert run.dump("shallow.data").samples[-2]["stack"]["truncated"]


def test_the_module_and_perf_events_fill_one_recording(run):
    files = [run.dump(path.name) for path in sorted(run.share.glob("mixed.data.0*"))]
    assert len(files) > 1 and sum(file.summary["filtered"] for file in files) < 10
    for event in ("cycles:u", "cpu-clock:u"):
        samples = [s for file in files for s in file.samples if s["event"] == event]
        assert weight(samples) == approx(250 * M, rel=0.03)
        assert shares(run, "mixed.data", "-e", event)["spin"] > 99


def test_every_fault_and_switch_is_a_sample_by_default(run):
    counted = run.perf_count("faults.csv")
    samples = run.dump("faults.data").samples
    assert len(samples) == weight(samples) == approx(counted, abs=5) and counted > 20
    assert len(run.dump("switches.data").samples) >= 10
    assert "schedule" in max(shares(run, "switches.data").items(), key=lambda row: row[1])[0]


def test_a_delay_leaves_out_the_start_but_not_what_was_forked_then(run):
    recording = run.dump("delayed.data")
    assert (run.attempt("delayed").status, run.attempt("delayed").stderr) == (0, "")
    assert shares(run, "delayed.data")["spin"] > 99
    (start, *_) = (r["time"] for r in recording.records if r["type"] == "comm" and r["exec"])
    assert recording.samples[0]["time"] - start == approx(30 * M, rel=0.05)
    assert recording.summary["filtered"] > 250


def test_losses_and_throttling_are_counted_and_shown(run):
    recording = run.dump("lossy.data")
    lost = sum(record["count"] for record in recording.records if record["type"] == "lost")
    assert lost == recording.summary["lost"] > 800
    assert recording.summary["overflows"] == approx(1000, abs=10)
    assert run.dump("throttled.data").summary["throttled"] > 5
    assert "the kernel paused sampling" in run.attempt("throttled").stderr
    assert run.dump("limited.data").records[0]["events"][0]["period"] == 1000


def test_a_cgroup_or_a_thread_is_sampled_alone(run):
    assert len(run.dump("cgroup.data").samples) == approx(200, abs=3)
    assert {s["tid"] for s in run.dump("thread.data").samples} == {int(run.text("thread"))}


def test_each_thread_of_a_growing_pool_is_sampled_once(run):
    recording = run.dump("pool.data")
    late = {r["tid"] for r in recording.records if r["type"] == "comm" and r["name"] == "late"}
    assert run.attempt("pool").status == 0 and len(late) == int(run.text("pool")) > 10
    total = weight(sample for sample in recording.samples if sample["tid"] in late)
    assert total == approx(len(late) * 2 * M, rel=0.05)


def test_top_shows_an_ordinary_user_their_own_processes(run):
    attempt = run.attempt("top")
    assert "your own processes" in attempt.stderr
    first = json.loads(attempt.stdout)["rows"][0]
    assert first["symbol"] == "spin" and first["percent"] > 95


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wide", "to sample every task, run it with sudo"),
        ("stranger", "another user's process"),
        ("companion", "only the PMU's events, and not page-faults"),
        ("jitter", "--jitter needs the module"),
    ],
)
def test_a_refusal_names_its_cause(run, name, words):
    assert run.attempt(name).status == 1 and words in run.attempt(name).stderr


def test_the_running_kernels_code_is_annotated(run):
    instructions = run.json("live.out")["instructions"]
    assert all(row["text"] for row in instructions) and "ret" in [r["text"] for r in instructions]
    hot = [row["text"] for row in instructions if row["percent"] > 10]
    assert any(text.startswith("sttr xzr") for text in hot), hot
    assert "/proc/kcore takes sudo" in run.attempt("locked").stderr


def times(run, name, *options):
    """Nanoseconds by thread and state."""
    command = ["report", "--json", "--by", "tid,state", "-i", run / f"{name}.data", *options]
    found = {}
    for row in json.loads(pmi(*command).stdout)["rows"]:
        found.setdefault(row["tid"], Counter())[row["state"]] = row["weight"]
    return found


def workers(run, name):
    """By name: the id, and the life, running time and waiting time that the kernel gave."""
    lines = map(str.split, run.attempt(name).stdout.splitlines())
    return {name: tuple(map(int, (tid, *rest))) for tid, name, *rest in lines}


def under(run, name, function, *options):
    """The nanoseconds of the folded stacks that have `function`."""
    command = ["export", "-f", "folded", "--sysroot", run.root, "-i", run / f"{name}.data"]
    lines = (line.rsplit(" ", 1) for line in pmi(*command, *options).stdout.splitlines())
    return sum(int(weight) for stack, weight in lines if function in stack.split(";"))


@pytest.mark.parametrize("name", ["off-module", "off-unloaded", "off-user", "off-wide"])
def test_running_and_blocked_time_add_up_to_each_threads_life(run, name):
    ours, threads = times(run, name), workers(run, name)
    assert len(threads) == 4 and 0 not in ours
    for tid, life, ran, waited in threads.values():
        assert ours[tid].total() == approx(life, rel=0.02)
        assert ours[tid]["running"] == approx(ran, abs=life * 0.02)
        # An ordinary user sees no wake-ups, but the spinner has none.
        if name != "off-user" or tid == threads["spinner"][0]:
            assert ours[tid]["waiting"] == approx(waited, abs=life * 0.02)


@pytest.mark.parametrize("name", ["off-module", "off-unloaded"])
def test_wall_clock_time_lands_in_the_right_stacks(run, name):
    ours, threads = times(run, name), workers(run, name)
    assert run.dump(f"{name}.data").summary["lost"] == 0
    tid, life, *_ = threads["spinner"]
    assert under(run, name, "spin", "--tid", tid) == approx(life, rel=0.1)
    short, long = (under(run, name, f, "--state", "asleep") for f in ("short_nap", "long_nap"))
    assert long == approx(3 * short, rel=0.02)
    assert short + long == approx(ours[threads["sleeper"][0]]["asleep"], rel=0.02)
    blocked = sum(ours[threads[side][0]]["asleep"] for side in ("left", "right"))
    assert under(run, name, "take_lock", "--state", "asleep") == approx(blocked, rel=0.02)
    assert blocked > life / 4


def test_a_blocked_row_names_the_cause_and_not_the_scheduler(run):
    assert (
        next(iter(shares(run, "off-module.data", "--state", "waiting", "-c", "spinner"))) == "burn"
    )
    for comm, word in (("sleeper", "nanosleep"), ("left", "futex")):
        assert word in next(iter(shares(run, "off-module.data", "--state", "asleep", "-c", comm)))


def test_what_could_not_be_seen_is_said_and_not_guessed(run):
    def header(name):
        return pmi("report", "-i", run / f"{name}.data").stdout.split("\n\n")[0]

    assert list(shares(run, "off-user.data", "--by", "symbol", "--state", "asleep")) == [
        "[no stack]"
    ]
    assert "[no stack]" in header("off-user") and "tracefs" in header("off-blind")
    assert "sudo" not in header("off-module")


def test_a_long_sleep_is_written_as_it_goes_on_and_is_cut_by_time(run):
    ((_, whole),) = times(run, "off-blind").items()
    assert whole["asleep"] == approx(2500 * M, rel=0.02)
    assert (
        sum(s["counts"].get("asleep", 0) > 100 * M for s in run.dump("off-blind.data").samples) == 3
    )
    ((_, part),) = times(run, "off-blind", "--time", "30%-50%").items()
    assert part == {"asleep": approx(whole.total() / 5, rel=0.01)}


def test_a_thread_that_sleeps_throughout_is_in_every_file_after_the_delay(run):
    ((_, whole),) = times(run, "off-attached").items()
    assert whole == {"asleep": approx(500 * M, rel=0.1)}
    first = run.dump("off-attached.data.000001").samples
    assert sum(sample["counts"]["asleep"] for sample in first) == approx(150 * M, rel=0.1)


def test_time_around_lost_switches_is_unknown(run):
    assert run.dump("off-lossy.data").summary["lost"] > 10
    ours = times(run, "off-lossy")
    assert sum(thread["unknown"] for thread in ours.values()) > 20 * M
    for tid, life, ran, _ in workers(run, "off-lossy").values():
        thread = ours.get(tid, Counter())
        assert thread["running"] < ran + 2 * M and thread.total() < life + 50 * M


def test_without_a_pmu_time_is_sampled_and_the_kernels_events_are_counted(guest):
    script = f"""
        attempt record pmi record loop {100 * M}
        attempt stat pmi stat --json -o stat.json loop {M}
    """
    run = guest(script, cpu="neoverse-n1,pmu=off", exact=True)
    assert "sampling cpu-clock" in run.attempt("record").stderr
    assert weight(run.dump().samples) == approx(100 * M, rel=0.05)
    assert shares(run, "pmi.data")["spin"] > 97
    assert "no Arm PMU" in run.attempt("stat").stderr
    assert run.json("stat.json")["counts"][0]["value"] == approx(M, rel=0.5)
