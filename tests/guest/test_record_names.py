# SPDX-License-Identifier: MIT OR Apache-2.0
"""A recording holds what names its samples, however their code came and went, and little else."""

import json
import re

import pytest
from lab.cache import CHECKOUT
from pytest import approx
from support import pmi

SCRIPT = r"""
record() { name=$1; shift; pmi record -o "$name.data" "$@"; }
mkdir lib
cp /bin/first.so /bin/second.so lib
plugins lib/first.so

record true true
record dynamic plugins
cp lib/first.so lib/built.so
record old-build plugins lib/built.so
cp lib/second.so lib/built.so
record new-build plugins lib/built.so
pmi diff --json old-build.data new-build.data >diff.json

for how in before after memory; do record $how plugins $how:lib/first.so; done
shifted -1 pmi record -o shifted.data plugins lib/first.so
record burst plugins hurry lib/first.so churn:10000 lib/second.so
record gap --ring-size 64K plugins lib/first.so stop churn:5000 lib/second.so resume
record healed --ring-size 64K sh -c '
    kill -STOP $PPID; plugins churn:5000
    (sleep 0.1; kill -CONT $PPID) & exec loop 1000000000'

mkdir -p box/bin
cp /bin/loop box/bin/busy
cp /bin/busybox box/bin/sleep
chroot box /bin/sleep 1000 &
until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.01; done
rm box/bin/sleep
record boxes -a -e cycles:u -c 1000000 chroot box /bin/busy 50000000
kill $!

pmi record -o killed.data dd if=/dev/zero of=/dev/null bs=1M &
sleep 1.5
kill -KILL $!
killall dd
rm -r lib box
"""

BPF = r"""
echo 1 >/proc/sys/net/core/bpf_jit_kallsyms
filters resting &
until [ -e loaded ]; do sleep 0.01; done
pmi record -o bpf.data sh -c "kill $!; sleep 0.5; filters first second"
mount -t tracefs none /sys/kernel/tracing
five='for i in 1 2 3 4 5; do /bin/true; done; :'
pmi record -o tracepoint.data -e sched:sched_process_fork sh -c "$five"
pmi stat --json -o tracepoint.json -e sched:sched_process_fork sh -c "$five"
"""

UNPRIVILEGED = r"""
mkdir bin etc lib
cp /bin/pmi bin
cp /bin/first.so lib
echo 'pmi:x:900:user' >>/etc/group
chgrp pmi /dev/pmi_samples
chmod 660 /dev/pmi_samples
sysctl -w kernel.perf_event_paranoid=3
{recipe}
loop 100000000000 &
su user -c '
    set -e
    export LD_LIBRARY_PATH=/tmp/lib TMPDIR=/tmp/elsewhere PATH=/tmp/bin:$PATH
    env >plain.env
    pmi record -o env.data env >recorded.env
    pmi record -o library.data plugins first.so
    pmi record -o kernel.data dd if=/dev/zero of=/dev/null bs=1M count=200
    pmi record -a -e cycles:u -o others.data sleep 0.1'
kill $!
"""


def with_sysroot(run):
    """Lets reports find the guest's /bin and /tmp/lib, but nothing that was rebuilt or unpacked."""
    (run / "tmp").mkdir()
    for name in ("bin", "tmp/lib"):
        (run / name).symlink_to(run.root / "bin")
    return run


@pytest.fixture(scope="module")
def run(guest):
    return with_sysroot(guest(SCRIPT, exact=True, timeout=600))


