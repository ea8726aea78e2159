# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi record's flags, status and files, pmi dump, and the examples, against a known loop."""

import json
import re
from statistics import mean

import pytest
from pytest import approx
from support import pmi, symbols, usual_rate

SCRIPT = r"""
exact="--max-overhead 100 -e cycles:u -c 10000"
attempt basic pmi record $exact -- loop 1000000
pmi dump --json >basic.json
pmi record $exact --jitter -o jitter.data loop 4000000
pmi record -e cycles:u -F 20000 --max-overhead 100 -o rate.data loop 40000000
pmi record -e cycles:u -o default.data true
attempt governed pmi record -e cycles:u -c 1000 --max-overhead 5 -o governed.data loop 40000000
pmi record $exact -e instructions:u -o two.data loop 1000000
pmi record $exact --companion instructions:u -o companion.data loop 1000000
pmi record $exact --window 1000 -o window.data loop 1000000
pmi record $exact -e r08:u --window 1000 -o window-list.data loop 1000000
pmi record $exact --guest -o guest.data vmm user 0x10000 5
pmi record $exact -g -o deep.data pmi events >/dev/null
pmi record $exact --stack-depth 1 -o shallow.data pmi events >/dev/null
attempt small pmi record --max-overhead 100 -e cycles:u -c 1000 --ring-size 4K -o small.data \
    sh -c 'kill -STOP $PPID; loop 1000000; kill -CONT $PPID'
pmi record $exact -o - sh -c 'echo noise; loop 1000000' | pmi dump --json -i - >piped.json
echo '[{"EventName": "TICKS", "EventCode": "0x11"}]' >events.json
pmi record --max-overhead 100 --event-file events.json -e ticks:u -c 10000 -o named.data \
    loop 1000000

attempt failing pmi record $exact -o failing.data sh -c 'exit 7'
attempt crashing pmi record $exact -o crashing.data sh -c 'kill -SEGV $$'
echo first >kept.data
echo older >kept.data.old
attempt missing pmi record $exact -o kept.data no-such-program
attempt lacking pmi record -e l1d_cache:u -o kept.data touch ran
attempt greedy pmi record -e r8:u,r8:u,r8:u,r8:u,r8:u,r8:u,r8:u -o kept.data touch ran
attempt nobody pmi record -p 4000000 -o kept.data
attempt nowhere pmi record -C 9 -o kept.data
attempt no-cgroup pmi record --cgroup nothing -o kept.data
attempt no-folder pmi record $exact -o nothing/pmi.data touch ran
attempt long-window pmi record -c 100 --window 100 -o kept.data touch ran
attempt two-guests pmi record -e cycles,instructions --guest -o kept.data touch ran
attempt pcsr pmi record --source pcsr -a -o kept.data touch ran
attempt unprivileged su user -c 'pmi record --source overflow -o kept.data touch ran'
attempt unlisted pmi record -e r99:u -o unlisted.data loop 1000000
attempt preset pmi record -e cycles:u,branch:u -o preset.data true

echo earlier >sudo.data
SUDO_UID=1000 SUDO_GID=1000 pmi record $exact -o sudo.data loop 20000000
stat -c '%u %g %a' sudo.data >sudo.mode
{ pmi dump -i sudo.data 2>head.err; echo $? >head.status; } | head -n 1 >head.out

mkdir full
mount -t tmpfs -o size=64k tmpfs full
attempt full pmi record --max-overhead 100 -e cycles:u -c 1000 -o full/pmi.data loop 10000000
cp full/pmi.data full.data

attempt rust-example hottest_pcs 100000 loop 10000000
loop 100000000000 &
echo $! >spinner
attempt c-example read_samples 100000 200
dd if=/dev/pmi_samples bs=64k count=3 | pmi dump --json -i - >raw.json
kill $!
ls -A >listing
rmmod pmi_samples
attempt unloaded pmi record --source overflow true
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, exact=True)


@pytest.fixture(scope="module")
def spin(run):
    return symbols(run.root / "bin/loop")["spin"]


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_sample_has_every_field(run, spin):
    dump = run.dump()
    (start,) = (r for r in dump.records if r["type"] == "comm" and r["exec"])
    (end,) = (r for r in dump.records if r["type"] == "exit")
    assert len(dump.samples) == approx(100, abs=1)
    for sample in dump.samples:
        assert int(sample["pc"], 16) in spin
        assert start["time"] < sample["time"] < end["time"]
        assert sample["period"] == approx(10000, abs=10)
        expected = {
            **{"cpu": 0, "pid": start["pid"], "tid": start["pid"], "event": "cycles:u"},
            **{"mode": "user", "vmid": None, "throttled": False, "gap": False, "cgroup": 1},
            **{"aarch32": False, "counts": {}, "window": None},
        }
        assert {key: sample[key] for key in expected} == expected
    assert dump.samples[-1]["sequence"] == approx(100, abs=1)
    assert (dump.summary["delivery"], dump.summary["complete"]) == ("chained", True)
    assert lines(run.text("basic.json")) == dump.records


def test_the_metadata_says_what_ran_and_where(run):
    metadata = run.dump().records[0]
    assert metadata["command"] == ["loop", "1000000"]
    assert (run.root / "lib/modules" / metadata["kernel_release"]).is_dir()
    assert [(e["name"], e["code"], e["period"]) for e in metadata["events"]] == [
        ("cycles:u", 0x11, 10000)
    ]
    (cluster,) = metadata["clusters"]
    assert cluster["cpus"] == [0] and cluster["midr"] >> 4 & 0xFFF == 0xD0C


def test_the_closing_line_and_the_plain_dump_agree_with_the_file(run):
    samples = run.dump().samples
    closing = run.attempt("basic")
    assert (closing.status, closing.stdout) == (0, "")
    assert re.fullmatch(
        rf"pmi: {len(samples)} samples, 0 lost, \d filtered, 0 throttled, skid about \d, "
        r"0 sideband lost; \d+ KiB in pmi.data\n",
        closing.stderr,
    )
    plain = pmi("dump", "-i", run / "pmi.data").stdout
    assert re.findall(r" sample .* user (0x\w+)", plain) == [sample["pc"] for sample in samples]


def test_jitter_varies_the_period_and_keeps_the_sum(run):
    periods = [sample["period"] for sample in run.dump("jitter.data").samples]
    assert min(periods) < 9000 and max(periods) > 11000
    assert sum(periods) == approx(4_000_000, rel=0.01)


def test_a_frequency_is_held_and_is_the_default(run):
    assert usual_rate(run.dump("rate.data").samples[-200:]) == approx(20000, rel=0.05)
    metadata = run.dump("default.data").records[0]
    assert metadata["frequency"] and metadata["events"][0]["period"] == 4000


def test_throttling_is_marked_and_announced(run):
    dump = run.dump("governed.data")
    assert sum(sample["throttled"] for sample in dump.samples) > len(dump.samples) / 4
    stderr = run.attempt("governed").stderr
    assert f" {dump.summary['throttled']} throttled" in stderr and "--max-overhead" in stderr


def test_several_events_are_told_apart(run):
    samples = run.dump("two.data").samples
    for event in ("cycles:u", "instructions:u"):
        assert sum(s["period"] for s in samples if s["event"] == event) == approx(1e6, rel=0.03)


@pytest.mark.parametrize(
    ("name", "companion", "count"),
    [
        ("companion", "instructions:u", 10000),
        ("window", "instructions:u", 1000),
        ("window-list", "r08:u", 1000),
    ],
)
def test_companions_are_counted_by_name(run, spin, name, companion, count):
    samples = run.dump(f"{name}.data").samples
    assert {sample["event"] for sample in samples} == {"cycles:u"}
    # A task switch inside a window leaves its sample without counts.
    assert sum(not sample["counts"] for sample in samples) <= 2
    samples = [sample for sample in samples if sample["counts"]]
    assert mean(sample["counts"][companion] for sample in samples) == approx(count, rel=0.03)
    if name != "companion":
        assert all(int(sample["window"]["pc"], 16) in spin for sample in samples)
        assert mean(sample["window"]["length"] for sample in samples) == approx(1000, rel=0.03)


def test_guest_adds_a_marked_companion(run):
    dump = run.dump("guest.data")
    events = [(event["name"], event["role"]) for event in dump.records[0]["events"]]
    assert events == [("cycles:u", "sampled"), ("cycles:uG", "guest")]
    inside = [sample for sample in dump.samples if sample["mode"] == "guest-user"]
    assert mean(sample["counts"]["cycles:uG"] for sample in inside) == approx(10000, rel=0.05)


def test_stack_depth_bounds_the_stacks(run):
    deep, shallow = (
        [s["stack"] for s in run.dump(f"{n}.data").samples] for n in ("deep", "shallow")
    )
    assert max(len(stack["user"]) for stack in deep) > 1
    assert max(len(stack["user"]) for stack in shallow) == 1
    assert any(stack["truncated"] for stack in shallow)


def test_a_small_ring_reports_its_losses(run):
    dump = run.dump("small.data")
    lost = sum(record["count"] for record in dump.records if record["type"] == "lost")
    assert dump.records[0]["ring_size"] == 4096
    assert lost == dump.summary["lost"] > 800
    assert f" {lost} lost" in run.attempt("small").stderr


def test_a_recording_goes_through_a_pipe_without_the_commands_output(run):
    summary = lines(run.text("piped.json"))[-1]
    assert summary["complete"] and summary["samples"] >= 99


def test_an_event_file_adds_names(run):
    assert [s["event"] for s in run.dump("named.data").samples][:99] == ["ticks:u"] * 99


def test_the_commands_status_is_passed_on(run):
    statuses = [run.attempt(name).status for name in ("failing", "crashing", "missing")]
    assert statuses == [7, 139, 127]
    assert run.dump("crashing.data").summary["complete"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nobody", "no such process: 4000000"),
        ("nowhere", "there is no CPU 9; this machine has 0"),
        ("no-cgroup", "there is no cgroup nothing"),
        ("no-folder", "cannot write nothing/pmi.data: No such file"),
        ("long-window", "must be shorter than the period"),
        ("two-guests", "one sampled event, not 2"),
        ("pcsr", "PC-sample"),
        ("unprivileged", "run it with sudo"),
        ("unloaded", "modprobe pmi_samples"),
    ],
)
def test_a_bad_request_names_its_cause(run, name, message):
    attempt = run.attempt(name)
    assert attempt.status == 1 and message in attempt.stderr


def test_a_refused_run_starts_no_command_and_touches_no_file(run):
    assert (run.text("kept.data"), run.text("kept.data.old")) == ("first\n", "older\n")
    assert not [name for name in run.text("listing").split() if name == "ran" or name[0] == "."]


def test_the_tool_says_how_many_counters_are_free(run):
    attempt = run.attempt("greedy")
    assert attempt.status == 1
    assert "cpu 0: 7 events need 7 counters, but 6 are free; drop an event" in attempt.stderr


def test_an_event_that_the_core_lacks_is_an_error(run):
    lacking, unlisted, preset = map(run.attempt, ("lacking", "unlisted", "preset"))
    assert lacking.status == 1 and "event l1d_cache:u is not supported on CPU 0" in lacking.stderr
    assert unlisted.status == 1 and "event r99:u never overflowed" in unlisted.stderr
    assert preset.status == 0 and "leaving out" in preset.stderr


def test_the_old_file_is_kept_and_the_new_one_is_the_users(run):
    assert run.text("sudo.data.old") == "earlier\n"
    assert run.text("sudo.mode") == "1000 1000 600\n"
    head = run.attempt("head")
    assert (head.status, head.stderr) == (0, "") and head.stdout.startswith("# pmi record")


def test_a_full_disk_fails_and_what_was_written_is_readable(run):
    attempt = run.attempt("full")
    assert attempt.status == 1 and "No space left" in attempt.stderr
    dumped = pmi("dump", "--json", "-i", run / "full.data", check=False)
    assert dumped.returncode == 1 and "is incomplete" in dumped.stderr
    assert 500 < lines(dumped.stdout)[-1]["samples"] < 65536 / 8


def test_the_rust_example_finds_the_loop(run, spin):
    attempt = run.attempt("rust-example")
    *rows, totals = (line.split() for line in attempt.stdout.splitlines())
    assert attempt.status == 0 and int(totals[0]) == approx(100, abs=1)
    assert sum(int(count) for count, pc in rows if int(pc, 16) in spin) == int(totals[0])


def test_the_c_example_finds_the_loop(run, spin):
    attempt = run.attempt("c-example")
    *rows, totals = attempt.stdout.splitlines()
    pcs = re.findall(rf"pid {int(run.text('spinner'))} period \d+ user pc (\w+)", attempt.stdout)
    assert attempt.status == 0 and len(rows) == 200
    assert sum(int(pc, 16) in spin for pc in pcs) > 150
    overflows, *parts = map(int, re.findall(r"\d+", totals))
    assert overflows == sum(parts) >= 200


def test_dump_reads_the_raw_stream(run, spin):
    records = lines(run.text("raw.json"))
    samples, summary = [r for r in records if r["type"] == "sample"], records[-1]
    assert summary["complete"] and summary["overflows"] == samples[-1]["sequence"]
    assert any(int(sample["pc"], 16) in spin for sample in samples)
