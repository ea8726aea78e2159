# SPDX-License-Identifier: MIT OR Apache-2.0
"""Debian's Python and Node show their own functions, with the shares that perf gives them."""

import re
import shutil

import pytest
from lab import guest_root
from pytest import approx
from reports import on_board, shares
from support import ONE_CPU

pytestmark = pytest.mark.extended

PYTHON = """
def heavy():
    return sum(n * n % 7 for n in range(150000))
def light():
    return sum(n * n % 7 for n in range(50000))
for _ in range(5):
    heavy(), light()
"""
JAVASCRIPT = """
function heavy() { let sum = 0; for (let n = 0; n < 3e6; n++) sum = (sum + n * 3) | 0; return sum; }
function light() { let sum = 0; for (let n = 0; n < 1e6; n++) sum = (sum + n * 5) | 0; return sum; }
for (let round = 0; round < 20; round++) globalThis.sink = heavy() + light();
"""
SCRIPT = """
{ONE_CPU}
export PYTHONHOME=/share/debian/usr LD_LIBRARY_PATH=/share/debian/usr/lib/aarch64-linux-gnu
# Debian's Node reads some of its own code from there.
mount --bind /share/debian/usr/share /usr/share
run="/share/debian/usr/bin/{command} /share/program"
$run
rm perf-*.map
pmi record -g -- $run
perf record -o perf.data -q -g -B -N --no-bpf-event -e cycles -F 4000 -- $run
unset LD_LIBRARY_PATH
perf report -i perf.data --stdio --children --no-inline -g none --sort symbol >perf.txt
"""


@pytest.mark.parametrize(
    "package, command, program",
    [
        ("python3", "python3 -X perf", PYTHON),
        ("nodejs", "node --perf-basic-prof --no-turbo-inlining", JAVASCRIPT),
    ],
    ids=["python", "node"],
)
def test_an_interpreters_functions_have_perfs_shares(guest, tmp_path, package, command, program):
    root = guest_root.unpack_debian(package, (package,))
    shutil.copytree(root / "usr", tmp_path / "debian/usr", symlinks=True)
    (tmp_path / "program").write_text(program)
    script = SCRIPT.format(ONE_CPU=ONE_CPU, command=command)
    board = on_board(guest, tmp_path, script, timeout=900)
    ours = shares(board.rows("pmi", "symbol", "-g", "--min-percent", 0), "symbol", "total_percent")
    perfs = re.findall(r"^ +([\d.]+)% +[\d.]+% +\[\.\] (.*?) *$", board.text("perf.txt"), re.M)
    for function in ("heavy", "light"):
        # Node names a function once for each compiler, with a mark before it.
        is_it = re.compile(rf"(py::|JS:[~^+*]?){function}[: ]").match
        expected = sum(float(percent) for percent, name in perfs if is_it(name))
        found = sum(percent for name, percent in ours.items() if is_it(name))
        print(f"{function}: {found:.1f}% here, {expected:.1f}% in perf")
        assert expected > 5 and found == approx(expected, abs=2)
