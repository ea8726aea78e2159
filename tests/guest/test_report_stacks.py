# SPDX-License-Identifier: MIT OR Apache-2.0
"""Plain `-g` gives the true callers in programs that were built with their compilers' defaults."""

import json
import re

import pytest
from reports import on_board, shares, tool
from support import RECENT_CPU, symbols

KINDS = ["gcc", "clang", "signed"]
SCRIPT = f"""
for kind in {" ".join(KINDS)}; do
    pmi record -o $kind.data -g -e cycles:u -c 1 --max-overhead 100 --ring-size 32M ./shapes-$kind
done
pmi record -o kernel.data -g -c 10007 --jitter -- dd if=/dev/zero of=/dev/null bs=64k count=4000
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    files = [f"shapes-{kind}" for kind in KINDS]
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, files, cpu=RECENT_CPU)


@pytest.mark.parametrize("kind", KINDS)
def test_every_instruction_has_exactly_its_true_stack(board, kind):
    """The truth comes from replaying the trace's calls and returns, as objdump decodes them."""
    elf = board / f"shapes-{kind}"
    listing = tool("aarch64-linux-gnu-objdump", "-d", elf)
    calls = {int(at, 16) for at in re.findall(r"(\w+):\t\w+ \tbl\t", listing)}
    printed = board.pmi("script", kind, "--json", "--no-inline").stdout
    stacks = [json.loads(line)["stack"] for line in printed.splitlines()]
    start = next(n for n, stack in enumerate(stacks) if stack[0]["symbol"] == "main")
    trace = [[int(frame["address"], 16) for frame in stack] for stack in stacks[start:]]
    base = trace[0][0] - symbols(elf)["main"].start

    outer = trace[0][1:]
    pending, seen, last = list(outer), set(), None
    for (pc, *callers), stack in zip(trace, stacks[start:], strict=True):
        if pc == outer[0] + 4:
            break
        if pc != last and last is not None and last - base in calls:
            pending.insert(0, last)
        elif pc == pending[0] + 4:
            pending.pop(0)
        assert callers == pending, (hex(pc - base), stack[0])
        seen.add(
            stack[0]["dso"].rsplit("/")[-1] if "libc" in stack[0]["dso"] else stack[0]["symbol"]
        )
        last = pc
    assert "libc.so.6" in stacks[start][1]["dso"]
    assert seen >= {"leaf", "shrink_wrapped", "large_frame", "recursive", "strlen@plt", "libc.so.6"}


def test_a_sample_in_a_frameless_function_of_the_kernel_has_its_caller(board):
    own = board.rows("kernel", "symbol", "-g", "--symbol", "__arch_clear_user")
    (row,) = (row for row in own if row["symbol"] == "__arch_clear_user")
    callers = shares(row["callers"], "symbol")
    assert callers["read_zero"] > 0.9 * sum(callers.values()) > 0
    rows = {row["symbol"]: row for row in board.rows("kernel", "symbol", "-g")}
    assert "read_zero" not in shares(rows["read_zero"]["callers"], "symbol")
