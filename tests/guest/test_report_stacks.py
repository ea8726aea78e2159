# SPDX-License-Identifier: MIT OR Apache-2.0
"""Every instruction has its true callers, by plain `-g` and by unwind tables."""

import json
import re

import pytest
from reports import on_board, shares, tool
from support import RECENT_CPU, symbols

KINDS = ["gcc", "clang", "signed"]
CASES = [f"fp-{kind}" for kind in KINDS] + [f"dwarf-{kind}" for kind in [*KINDS, "frameless"]]
# The ring holds a whole run, which is 140 MiB with the copies of the stack.
SCRIPT = f"""
for case in {" ".join(CASES)}; do
    pmi record -o $case.data --call-graph ${{case%-*}} -e cycles:u -c 1 --max-overhead 100 \\
        --ring-size 256M ./shapes-${{case#*-}}
done
pmi record -o kernel.data -g -c 10007 --jitter -- dd if=/dev/zero of=/dev/null bs=64k count=4000
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    files = [f"shapes-{kind}" for kind in [*KINDS, "frameless"]]
    return on_board(
        guest, tmp_path_factory.mktemp("share"), SCRIPT, files, cpu=RECENT_CPU, memory_mib=1536
    )


@pytest.mark.parametrize("case", CASES)
def test_every_instruction_has_exactly_its_true_stack(board, case):
    """The truth comes from replaying the trace's calls and returns, as objdump decodes them."""
    elf = board / f"shapes-{case.split('-')[1]}"
    listing = tool("aarch64-linux-gnu-objdump", "-d", elf)
    calls = {int(at, 16) for at in re.findall(r"(\w+):\t\w+ \tbl\t", listing)}
    assert board.report(case, "mode")["lost"] == 0
    printed = board.pmi("script", case, "--json", "--no-inline").stdout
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
