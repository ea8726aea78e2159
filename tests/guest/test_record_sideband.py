# SPDX-License-Identifier: MIT OR Apache-2.0
"""Whom pmi record samples, and what it keeps so that the samples can be named later."""

import bisect
import re
import subprocess

import pytest
from pytest import approx
from support import dump, pmi, symbols

SCRIPT = r"""
record() {
    name=$1; shift
    pmi record --max-overhead 100 -e cycles:u -c 100000 -o "$name.data" "$@"
}
await() { until [ "$(cat "/proc/$1/comm")" = "$2" ]; do sleep 0.001; done; }

record family sh -c 'for i in $(seq 100); do loop 200000; done; exec loop 20000000'

cp /bin/loop doomed
./doomed 100000000000 &
echo $! >running
await $! doomed
rm doomed
record attached -p $! loop 10000000
record everyone -a loop 10000000
kill $!

mkfifo gate
sh -c 'read -r go <gate; exec loop 10000000' &
record outlived -p $! &
until [ -e outlived.data ]; do sleep 0.001; done
echo >gate
wait $!

mkdir stick
mount -t tmpfs tmpfs stick
cp /bin/loop stick
attempt stick record stick sh -c 'sleep 3; stick/loop 1000000; sleep 3.5; umount stick'

mkdir -p box/bin
cp /bin/loop box/bin/vmm
record container chroot box /bin/vmm 30000000
record unsaved --save-binaries none chroot box /bin/vmm 30000000
record saved --save-binaries all loop 1000000

mkdir -p /sys/fs/cgroup/jobs
record cgroup --cgroup jobs sh -c '
    loop 5000000
    mkdir /sys/fs/cgroup/jobs/one
    sh -c "echo 0 >/sys/fs/cgroup/jobs/one/cgroup.procs; exec loop 10000000"
    stat -c %i /sys/fs/cgroup/jobs/one >cgroup.id
    rmdir /sys/fs/cgroup/jobs/one'

odd=$(printf '"<b>\033[2J\377')
cp /bin/loop "box/$odd"
record odd "box/$odd" 1000000

attempt flood record flood --ring-size 64K sh -c '
    kill -STOP $PPID; for i in $(seq 1000); do loop 2; done; kill -CONT $PPID'

pmi record -e cycles:u -c 1000000 --rotate 0.1 -o rotated sh -c '
    sleep 1.2; chroot box /bin/vmm 300000000; sleep 0.3'

pmi record -g -e cycles -c 100000 -o kernel.data sh -c 'ls -lR /sys/devices >/dev/null'
grep ' [tTwW] [^$]' /proc/kallsyms | sort >kallsyms
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, exact=True)


@pytest.fixture(scope="module")
def spin(run):
    return symbols(run.root / "bin/loop")["spin"]


@pytest.fixture(scope="module")
def loop_id(run):
    notes = subprocess.check_output(["aarch64-linux-gnu-readelf", "-n", run.root / "bin/loop"])
    return re.search(r"Build ID: (\w+)", notes.decode())[1]


def select(recording, kind, **fields):
    matching = (r for r in recording.records if r["type"] == kind)
    return [r for r in matching if all(r[key] == value for key, value in fields.items())]


def mapping_of_each_sample(recording):
    """Replays the sideband by time, and fails on a sample that nothing covers."""
    spaces, found = {}, []
    for record in sorted(recording.records[1:-1], key=lambda record: record.get("time", 0)):
        kind, pid = record["type"], record.get("pid")
        if kind == "fork" and pid != record["parent_pid"]:
            spaces[pid] = list(spaces.get(record["parent_pid"], []))
        elif kind == "comm" and record["exec"]:
            spaces[pid] = []
        elif kind == "mmap":
            spaces.setdefault(pid, []).insert(0, record)
        elif kind == "sample":
            pc = int(record["pc"], 16)
            covering = (m for m in spaces[pid] if 0 <= pc - int(m["start"], 16) < m["length"])
            found.append(next(covering))
    return found


def test_every_sample_of_short_processes_has_its_mapping(run, loop_id):
    recording = run.dump("family.data")
    paths = [mapping["path"] for mapping in mapping_of_each_sample(recording)]
    assert set(paths) <= {"/bin/loop", "/bin/busybox"} and paths.count("/bin/loop") > 250
    assert len(select(recording, "comm", name="loop", exec=True)) == 101
    assert len(select(recording, "mmap", path="/bin/loop", build_id=loop_id, foreign=False)) == 101
    assert len(select(recording, "exit")) == len(select(recording, "fork")) + 1
    assert select(recording, "command_line", arguments=["loop", "20000000"])
    assert recording.summary["sideband_lost"] == 0


def test_a_running_process_is_described_and_its_deleted_file_saved(run, loop_id):
    recording, pid = run.dump("attached.data"), int(run.text("running"))
    assert {sample["pid"] for sample in recording.samples} == {pid}
    (mapping,) = select(recording, "mmap", pid=pid, path="/tmp/doomed", time=0)
    assert mapping["foreign"] and mapping["build_id"] == loop_id
    assert select(recording, "binary", id=mapping["binary"], build_id=loop_id)
    assert select(recording, "comm", pid=pid, name="doomed")
    assert select(recording, "command_line", pid=pid, arguments=["./doomed", "100000000000"])


def test_all_cpus_takes_in_other_processes(run):
    paths = [mapping["path"] for mapping in mapping_of_each_sample(run.dump("everyone.data"))]
    assert paths.count("/bin/loop") == approx(100, abs=15) and "/tmp/doomed" in paths


def test_the_recording_ends_with_its_target(run, spin):
    samples = run.dump("outlived.data").samples
    assert sum(int(sample["pc"], 16) in spin for sample in samples) == approx(100, abs=2)


def test_the_vdso_is_saved(run):
    recording = run.dump("family.data")
    (image,) = select(recording, "binary")
    assert image["path"] == "[vdso]" and image["build_id"]
    mappings = select(recording, "mmap", path="[vdso]")
    assert {(m["binary"], m["length"]) for m in mappings} == {(image["id"], image["size"])}


def test_a_containers_file_is_saved_and_not_the_hosts(run, loop_id):
    (mapping,) = select(run.dump("container.data"), "mmap", path="/bin/vmm")
    assert mapping["foreign"] and mapping["build_id"] == loop_id and mapping["binary"]
    assert (run.root / "bin/loop").read_bytes() in (run / "container.data").read_bytes()


def test_save_binaries_chooses_what_is_copied(run):
    loop = (run.root / "bin/loop").read_bytes()
    assert loop in (run / "saved.data").read_bytes()
    assert loop not in (run / "unsaved.data").read_bytes()
    assert select(run.dump("unsaved.data"), "mmap", path="/bin/vmm", foreign=True, binary=None)


def test_a_cgroup_keeps_only_its_descendants_and_their_names(run, spin):
    recording, number = run.dump("cgroup.data"), int(run.text("cgroup.id"))
    assert {sample["cgroup"] for sample in recording.samples} == {number}
    assert sum(int(s["pc"], 16) in spin for s in recording.samples) == approx(100, abs=3)
    assert recording.summary["filtered"] >= 49 and recording.records[0]["cgroup"] == "/jobs"
    assert select(recording, "cgroup", id=number, path="/jobs/one")


def test_an_odd_name_stays_text(run):
    assert select(run.dump("odd.data"), "comm", name='"<b>\x1b[2J\ufffd')
    plain = pmi("dump", "-i", run / "odd.data").stdout
    assert "\x1b" not in plain and r'"<b>\u{1b}[2J' in plain


def test_sideband_that_does_not_fit_is_counted(run):
    recording = run.dump("flood.data")
    lost = recording.summary["sideband_lost"]
    kept = sum(len(select(recording, kind)) for kind in ("fork", "comm", "mmap", "exit"))
    # Each process forks, execs, maps itself and the vDSO, and exits.
    assert lost > 0 and kept + lost == approx(5000, abs=30)
    assert f" {lost} sideband lost" in run.attempt("flood").stderr


def test_each_rotated_file_stands_alone(run):
    files = [dump(path) for path in sorted(run.share.glob("rotated.*"))]
    assert [file.records[0]["part"] for file in files] == list(range(1, len(files) + 1))
    counts = []
    for file in files:
        inside = [m for m in mapping_of_each_sample(file) if m["path"] == "/bin/vmm"]
        assert all(select(file, "binary", id=mapping["binary"]) for mapping in inside)
        assert select(file, "comm", name="sh") and select(file, "cgroup", path="/")
        counts.append(len(inside))
    assert sum(counts) == approx(300, abs=2) and sum(map(bool, counts)) >= 3
    assert sum(file.summary["overflows"] for file in files) == approx(sum(counts), abs=10)


def test_kernel_symbols_are_kept_only_when_they_are_needed(run):
    recording, stored = run.dump("kernel.data"), (run / "kernel.data").read_bytes()
    functions = run.text("kallsyms").splitlines()
    starts = [int(line.split()[0], 16) for line in functions]
    in_kernel = [sample for sample in recording.samples if sample["mode"] == "kernel"]
    addresses = {int(sample["pc"], 16) for sample in in_kernel}
    addresses |= {int(frame, 16) - 4 for sample in in_kernel for frame in sample["stack"]["kernel"]}
    needed = {functions[bisect.bisect_right(starts, address) - 1] for address in addresses}
    assert len(needed) > 50 and all(line.encode() in stored for line in needed)
    tables = select(recording, "kernel_symbols")
    assert sum(table["symbols"] for table in tables) < len(functions) / 4
    assert all(table["build_id"] for table in tables)
    assert not select(run.dump("family.data"), "kernel_symbols")


def test_a_programs_file_system_can_be_unmounted_soon_after_its_end(run):
    attempt = run.attempt("stick")
    assert attempt.status == 0, attempt.stderr
    assert len(run.dump("stick.data").samples) >= 10
