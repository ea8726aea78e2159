# SPDX-License-Identifier: MIT OR Apache-2.0
"""Proves that the overflow path cannot panic, and in the lab that it cannot lock or allocate.

It follows every call and jump from our handlers and callbacks. One through a register could lead
anywhere, so it fails the proof, unless it is a `match`'s jump within its function.
"""

import re
from collections.abc import Callable

from .listing import Instruction, Listing

EARLY = ("pmi_early_user", "pmi_early_careful", "pmi_early_kernel")
ENTRIES = (
    *EARLY,
    "pmi_entry_handler",
    "pmi_chained_handler",
    "pmi_careful_handler",
    "pmi_handler",
    "pmi_overflow_callback",
    "pmi_relay_callback",
)
#: All safe in an NMI.
ALLOWED = re.compile(
    r"ktime_get_mono_fast_ns|irq_work_queue|__task_pid_nr_ns|mem(cpy|move|set)"
    r"|copy_from_kernel_nofault|__rcu_read_(un)?lock|rcu_read_unlock_strict"
    r"|__arch_copy_from_user|pfn_is_map_memory"
    r"|(dynamic_)?preempt_schedule(_notrace)?"
    # Only once the stack is already corrupt, or C code has indexed past an array.
    r"|__stack_chk_fail|__ubsan_handle_out_of_bounds"
)
#: The functions that may call through a pointer: to arm-pmu's handler, and to its `start`.
RELAY = re.compile(r"pmi_relay$|pmi_event_start")
#: Where the stand-in's panics begin and end. The kernel's own `core` is outside the module.
PANIC = re.compile(r".*4core9panicking|.*rust_begin_unwind|pmi_glue_bug")

BRANCH = re.compile(r"b|bl|bc?\.\w+|[ct]bn?z")
THROUGH_REGISTER = re.compile(r"bl?r(a[ab]z?)?")
INDIRECT = "a function pointer"
NOT_EARLY = re.compile(r"bl|blr\w*|brk|svc|(ld|st)tr\w*")
#: The vector leaves a program's key in place, so nothing may be signed either.
SIGNS = re.compile(r"pac\w+")
#: With KASAN the kernel calls the hook from C, where its checks and the frames for them are safe.
SANITIZER = re.compile(r"__(hw)?asan_")


def _is_jump_table(name: str, code: list[Instruction], jump: int) -> bool:
    """Whether the `br` at `jump` adds an offset from a table to a place in its own function."""
    register = code[jump].operands
    for at in range(jump - 1, 1, -1):
        base, load, add = code[at - 2 : at + 1]
        if BRANCH.fullmatch(add.mnemonic) or re.search(rf"\b[wx]{register[1:]}\b", add.operands):
            return (
                (base.mnemonic, base.operands, base.target) == ("adr", f"{register}, ", name)
                and load.mnemonic in ("ldrb", "ldrh", "ldrsw")
                and add.mnemonic == "add"
                and add.operands.startswith(f"{register}, {register}, ")
            )
    return False


def _callees(name: str, code: list[Instruction]) -> set[str]:
    callees = set()
    for at, instruction in enumerate(code):
        if BRANCH.fullmatch(instruction.mnemonic):
            callees.add(instruction.target)
        elif instruction.mnemonic == "br" and _is_jump_table(name, code, at):
            continue
        elif THROUGH_REGISTER.fullmatch(instruction.mnemonic) and not RELAY.match(name):
            callees.add(INDIRECT)
    return callees


def _way_out(listing: Listing, may_call: Callable[[str], object]) -> str:
    """The shortest chain of calls to a panic, or to a function outside that `may_call` refuses."""
    if missing := [entry for entry in ENTRIES if entry not in listing]:
        return f"the module lacks {', '.join(missing)}, where the overflow path begins"
    chains = [[entry] for entry in ENTRIES]
    seen = set(ENTRIES)
    for chain in chains:
        name = chain[-1]
        if name == INDIRECT or PANIC.match(name) or not (name in listing or may_call(name)):
            return "the overflow path may reach:\n  " + "\n  -> ".join(chain)
        for callee in sorted(_callees(name, listing.get(name, [])) - seen):
            seen.add(callee)
            chains.append([*chain, callee])
    return ""


def _early_fault(listing: Listing) -> str:
    """The early hook may cause no exception: no call, probe, trap, or access to user memory."""
    names = [*EARLY]
    for name in names:
        if not (code := listing.get(name)):
            return f"the early hook calls {name}"
        may_sign = any(SANITIZER.match(one.target) for one in code)
        for one in code:
            if one.section != ".noinstr.text":
                return f"the early hook reaches {name}, which is outside .noinstr.text"
            may_fault = NOT_EARLY.fullmatch(one.mnemonic) and not SANITIZER.match(one.target)
            if may_fault or (SIGNS.fullmatch(one.mnemonic) and not may_sign):
                return f"the early hook has `{one.mnemonic}` in {name}"
        callees = _callees(name, code) - set(names)
        names += sorted(callee for callee in callees if not SANITIZER.match(callee))
    return ""


def way_to_panic(listing: Listing) -> str:
    """Empty if there is none. Any C function may be called, as a kernel's options add their own."""
    return _way_out(listing, lambda name: not name.startswith("_R")) or _early_fault(listing)


def way_to_unsafe_call(listing: Listing) -> str:
    """Empty if the path cannot panic, and leaves the module only for what is in ALLOWED."""
    return _way_out(listing, ALLOWED.fullmatch)
