# SPDX-License-Identifier: MIT OR Apache-2.0
"""The stand-in build's machine code, under options that none of our kernels has.

Each is built against Debian's headers with the options turned on. Nothing here is booted.
"""

import dataclasses
import re
import shutil

import pytest
from lab import products, vm
from lab.cache import output
from proofs import listing

pytestmark = pytest.mark.extended

PUSH, POP = "str x30, [x18], #8", "ldr x30, [x18, #-8]!"
#: What the kernel's patcher understands. It refuses a module that has any other.
PATCHABLE = re.compile(
    r"nop|(remember|restore)_state|advance_loc[124]?|def_cfa(_offset(_sf)?|_register)?"
    r"|(offset|restore)(_extended)?|same_value|AARCH64_negate_ra_state"
)


def build_with(folder, *options):
    """The module, and the object that has its Rust."""
    kernel, headers = vm.get_kernel("debian-6.12"), folder / "headers"
    shutil.copytree(kernel.build, headers, ignore=shutil.ignore_patterns("vmlinux"))
    for name, line in [
        (".config", "CONFIG_{}=y\n"),
        ("include/config/auto.conf", "CONFIG_{}=y\n"),
        ("include/generated/autoconf.h", "#define CONFIG_{} 1\n"),
    ]:
        with (headers / name).open("a") as file:
            file.writelines(map(line.format, options))
    output(*products.make_module(dataclasses.replace(kernel, build=headers), folder))
    return folder / "pmi_samples.ko", folder / "module-stand-in/src/runtime/rust.o"


def binutils(name, *arguments):
    return output(f"aarch64-linux-gnu-{name}", *arguments)


def functions(elf):
    return {
        name: [f"{i.mnemonic} {i.operands}".strip() for i in code]
        for name, code in listing.read("aarch64-linux-gnu-objdump", elf).items()
    }


def instructions(elf):
    """Those in .text, by their offsets."""
    text = binutils("objdump", "-d", "-j.text", "--no-show-raw-insn", elf)
    found = re.findall(r"^ *([0-9a-f]+):\t(.*)", text, re.MULTILINE)
    return {int(offset, 16): " ".join(line.split()) for offset, line in found}


def taken_addresses(elf):
    """The offsets in .text that code or data point at, other than to call them directly."""
    symbols = re.findall(r"^(\w+) .* \.text\t.* (\S+)$", binutils("objdump", "-t", elf), re.M)
    starts = {name: int(offset, 16) for offset, name in symbols}
    pointers = r"R_AARCH64_(?:ABS64|ADD_ABS_LO12_NC) +([^\s+]+)(?:\+0x(\w+))?"
    return {
        starts[name] + int(addend or "0", 16)
        for part in binutils("objdump", "-r", elf).split("RELOCATION RECORDS FOR ")
        if not part.startswith("[.debug")
        for name, addend in re.findall(pointers, part)
        if name in starts
    }


def saves_its_return_address(code):
    return any(re.match(r"st[rp] .*\bx30\b.*\[sp", line) for line in code)


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return build_with(tmp_path_factory.mktemp("static"), "ARM64_BTI_KERNEL", "SHADOW_CALL_STACK")


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    options = "SHADOW_CALL_STACK", "DYNAMIC_SCS", "UNWIND_TABLES", "UNWIND_PATCH_PAC_INTO_SCS"
    return build_with(tmp_path_factory.mktemp("dynamic"), *options)


def test_with_bti_each_function_pointer_leads_to_a_landing_pad(static):
    _, rust = static
    code, targets = instructions(rust), taken_addresses(rust)
    assert len(targets) > 20
    assert {code[offset] for offset in targets} <= {"bti c", "bti jc", "paciasp"}


def test_with_bti_each_jump_table_has_landing_pads(static):
    # A tail call goes through x16 or x17, and lands like a call.
    jumps = [
        c for c in functions(static[1]).values() if any(re.match("br x(?!1[67])", i) for i in c)
    ]
    assert jumps and all("bti j" in code for code in jumps)


def test_each_saved_return_address_is_on_the_shadow_stack_too(static):
    savers = {n: c for n, c in functions(static[0]).items() if saves_its_return_address(c)}
    assert len(savers) > 100
    for name, code in savers.items():
        reloads = any(re.match(r"ld[rp] .*\bx30\b.*\[sp", line) for line in code)
        assert PUSH in code and (POP in code or not reloads), name


@pytest.mark.parametrize(("build", "allowed"), [("static", {PUSH, POP}), ("dynamic", set())])
def test_nothing_else_touches_the_shadow_stacks_register(request, build, allowed):
    module, _ = request.getfixturevalue(build)
    lines = (line for code in functions(module).values() for line in code)
    assert {line for line in lines if re.search(r"\b[wx]18\b", line)} == allowed


def test_the_kernel_can_patch_each_signature_into_a_shadow_stack(dynamic):
    _, rust = dynamic
    frames = binutils("readelf", "--debug-dump=frames", rust)
    assert set(re.findall(r'Augmentation: +"(.*)"', frames)) == {"zR"}
    assert [
        op for op in set(re.findall(r"DW_CFA_(\w+)", frames)) if not PATCHABLE.fullmatch(op)
    ] == []

    # The kernel patches the instruction before each place where the tables flip the signed state.
    patched, place = set(), 0
    for start, advanced, flip in re.findall(r"pc=(\w+)\.\.|_loc\d?: \d+ to (\w+)|(negate)", frames):
        if flip:
            patched.add(place - 4)
        else:
            place = int(start or advanced, 16)
    signs = {at for at, line in instructions(rust).items() if line in ("paciasp", "autiasp")}
    assert len(signs) > 100 and signs <= patched
    assert all("paciasp" in c for c in functions(rust).values() if saves_its_return_address(c))
