# SPDX-License-Identifier: MIT OR Apache-2.0
"""Frame-pointer stacks, against a known call chain and the kernel's entry code."""

from itertools import pairwise
from statistics import mode

import pytest
from pytest import approx
from support import PSEUDO_NMI, RECENT_CPU, name_in, namer

#: A system call's way into the kernel, innermost first, and an interrupt's from the kernel.
ENTRY = ["do_el0_svc", "el0_svc", "el0t_64_sync"]
INTERRUPT = "el1h_64_irq"
#: An interrupt just after a system call has the same user PC as the call.
USER_INTERRUPT = "el0t_64_irq"

RECORD = "pmi record --max-overhead 100 -g"
NAMED = (INTERRUPT, USER_INTERRUPT, *ENTRY)
KALLSYMS = f"grep -E ' [tT] ({'|'.join(NAMED)})$' -A1 /proc/kallsyms | grep -v '^--'"
SCRIPT = f"""
{RECORD} -e cycles:u -c 10000 -o user -- calls 2000000
{RECORD} -e cycles:u -c 10000 --stack-depth 2 -o shallow -- calls 200000
{RECORD} -e cycles -c 5003 --jitter -o mixed -- calls 8000 syscalls
{KALLSYMS} >kallsyms
"""


@pytest.fixture(scope="module")
def run(guest, delivery):
    return guest(SCRIPT, exact=True, cpu=RECENT_CPU, **delivery)


def system_calls(run):
    """The stacks from inside the loop's system call, named. Other kernel functions are None."""
    rows = [line.split() for line in run.text("kallsyms").splitlines()]
    ranges = {a[2]: range(int(a[0], 16), int(b[0], 16)) for a, b in pairwise(rows)}
    kernel, user = name_in({n: ranges[n] for n in NAMED}), namer(run, "calls")
    stacks = [s["stack"] for s in run.dump("mixed").samples if s["mode"] == "kernel"]
    after_svc = mode(s["user"][0] for s in stacks if s["user"])
    return [
        {"kernel": [*map(kernel, s["kernel"])], "user": [*map(user, s["user"])]}
        for s in stacks
        if s["user"][:1] == [after_svc] and USER_INTERRUPT not in map(kernel, s["kernel"][-1:])
    ]


def is_end_of_entry(frames):
    names = [name for name in frames if name]
    return names == ENTRY[len(ENTRY) - len(names) :]


def callers_of_leaf(stack, name):
    """Before `leaf` has made its frame, and after it has dropped it, the link register is first."""
    link = [stack["user_link"]] if name(stack["user"][0]) == "middle" else []
    return [name(pc) for pc in link + stack["user"]]


def test_user_stacks_are_the_call_chain_without_signatures(run):
    name = namer(run, "calls")
    stacks = [s["stack"] for s in run.dump("user").samples if name(s["pc"]) == "leaf"]
    assert len(stacks) == approx(200, abs=2)
    for stack in stacks:
        assert callers_of_leaf(stack, name)[:4] == ["inner", "middle", "outer", "main"]
        assert not stack["kernel"] and not stack["truncated"]


def test_a_stack_stops_at_its_depth_and_says_so(run):
    name = namer(run, "calls")
    stacks = [s["stack"] for s in run.dump("shallow").samples if name(s["pc"]) == "leaf"]
    stack = stacks[len(stacks) // 2]
    assert [name(pc) for pc in stack["user"]] == ["inner", "middle"] and stack["truncated"]


def test_stacks_run_through_the_kernel_into_user_code(run):
    stacks = system_calls(run)
    assert len(stacks) > 100
    for stack in stacks:
        assert stack["user"][:5] == ["leaf", "inner", "middle", "outer", "main"]
    plain = [s["kernel"] for s in stacks if INTERRUPT not in s["kernel"]]
    assert sum(ENTRY[0] in frames for frames in plain) > 10
    assert [frames for frames in plain if not is_end_of_entry(frames)] == []


def test_stacks_cross_an_interrupt_into_the_call_that_it_stopped(guest):
    # As an NMI, at a period shorter than the timer's handler, we sample inside every tick. Where
    # there is no NMI, we get only into softirqs. Processes that end give RCU's some work.
    script = f"""
    (until [ -e done ]; do usleep 1000; done) &
    {RECORD} -e cycles -c 997 -o mixed -- calls 30000 syscalls
    touch done; wait
    {KALLSYMS} >kallsyms
    """
    run = guest(script, exact=True, cpu=RECENT_CPU, append=PSEUDO_NMI)
    nested = [s["kernel"] for s in system_calls(run) if INTERRUPT in s["kernel"]]
    assert len(nested) > 5
    for frames in nested:
        while INTERRUPT in frames:
            frames = frames[frames.index(INTERRUPT) + 1 :]
        # The first is the interrupted PC. In a prologue or an epilogue, it hides its caller.
        assert frames[-1:] == ENTRY[-1:] and is_end_of_entry(frames[1:]), frames
