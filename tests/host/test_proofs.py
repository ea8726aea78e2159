# SPDX-License-Identifier: MIT OR Apache-2.0
"""The proofs about the module's machine code, on small modules with a fault planted."""

import subprocess

import pytest
from proofs import listing, overflow_path, simd
from support import passes

OBJDUMP = "aarch64-linux-gnu-objdump"
TABLE = "adr x1, .; ldrsw x2, [x3, x4, lsl 2]; add x1, x1, x2"
CORE_PANIC = "_RNvNtCs1_4core9panicking18panic_bounds_check"


@pytest.fixture
def planted(tmp_path):
    """Assembles a module whose entry `start` reaches `code`, in `section`, by a tail call."""

    def assemble(code, start="pmi_handler", section=".text.unlikely"):
        entries = '.section .noinstr.text, "ax"\n' + "".join(
            f"{entry}: {'b helper' if entry == start else 'ret'}\n"
            for entry in overflow_path.ENTRIES
        )
        cold = f'.section {section}, "ax"\nunreached: blr x9\nhelper: {code}\nret\n'
        passes("aarch64-linux-gnu-as", "-march=armv9-a", "-o", module, input=entries + cold)
        return listing.read(OBJDUMP, module)

    module = tmp_path / "module.o"
    return assemble


def test_a_path_of_safe_calls_passes(planted):
    code = planted(
        "bl memcpy; cbz x0, helper; .fill 50, 4, 0xd503201f; 1: b.ne 1b; b irq_work_queue"
    )
    assert overflow_path.way_to_unsafe_call(code) == simd.fault(code) == ""


def test_a_jump_table_passes(planted):
    assert overflow_path.way_to_unsafe_call(planted(f"{TABLE}; mov x0, x2; br x1")) == ""


@pytest.mark.parametrize(
    "jump", ["br x1", "blr x1", "braa x1, x2", "blraaz x1", f"{TABLE}; ldp x0, x1, [x3]; br x1"]
)
def test_a_call_or_tail_call_through_a_register_fails(planted, jump):
    for proof in (overflow_path.way_to_panic, overflow_path.way_to_unsafe_call):
        assert proof(planted(jump)).endswith("-> helper\n  -> a function pointer")


@pytest.mark.parametrize("rest", ["", f"; {CORE_PANIC}: nop"], ids=["native", "stand_in"])
def test_a_panic_fails_wherever_core_is(planted, rest):
    code = planted(f"tbz x0, 1, {CORE_PANIC}{rest}")
    assert overflow_path.way_to_panic(code).endswith(f"-> helper\n  -> {CORE_PANIC}")


@pytest.mark.parametrize(
    "code, section, fault",
    [
        ("ldr x0, [x1]", ".noinstr.text", ""),
        ("bl __asan_report_load8_noabort", ".noinstr.text", ""),
        ("paciasp; bl __asan_report_load8_noabort", ".noinstr.text", ""),
        ("nop", ".text", "reaches helper, which is outside .noinstr.text"),
        ("b memcpy", ".noinstr.text", "calls memcpy"),
        ("bl helper", ".noinstr.text", "has `bl` in helper"),
        ("ldtr x0, [x1]", ".noinstr.text", "has `ldtr` in helper"),
        ("paciasp", ".noinstr.text", "has `paciasp` in helper"),
    ],
)
def test_the_early_hook_must_be_a_leaf_that_cannot_fault(planted, code, section, fault):
    found = overflow_path.way_to_panic(planted(code, "pmi_early_kernel", section))
    assert found.removeprefix("the early hook ") == fault


def test_a_lock_fails_the_labs_proof(planted):
    assert overflow_path.way_to_unsafe_call(planted("bl mutex_lock")).endswith("-> mutex_lock")


@pytest.mark.parametrize(
    "instruction",
    ["ldp q0, q1, [x0]", "movi v0.2d, 0", "fmov d3, x0", "ptrue p0.b", "mrs x0, fpcr"],
)
def test_a_simd_register_fails_the_build(planted, tmp_path, instruction):
    planted(instruction)
    command = ["python3", "-m", "proofs", OBJDUMP, tmp_path / "module.o"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "helper uses a SIMD register" in result.stderr
