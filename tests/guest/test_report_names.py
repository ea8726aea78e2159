# SPDX-License-Identifier: MIT OR Apache-2.0
"""Samples get the names of the code that really ran, or none."""

import json
import random
import re
import shutil

import pytest
from pytest import approx
from recordings import forget_functions
from reports import on_board, programs, shares, tool
from support import pmi

LINKED = ["static", "pie", "fixed", "lld", "packed", "no-id", "linked", "by-id"]
FILES = [f"calls-{kind}" for kind in [*LINKED, "other", "first.so", "second.so", "linked.debug"]]
FILES += ["loader", "mangled-cc", "mangled-rs"]
BRIEF = 12
SCRIPT = f"""
record() {{ name=$1; shift; pmi record --max-overhead 100 -o $name.data -e cycles:u -c 2003 "$@"; }}

record many -- sh -c 'for i in $(seq 100); do loop 30000; ./calls-static 5000 1; done'
record chain -- sh -c 'exec env ./calls-static 1000000 1'
record fork -- sh -c '(i=0; while [ $i -lt 300 ]; do i=$((i + 1)); done); :'

./calls-static 100000000000 1 ready &
until grep -q ready /proc/$!/comm; do usleep 1000; done
record running -p $! -- usleep 20000
kill $!

record linkers -- sh -c '
    for kind in {" ".join(LINKED)}; do ./calls-$kind 150000 50000; done
    ./mangled-cc; ./mangled-rs; ./loader ./calls-first.so ./calls-second.so'

cp calls-static app
# Each starts at another point between two of the scheduler's ticks.
for i in $(seq {BRIEF}); do
    loop $((i * 370000))
    record brief-$i -- unshare -m sh -c 'mount --bind calls-other app && ./app 500000 1'
done
record priority -- sh -c "cut -d' ' -f19 /proc/self/stat >priority"
# The recorder stands still from before the program begins until its container is gone.
echo 'mount --bind calls-other app; usleep 50000; kill -STOP $1; exec ./app 500000 1' >enter
record gone -- sh -c 'unshare -m sh enter $PPID; kill -CONT $PPID'

for name in rebuilt deleted; do cp calls-static $name; done
cp calls-no-id no-id
record changed -- sh -c './rebuilt 500000 1; ./deleted 500000 1; ./no-id 500000 1'
cp calls-other rebuilt
cp calls-other no-id
echo >>no-id
rm deleted

syscalls='dd if=/dev/zero of=/dev/null bs=4k count=3000; ./calls-static 500000 1'
pmi record -o kernel.data -c 10007 -- sh -c "$syscalls"
pmi record -o module.data -a -c 5003 -- \\
    sh -c 'for i in $(seq 30); do pmi record -o /dev/null -e cycles:u -c 1000000 true; done'
echo 2 >/proc/sys/kernel/kptr_restrict
pmi record -o hidden.data -c 10007 -- sh -c "$syscalls"
rmmod pmi_samples
pmi report -i module.data --by dso,symbol --json >module.json
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    board = on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, FILES)
    for name in ("changed", "linkers"):
        (board / f"{name}-bare.data").write_bytes(
            forget_functions((board / f"{name}.data").read_bytes())
        )
    return board


@pytest.fixture(scope="module")
def debug_dir(tmp_path_factory):
    """Holds one debug file, under its build-id."""
    folder = tmp_path_factory.mktemp("debug")
    notes = tool("aarch64-linux-gnu-readelf", "-n", programs() / "calls-by-id")
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    (folder / ".build-id" / build_id[:2]).mkdir(parents=True)
    name = folder / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    shutil.copy(programs() / "calls-by-id.debug", name)
    return folder


def test_hundreds_of_short_processes_name_their_own_binaries(board):
    rows = board.rows("many", "pid,comm,dso")
    binaries = {"loop": "/bin/loop", "calls-static": "/tmp/calls-static"}
    right = [row for row in rows if row["dso"] == binaries.get(row["comm"], "/bin/busybox")]
    assert sum(row["percent"] for row in right) >= 99
    for comm in binaries:
        assert len({row["pid"] for row in right if row["comm"] == comm}) == 100


def test_a_chain_of_execs_and_a_fork_without_one(board):
    assert board.shares("chain", "symbol")["heavy"] > 80
    assert set(board.shares("chain", "dso")) == {"/bin/busybox", "/tmp/calls-static"}
    child, *_ = rows = board.rows("fork", "pid,dso")
    assert (child["pid"], child["dso"]) == (max(row["pid"] for row in rows), "/bin/busybox")
    assert shares(rows, "dso")["/bin/busybox"] >= 99


def test_a_process_that_was_already_running_is_named(board):
    top = board.rows("running", "comm,symbol")[0]
    assert (top["comm"], top["symbol"], top["percent"]) == ("ready", "heavy", approx(100, abs=1))


@pytest.mark.parametrize(
    "name",
    [f"calls-{kind}" for kind in [*LINKED, "first.so", "second.so"]] + ["mangled-cc", "mangled-rs"],
)
def test_names_and_lines_are_those_of_addr2line(board, debug_dir, name):
    flags = ["--dso", name, "--debug-dir", debug_dir, "--min-percent", "0.1"]
    outer = {r["address"]: r["symbol"] for r in board.rows("linkers", "address,symbol", *flags)}
    rows = board.rows("linkers", "address,symbol,line", "--inline", *flags)
    assert sum(row["samples"] for row in rows) > 200
    debug = programs() / f"{name}.debug"
    for row in rows:
        elf = debug if debug.exists() else programs() / name
        lines = tool("aarch64-linux-gnu-addr2line", "-fiCe", elf, row["address"]).splitlines()
        # A sample may fall in start-up code, which has no lines.
        line = "[unknown]" if lines[1].endswith(":?") else lines[1].split(" (disc")[0]
        assert (row["symbol"], row["line"]) == (lines[0], line)
        assert outer[row["address"]] == lines[-2]


def test_each_way_of_linking_gives_the_known_shares(board, debug_dir):
    rows = board.rows("linkers", "dso,symbol", "--debug-dir", debug_dir)
    samples = {(row["dso"].removeprefix("/tmp/"), row["symbol"]): row["samples"] for row in rows}
    for kind in [*LINKED, "first.so", "second.so"]:
        heavy = "other_heavy" if kind == "second.so" else "heavy"
        found = samples[f"calls-{kind}", heavy], samples[f"calls-{kind}", "light"]
        assert found == approx((300, 100), abs=3), kind
    assert samples["mangled-cc", "shapes::Walker<unsigned long>::walk(int, char const*)"] > 200
    assert samples["mangled-rs", "mangled::Walker::walk"] > 200
    assert samples["[vdso]", "__kernel_clock_gettime"] > 10
    assert samples["loader", "clock_gettime@plt"] > 0


@pytest.mark.parametrize("name", ["gone", *(f"brief-{n + 1}" for n in range(BRIEF))])
def test_a_container_keeps_its_own_names(board, name):
    assert (board / "app").read_bytes() == (board / "calls-static").read_bytes()
    top = board.rows(name, "dso,symbol")[0]
    assert (top["dso"], top["symbol"]) == ("/tmp/app", "other_heavy")


def test_the_command_does_not_get_the_recorders_priority(board):
    assert (board / "priority").read_text() == "0\n"


def test_a_binary_that_is_rebuilt_or_deleted_keeps_its_names(board):
    report = board.report("changed", "comm,symbol", "--min-percent", 10)
    assert {row["comm"]: row["symbol"] for row in report["rows"]} == dict.fromkeys(
        ["rebuilt", "deleted", "no-id"], "heavy"
    )
    assert report["warnings"] == []
    assert "no lines or instructions for" in board.report("changed", "line")["warnings"][0]


def test_a_changed_binary_is_named_as_the_cause_and_lends_no_names(board):
    result = board.pmi("report", "changed-bare", "--json", "--min-percent", 10)
    rows = json.loads(result.stdout)["rows"]
    assert {row["comm"]: row["symbol"] for row in rows} == dict.fromkeys(
        ["rebuilt", "deleted", "no-id"], "[unknown]"
    )
    assert re.search(r"rebuilt: build-id mismatch, \w{40} now and \w{40} when", result.stderr)
    assert "deleted: No such file" in result.stderr
    assert "no-id: it has changed" in result.stderr


def test_the_recorded_binary_is_used_where_it_was_kept(board, tmp_path):
    for name in ("rebuilt", "deleted"):
        shutil.copy(board / "calls-static", tmp_path / name)
    rows = board.rows("changed-bare", "comm,symbol", "--debug-dir", tmp_path, "--symbol", "heavy")
    assert {row["comm"] for row in rows} == {"rebuilt", "deleted"}


def test_hidden_samples_share_one_row_and_others_keep_their_names(board):
    rows = board.rows("hidden", "mode,symbol")
    assert [row["symbol"] for row in rows if row["mode"] == "kernel"] == ["[unknown]"]
    assert shares(rows, "symbol")["heavy"] > 5
    assert "kptr_restrict" in board.pmi("report", "hidden").stderr


def test_an_unloaded_module_keeps_its_names(board):
    rows = [row for row in board.json("module.json")["rows"] if row["dso"] == "[pmi_samples]"]
    assert any("pmi_samples::" in row["symbol"] for row in rows)
    assert "[unknown]" not in shares(rows, "symbol")


def test_a_reboot_with_another_kernel_offset_changes_nothing(guest, board, tmp_path):
    shutil.copy(board / "kernel.data", tmp_path)
    script = "pmi report -i /share/kernel.data --mode kernel --by address,symbol --json >after.json"
    after = guest(script, share=tmp_path, load=None, append="nokaslr").json("after.json")["rows"]
    assert after == board.rows("kernel", "address,symbol", "--mode", "kernel")
    names = shares(after, "symbol")
    # Older kernels unmask interrupts one call further in, in el0_svc_common.
    assert "__arch_clear_user" in names and any(name.startswith("el0_svc") for name in names)
    assert "[unknown]" not in names


def test_a_cut_recording_fails_after_reporting_what_it_has(board, tmp_path):
    whole = (board / "chain.data").read_bytes()
    (tmp_path / "pmi.data").write_bytes(whole[:-2000])
    result = pmi("report", "--json", "--sysroot", board.sysroot, cwd=tmp_path, check=False)
    assert (result.returncode, "incomplete" in result.stderr) == (1, True)
    report = json.loads(result.stdout)
    assert (report["lost"], report["rows"][0]["symbol"]) == (None, "heavy")


def test_a_damaged_elf_file_fails_without_a_panic(board, tmp_path):
    whole = (board / "calls-pie").read_bytes()
    elf = tmp_path / "tmp/calls-pie"
    elf.parent.mkdir()

    def attempt(*command):
        flags = ["-i", board / "linkers-bare.data", "--sysroot", tmp_path, "--dso", "calls-pie"]
        return pmi(*command, *flags, check=False, timeout=60)

    elf.write_bytes(whole[: len(whole) // 2])
    result = attempt("report")
    assert (result.returncode, "truncated or corrupt" in result.stderr) == (1, True)
    assert "[unknown]" in result.stdout

    chance = random.Random(1)
    commands = [["report", "--inline"], ["annotate"], ["export", "-f", "llvm"]]
    for command in commands * 40:
        damaged = bytearray(whole)
        # The headers are at the start, and the tables in the last pages.
        for _ in range(12):
            damaged[chance.randrange(-8000, 2000)] = chance.randrange(256)
        elf.write_bytes(damaged)
        assert attempt(*command).returncode in (0, 1)
