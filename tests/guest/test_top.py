# SPDX-License-Identifier: MIT OR Apache-2.0
"""`pmi top`, on a terminal and into a pipe."""

import json
import re

import pyte
import pytest
from pytest import approx
from reports import on_board

SCRIPT = """
loop 1000000000000 &
echo $! >loop.pid
vmm spin 0x1000 1000000 -name web &
until ls -l /proc/$!/fd | grep -q vcpu; do usleep 1000; done
top="pmi top -c 100003 --delay 0.1"

$top --iterations 8 --json >functions.json
$top --iterations 1 --json --by vm --guest >vms.json
$top --iterations 1 --by process --limit 2 >processes.txt
./terminal spin p PID v web ' ' resume q -- $top >screens
./terminal spin "$(printf '\\003')" -- $top >interrupted
kill $! $(cat loop.pid)
wait
pmi top -e cycles:u -c 10007 --delay 100 --json -- loop 5000000 >command.json
attempt fast pmi top --delay 0
rmmod pmi_samples
attempt unloaded pmi top --source overflow
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, ["terminal"])


def screens(board, name="screens"):
    """What the terminal showed before each key."""
    screen = pyte.Screen(100, 24)
    stream = pyte.ByteStream(screen)
    for drawn in (board / name).read_bytes().split(b"\0")[:-1]:
        stream.feed(drawn)
        yield "\n".join(line.rstrip() for line in screen.display)


def test_keys_switch_between_functions_processes_and_vms(board):
    functions, processes, vms, paused = screens(board)
    assert re.search(r"^ *\d\d\.\d\d% +[\d,]+ +loop +spin$", functions, re.MULTILINE)
    assert re.search(rf"% +[\d,]+ +{int(board.text('loop.pid'))} +loop$", processes, re.MULTILINE)
    assert re.search(r"Guest kernel.*\n(.*\n)?.*% +\d+ +\d+ +web\n", vms)
    assert "space resume" in paused


def test_enter_browses_one_interval_and_q_returns(guest, tmp_path):
    script = """
    ./terminal spin "$(printf '\\r')" top-down 2 Calls q pause q -- \\
        pmi top -F 200 --delay 1 -- loop 1000000000000 >browsed
    """
    board = on_board(guest, tmp_path, script, ["terminal"], exact=False, smp=1)
    _, functions, tree, live = screens(board, "browsed")
    assert "annotate" in functions and "spin" in tree and "browse" in live


@pytest.mark.parametrize("name", ["screens", "interrupted"])
def test_the_terminal_is_given_back(board, name):
    assert b"\x1b[?1049l" in (board / name).read_bytes().rsplit(b"\0", 1)[1]


def test_each_interval_has_only_its_own_samples(board):
    # An interval is longer by the time that it took to load new symbols for the one before.
    _, *later = map(json.loads, board.text("functions.json").splitlines())
    shortest = min(later, key=lambda interval: interval["events"][0]["weight"])
    assert len(later) == 7
    # An emulated cycle lasts a nanosecond.
    assert shortest["events"][0]["weight"] == approx(100_000_000, rel=0.2)
    found = {row["symbol"]: row["percent"] for row in shortest["rows"]}
    assert (found["spin"], found["[guest]"]) == approx((48, 48), abs=10)


def test_it_groups_by_vm_and_by_process_into_a_pipe(board):
    web = next(row for row in board.json("vms.json")["rows"] if row["vm"] == "web")
    assert web["guest_kernel_percent"] == approx(45, abs=15)
    rows = [line.split() for line in board.text("processes.txt").splitlines() if "%  " in line]
    assert sorted(row[-1] for row in rows) == ["loop", "vmm"]


def test_it_ends_with_its_command(board):
    (row,) = board.json("command.json")["rows"]
    assert (row["symbol"], row["weight"]) == ("spin", approx(5_000_000, rel=0.01))


def test_refusals_name_their_cause(board):
    assert (board.attempt("fast").status, board.attempt("unloaded").status) == (2, 1)
    assert "from 0.1" in board.attempt("fast").stderr
    assert "modprobe" in board.attempt("unloaded").stderr
