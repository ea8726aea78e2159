# SPDX-License-Identifier: MIT OR Apache-2.0
"""Proves from the module's machine code that the overflow path cannot panic, lock or allocate.

It follows every call from our handlers and callbacks. Rust panics by calling into `core`, so the
proof is that each call out of the module goes to a function in ALLOWED.
"""

import re
from pathlib import Path

from .cache import LabError, output

ENTRIES = ("pmi_chained_handler", "pmi_handler", "pmi_overflow_callback", "pmi_relay_callback")
#: All safe in an NMI.
ALLOWED = re.compile(
    r"ktime_get_mono_fast_ns|irq_work_queue|__task_pid_nr_ns|mem(cpy|move|set)"
    r"|__rcu_read_(un)?lock|preempt_schedule(_notrace)?"
    # Only once the stack is already corrupt.
    r"|__stack_chk_fail"
)
#: The functions that may call through a pointer: to arm-pmu's handler, and to its `start`.
RELAY = re.compile(r".*chained\d+handle_rest|pmi_event_start")

FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:$")
BRANCH = re.compile(r"\t(?:b|bl|b\.\w+|[ct]bn?z)\t.*<([^>+]+)[^>]*>")
RELOCATED_BRANCH = re.compile(r"R_AARCH64_(?:CALL26|JUMP26|CONDBR19|TSTBR14)\t(\S+)")
INDIRECT = "a function pointer"


def _calls(listing: list[str]) -> dict[str, set[str]]:
    """What each function branches to. A relocation overrides the line before it."""
    calls: dict[str, set[str]] = {}
    callees: set[str] = set()
    for line, following in zip(listing, [*listing[1:], ""], strict=True):
        if function := FUNCTION.match(line):
            callees = calls.setdefault(function[1], set())
        elif relocated := RELOCATED_BRANCH.search(line):
            callees.add(relocated[1])
        elif (branch := BRANCH.search(line)) and not RELOCATED_BRANCH.search(following):
            callees.add(branch[1])
        elif re.search(r"\tblr", line):
            callees.add(INDIRECT)
    return calls


def _by_place(module: Path) -> dict[str, str]:
    """A relocation names a local function as SECTION+OFFSET."""
    table = output("aarch64-linux-gnu-objdump", "-t", module)
    rows = re.findall(r"^([0-9a-f]+) .*F (\S+)\t\S+ +(?:\.hidden )?(\S+)$", table, re.MULTILINE)
    return {f"{section}+{int(at, 16):#x}".removesuffix("+0x0"): name for at, section, name in rows}


def check(module: Path) -> None:
    """Raises an error with the chain of calls that leaves the safe set, if there is one."""
    listing = output("aarch64-linux-gnu-objdump", "-dr", "--no-show-raw-insn", module)
    calls, places = _calls(listing.splitlines()), _by_place(module)
    chains = [[entry] for entry in ENTRIES]
    seen = set(ENTRIES)
    for chain in chains:
        name = chain[-1]
        if name not in calls:
            if ALLOWED.fullmatch(name):
                continue
            steps = output("c++filt", *chain).splitlines()
            raise LabError("the overflow path may reach:\n  " + "\n  -> ".join(steps))
        callees = {places.get(callee, callee) for callee in calls[name]}
        for callee in callees - seen - ({INDIRECT} if RELAY.match(name) else set()):
            seen.add(callee)
            chains.append([*chain, callee])