@pytest.fixture(scope="module")
def debian(guest):
    """Our own kernel has no BPF, tracepoints or file capabilities."""
    page = (CHECKOUT / "docs/security.md").read_text()
    recipe = re.search(r"## Without root.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    # The guest has no sudo or usermod, and its /usr is read-only.
    for theirs, ours in [
        ("sudo usermod", ": usermod"),
        ("sudo ", ""),
        ("/usr/local/bin", "/tmp/bin"),
        ("/etc/sysctl.d", "/tmp/etc"),
    ]:
        recipe = recipe.replace(theirs, ours)
    script = BPF + UNPRIVILEGED.format(recipe=recipe)
    return with_sysroot(guest(script, kernel="debian-6.1", exact=True, timeout=600))


def rows(path, *options):
    """Each function's share in percent."""
    report = pmi("report", "--json", "--sysroot", path.parent, "-i", path, *options, check=False)
    shares = {}
    for row in json.loads(report.stdout)["rows"]:
        shares[row["symbol"]] = shares.get(row["symbol"], 0) + row["percent"]
    return shares


def samples_in(path, name):
    report = json.loads(pmi("report", "--json", "--sysroot", path.parent, "-i", path).stdout)
    return sum(row["samples"] for row in report["rows"] if row["symbol"] == name)


@pytest.mark.parametrize("name", ["true", "dynamic"])
def test_a_short_default_recording_is_small(run, name):
    assert (run / f"{name}.data").stat().st_size < 100 << 10


def test_both_sides_of_a_diff_are_named_after_a_rebuild(run):
    assert "first_work" in run.text("diff.json") and "second_work" in run.text("diff.json")
    assert rows(run / "old-build.data")["first_work"] > 80


@pytest.mark.parametrize("name", ["before", "after", "memory"])
def test_a_library_that_is_deleted_or_never_on_disk_is_named(run, name):
    assert rows(run / f"{name}.data")["first_work"] > 80


def test_a_recorder_in_a_time_namespace_keeps_one_clock(run):
    assert rows(run / "shifted.data")["first_work"] > 80
    recording = run.dump("shifted.data")
    start, end = recording.records[0]["start_time"], recording.summary["end_time"]
    assert all(start < sample["time"] < end for sample in recording.samples)


def test_a_burst_of_mappings_from_a_program_that_starves_us_is_not_lost(run):
    assert run.dump("burst.data").summary["sideband_lost"] == 0
    shares = rows(run / "burst.data")
    assert shares["second_work"] == approx(shares["first_work"], rel=0.1)


def test_after_a_loss_no_sample_goes_to_a_library_that_was_unloaded(run):
    assert run.dump("gap.data").summary["sideband_lost"] > 0
    # Each library runs for 20 ms, at 4,000 samples a second.
    assert samples_in(run / "gap.data", "first_work") == approx(80, abs=12)
    assert samples_in(run / "gap.data", "[unknown]") > 68


def test_after_a_loss_the_mappings_are_read_again(run):
    assert run.dump("healed.data").summary["sideband_lost"] > 0
    assert rows(run / "healed.data")["spin"] > 75


def test_only_the_sampled_one_of_two_containers_files_is_saved(run):
    records = run.dump("boxes.data").records
    assert any(r["type"] == "mmap" and r["foreign"] and "sleep" in r["path"] for r in records)
    assert [r["path"] for r in records if r["type"] == "binary"] == ["[vdso]", "/bin/busy"]


def test_a_killed_recorders_kernel_samples_are_named(run):
    shares = rows(run / "killed.data", "--mode", "kernel")
    assert sum(shares.values()) > 90 and "[unknown]" not in shares


def test_bpf_programs_are_named_as_they_come_and_go(debian):
    shares = rows(debian / "bpf.data")
    programs = {name.split("_")[-1]: s for name, s in shares.items() if name.startswith("bpf_prog")}
    assert programs["first"] == approx(programs["second"], rel=0.2) and programs["first"] > 20
    assert "resting" not in programs and shares.get("[unknown]", 0) < 1


def test_a_tracepoint_is_sampled_and_counted(debian):
    assert len(debian.dump("tracepoint.data").samples) == 5
    assert debian.json("tracepoint.json")["counts"][0]["value"] == 5


def test_the_documented_recipe_lets_an_ordinary_user_record(debian):
    run = debian
    plain, recorded = (set(run.text(f"{name}.env").splitlines()) for name in ("plain", "recorded"))
    assert "LD_LIBRARY_PATH=/tmp/lib" in plain and recorded == plain
    assert rows(run / "library.data")["first_work"] > 70
    kernel = rows(run / "kernel.data", "--mode", "kernel")
    assert sum(kernel.values()) > 80 and "[unknown]" not in kernel
    assert rows(run / "others.data")["spin"] > 90
    assert any(r.get("path") == "[vdso]" and r.get("size") for r in run.dump("env.data").records)
