# SPDX-License-Identifier: MIT OR Apache-2.0
"""Files that perf wrote, against perf's own reading of them."""

import json
import random
import re
import struct

import pytest
from pytest import approx
from reports import on_board, shares, tool
from support import pmi

FILES = ["calls-static", "shapes-gcc", "shapes-clang", "shapes-signed"]
SCRIPT = """
work='./calls-static 3000000 1000000; dd if=/dev/zero of=/dev/null bs=4k count=1000'
record() { perf record -q --no-bpf-event -N "$@" -- sh -c "$work"; }
record -o stacks.data -g -a -e cycles -c 20011
record -o packed.data -z -e cpu-clock -e page-faults
record -o - -e cycles:u -c 20011 >piped.data
for kind in gcc clang signed; do
    perf record -q --no-bpf-event -N -o $kind.data -g -e cycles:u -c 10007 ./shapes-$kind 100000
done
cp /proc/kallsyms .
cat stacks.data | pmi report -i - --by symbol --json >on-board.json
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, FILES)


def perf_script(board, name, *flags):
    places = ["--symfs", board.sysroot, "--kallsyms", board / "kallsyms"]
    return tool("perf", "script", "-f", "-i", board / f"{name}.data", *places, *flags)


@pytest.mark.parametrize("name", ["stacks", "packed", "piped"])
def test_each_sample_is_what_perf_prints(board, name):
    fields = ["-G", "--ns", "-F", "comm,tid,time,period,event,ip"]
    theirs = [line.split() for line in perf_script(board, name, *fields).splitlines()]
    ours = [line.split() for line in board.pmi("script", name, *fields).stdout.splitlines()]
    assert len(theirs) > 50
    assert sorted(line[1:] for line in ours) == sorted(line[1:] for line in theirs)
    # perf prints the id for a thread whose name it has not learnt yet.
    assert {(*line,) for line in theirs if line[0] != f":{line[1]}"} <= {(*line,) for line in ours}


def test_functions_have_perfs_samples_here_and_on_the_board(board):
    theirs = perf_script(board, "stacks", "-G", "-F", "ip,sym").split()[1::2]
    here = board.rows("stacks", "symbol", "--kallsyms", board / "kallsyms")
    for rows in (here, board.json("on-board.json")["rows"]):
        ours = shares(rows, "symbol", "samples")
        for name in ("heavy", "light", "__arch_clear_user"):
            assert ours[name] == theirs.count(name) > 0
    assert "--kallsyms" in board.report("stacks", "symbol")["warnings"][0]


def test_stacks_are_printed_as_perf_prints_them(board):
    def shape(text):
        """Each sample in `light`, without its addresses."""
        samples = (re.sub(r"\t *\w+ |\+0x\w+| \(.*", "", one) for one in text.split("\n\n"))
        return [one.split()[:11] for one in samples if "\nlight\n" in one]

    theirs = shape(perf_script(board, "stacks", "--no-inline"))
    assert theirs[9][6:] == ["light", "recurse", "recurse", "outer", "main"]
    assert shape(board.pmi("script", "stacks", "--no-inline").stdout)[1:-1] == theirs[1:-1]


@pytest.mark.parametrize("kind", ["gcc", "clang", "signed"])
def test_the_link_register_gives_callers_in_leaves_prologues_and_epilogues(board, kind):
    printed = board.pmi("script", kind, "--json", "--dso", f"shapes-{kind}").stdout
    stacks = [json.loads(line)["stack"] for line in printed.splitlines()]
    paths = []
    for stack in stacks:
        own = [frame["symbol"] for frame in stack if frame["dso"].endswith(kind)]
        paths.append(" ".join(reversed(own)).removeprefix("_start "))
    # A sample can also fall in the C library's code for the program's start and end.
    in_main = [place for place, path in enumerate(paths) if path.startswith("main")]
    assert in_main[-1] - in_main[0] > 0.99 * len(paths)
    assert len({stack[0]["address"] for stack in stacks}) > 100
    assert set(paths[in_main[0] + 1 : in_main[-1]]) == {
        "main",
        "main shrink_wrapped",
        "main shrink_wrapped leaf",
        "main shrink_wrapped leaf_with_stack",
        "main tail_call",
        "main tail_call leaf",
        "main leaf",
        "main large_frame",
        "main large_frame leaf",
        "main growing_frame",
        "main growing_frame memset@plt",
        "main growing_frame strlen@plt",
        *("main" + " recursive" * depth for depth in range(1, 5)),
    }


def test_the_other_readers_take_it_too(board):
    annotation = json.loads(board.pmi("annotate", "piped", "--json").stdout)
    assert annotation["symbol"] == "heavy"
    assert ";main;outer;heavy;" in board.pmi("export", "stacks", "-f", "folded").stdout
    halves = [board.report("piped", "pid", "--time", f"50%/{n}")["samples"] for n in (1, 2)]
    assert sum(halves) == board.report("piped", "pid")["samples"] and min(halves) > 0
    piped = board / "piped.data"
    change = json.loads(pmi("diff", piped, piped, "--json", "--sysroot", board.sysroot).stdout)
    assert {row["symbol"]: row["points"] for row in change["rows"]}["heavy"] == approx(0)


@pytest.mark.parametrize("name", ["stacks", "packed", "piped"])
def test_damage_gives_an_error_and_no_crash(board, name, tmp_path):
    whole = (board / f"{name}.data").read_bytes()
    chance = random.Random(1)
    for attempt in range(60):
        damaged = bytearray(whole)
        # The header is at the start, and the descriptions of events at one end or the other.
        for _ in range(30):
            damaged[chance.randrange(-8000, 8000) % len(whole)] = chance.randrange(256)
        (tmp_path / "pmi.data").write_bytes(damaged)
        result = pmi("report", cwd=tmp_path, check=False, timeout=60)
        assert result.returncode in (0, 1), (attempt, result.stderr)


@pytest.mark.parametrize("feature", [11, 12], ids=["arguments", "events"])
def test_a_count_that_no_file_could_hold_is_refused(board, feature, tmp_path):
    data = bytearray((board / "stacks.data").read_bytes())
    start, size, _, _, features = struct.unpack_from("<5Q", data, 40)
    entry = start + size + 16 * (features % (1 << feature)).bit_count()
    struct.pack_into("<I", data, struct.unpack_from("<Q", data, entry)[0], 0xFFFFFFFF)
    (tmp_path / "pmi.data").write_bytes(data)
    result = pmi("report", cwd=tmp_path, check=False)
    assert (result.returncode, "damaged" in result.stderr) == (1, True)


def test_a_file_that_was_cut_short_is_refused(board, tmp_path):
    (tmp_path / "pmi.data").write_bytes((board / "stacks.data").read_bytes()[:-100])
    result = pmi("report", cwd=tmp_path, check=False)
    assert (result.returncode, "cut short" in result.stderr) == (1, True)
