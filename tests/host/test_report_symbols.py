# SPDX-License-Identifier: MIT OR Apache-2.0
"""Names from real files of each kind, for samples that are placed by binutils."""

import json
import os
import re
import shutil
import struct
import zipfile

import pytest
from recordings import Model
from reports import build_id, programs, shares, symbol_files, tool
from support import pmi, symbols

BASE = 0x5500000000
KERNEL = 0xFFFF800080000000


def sampled(folder, elf, addresses, linked_at=0, **mapping):
    """Writes a recording with a sample at each link-time address of `elf`."""
    model = Model()
    model.map(1, BASE, 1 << 24, elf, **mapping)
    for address in addresses:
        model.sample(BASE + address - linked_at, "user")
    model.write(folder / "pmi.data")


def report(folder, *flags, **options):
    return json.loads(pmi("report", "--json", *flags, cwd=folder, **options).stdout)


def names(folder, *flags):
    rows = report(folder, "--by", "address,symbol", *flags)["rows"]
    return {int(row["address"], 16): row["symbol"] for row in rows}


def copy(name, folder):
    return shutil.copy(symbol_files() / name, folder)


@pytest.mark.parametrize("linked_at", [0, 0x400000])
def test_each_plt_stub_has_its_own_name(tmp_path, linked_at):
    elf = symbol_files() / "ifunc-static" if linked_at else programs() / "ifunc"
    listing = tool("aarch64-linux-gnu-objdump", "--disassemble=main", elf)
    stub = int(re.search(r"\tbl\t(\w+)", listing)[1], 16)
    own = range(stub, stub + 16, 4)
    sampled(tmp_path, elf, [stub - 4, *own], linked_at)
    found = names(tmp_path)
    assert {found[address] for address in own} == {"indirect@plt"}
    assert found[stub - 4] != "indirect@plt"


def test_a_label_ends_where_its_function_does(tmp_path):
    listing = tool("aarch64-linux-gnu-nm", programs() / "ifunc")
    label = int(re.search(r"(\w+) t label", listing)[1], 16)
    sampled(tmp_path, programs() / "ifunc", [label + 4, label + 8])
    assert names(tmp_path) == {label + 4: "label", label + 8: "[unknown]"}


def test_stripped_code_is_split_into_functions_and_can_be_annotated(tmp_path):
    elf, known = programs() / "calls-by-id", symbols(programs() / "calls-by-id.debug")
    heavy, light = known["heavy"], known["light"]
    sampled(tmp_path, elf, [*heavy[::4], light.start])
    result = report(tmp_path)
    rows = [(row["symbol"], row["origin"], row["samples"]) for row in result["rows"]]
    assert rows == [
        ("[unknown]", f"calls-by-id+{heavy.start:#x}", len(heavy) // 4),
        ("[unknown]", f"calls-by-id+{light.start:#x}", 1),
    ]
    (advice,) = result["warnings"]
    assert "stripped" in advice and "--debug-dir" in advice and build_id(elf) in advice

    listing = json.loads(pmi("annotate", rows[1][1], "--json", cwd=tmp_path).stdout)
    assert [int(i["address"], 16) for i in listing["instructions"]] == list(light[::4])
    assert listing["instructions"][-1]["text"] == "ret"


def test_unnamed_code_of_two_libraries_is_not_one_row(tmp_path):
    model = Model()
    for start, path in [(BASE, "/gone/liba.so"), (2 * BASE, "/gone/libb.so")]:
        model.map(1, start, 4096, path)
        model.sample(start, "user")
    model.write(tmp_path / "pmi.data")
    rows = report(tmp_path, "--by", "symbol")["rows"]
    assert shares(rows, "origin") == {"liba.so": 50, "libb.so": 50}


def test_two_static_functions_of_one_name_have_a_row_each(tmp_path):
    elf = symbol_files() / "twins"
    starts = re.findall(r"(\w+) t helper", tool("aarch64-linux-gnu-nm", "-n", elf))
    first, second = (int(start, 16) for start in starts)
    sampled(tmp_path, elf, [first, second, second, second])
    rows = [(row["symbol"], row["origin"], row["percent"]) for row in report(tmp_path)["rows"]]
    assert rows == [("helper", "second.c", 75), ("helper", "first.c", 25)]
    assert "helper (second.c)" in pmi("report", cwd=tmp_path).stdout
    assert len(report(tmp_path, "--symbol", "helper")["rows"]) == 2
    chosen = json.loads(pmi("annotate", "helper (first.c)", "--json", cwd=tmp_path).stdout)
    assert chosen["samples"] == 1


@pytest.mark.parametrize(
    "stripped, full, linked_at",
    [("calls-mini", "calls-mini.full", 0), ("counter-stripped", "counter", 0x10000)],
)
def test_minidebuginfo_and_gos_table_name_a_stripped_program(tmp_path, stripped, full, linked_at):
    known = symbols(symbol_files() / full)
    wanted = {"light", "recurse", "main.count", "main.main", "runtime.mallocgc"} & set(known)
    expected = {known[name][end] & ~3: name for name in wanted for end in (0, -1)}
    sampled(tmp_path, copy(stripped, tmp_path), expected, linked_at)
    assert len(wanted) >= 2 and names(tmp_path) == expected


def test_damaged_minidebuginfo_is_named_as_the_cause(tmp_path):
    whole = (symbol_files() / "calls-mini").read_bytes()
    at = whole.index(b"\xfd7zXZ") + 100
    (tmp_path / "mini").write_bytes(whole[:at] + bytes(20) + whole[at + 20 :])
    sampled(tmp_path, tmp_path / "mini", [symbols(symbol_files() / "calls-mini.full")["light"][0]])
    result = report(tmp_path)
    assert result["rows"][0]["symbol"] == "[unknown]"
    assert ".gnu_debugdata" in result["warnings"][0]


def test_a_constrained_template_is_demangled_as_by_binutils(tmp_path):
    elf = symbol_files() / "constrained"
    address, name = re.search(
        r"(\w+) W (.*twice.*)", tool("aarch64-linux-gnu-nm", "-C", elf)
    ).groups()
    sampled(tmp_path, elf, [int(address, 16)])
    assert "requires" in name and names(tmp_path) == {int(address, 16): name}


def test_libraries_are_named_inside_an_archive(tmp_path):
    model, hot = Model(), symbols(programs() / "calls-first.so")["heavy"].start
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as archive:
        for name, start in [("calls-first.so", BASE), ("calls-second.so", 2 * BASE)]:
            entry = zipfile.ZipInfo(name)
            unpadded = archive.fp.tell() + 30 + len(name) + 4
            padding = -unpadded % 4096
            entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            archive.writestr(entry, (programs() / name).read_bytes())
            model.map(1, start, 4096, tmp_path / "app.apk", offset=unpadded + padding)
            model.sample(start + hot, "user")
    model.write(tmp_path / "pmi.data")
    assert shares(report(tmp_path)["rows"], "symbol") == {"heavy": 50, "other_heavy": 50}


def dwarf_results(folder, elf):
    sampled(folder, elf, symbols(elf)["heavy"][::4])
    result = report(folder, "--inline", "--by", "address,symbol,line")
    profile = pmi("export", "-f", "llvm", cwd=folder).stdout
    rows = sorted((row["address"], row["symbol"], row["line"]) for row in result["rows"])
    return [row[1:] for row in rows], profile, result["warnings"]


@pytest.mark.parametrize("kind", ["zstd", "split", "split4", "dwp", "dwz", "sup"])
def test_dwarf_gives_the_same_however_it_is_kept(tmp_path, kind):
    rows, profile, _ = plain = dwarf_results(tmp_path, programs() / "calls-pie")
    assert "burn" in dict(rows) and " burn:" in profile
    assert dwarf_results(tmp_path, symbol_files() / f"calls-{kind}") == plain


@pytest.mark.parametrize("kind, part", [("dwp", "calls-dwp.dwp"), ("dwz", "dwz.debug")])
def test_a_missing_part_of_the_dwarf_is_asked_for_and_then_found(tmp_path, kind, part):
    elf = copy(f"calls-{kind}", tmp_path)
    sampled(tmp_path, elf, [symbols(elf)["heavy"].start + 8])
    assert "no inlined functions" in report(tmp_path, "--inline")["warnings"][0]
    (tmp_path / "debug").mkdir()
    copy(part, tmp_path / "debug")
    result = report(tmp_path, "--inline", "--debug-dir", "debug")
    assert (result["rows"][0]["symbol"], result["warnings"]) == ("burn", [])


@pytest.mark.parametrize("kept, gone", [("calls-by-id.debug", False), ("calls-pie", True)])
def test_a_debug_dir_is_searched_by_build_id_under_any_name(tmp_path, kept, gone):
    (tmp_path / "debug/deep").mkdir(parents=True)
    shutil.copy(programs() / kept, tmp_path / "debug/deep/renamed")
    shutil.copy(programs() / "calls-lld", tmp_path / "debug/other")
    os.mkfifo(tmp_path / "debug/fifo")
    (tmp_path / "debug/loop").symlink_to(".")
    elf = "/gone/app" if gone else programs() / "calls-by-id"
    light = symbols(programs() / kept)["light"].start
    sampled(tmp_path, elf, [light], build_id=build_id(programs() / kept))
    assert names(tmp_path, "--debug-dir", "debug") == {light: "light"}


def in_guest(folder, address):
    model = Model()
    model.run(1, "vmm")
    model.sample(address, "guest-kernel")
    model.write(folder / "pmi.data")


@pytest.mark.parametrize("flags", ["-n", "-C", "-S", "-CSl"])
def test_guest_symbols_come_through_a_pipe_in_each_form_of_nm(tmp_path, flags):
    elf = programs() / "mangled-cc"
    (walk,) = (extent for name, extent in symbols(elf).items() if "walk" in name)
    in_guest(tmp_path, walk.start + 4)
    listing = tool("aarch64-linux-gnu-nm", flags, elf)
    result = report(tmp_path, "--guest-symbols", "/dev/stdin", input=listing)
    expected = "shapes::Walker<unsigned long>::walk(int, char const*)"
    assert (result["rows"][0]["symbol"], result["warnings"]) == (expected, [])


def test_guest_symbols_that_name_no_sample_say_why(tmp_path):
    in_guest(tmp_path, KERNEL + (1 << 30))
    (tmp_path / "System.map").write_text(f"{KERNEL:x} T start\n")
    (warning,) = report(tmp_path, "--guest-symbols", "System.map")["warnings"]
    assert "KASLR" in warning and f"{KERNEL + (1 << 30):#x}" in warning


@pytest.mark.parametrize("kind, lacks", [("frameless", True), ("zstd", False)])
def test_a_program_without_frame_pointers_is_named(tmp_path, kind, lacks):
    elf = symbol_files() / f"calls-{kind}"
    listing = tool("aarch64-linux-gnu-objdump", "--disassemble=outer", elf)
    call = int(re.search(r"(\w+):\t\w+ \tbl\t", listing)[1], 16)
    model = Model(stack_depth=64)
    model.map(1, BASE, 1 << 24, elf)
    model.sample(BASE + call, "user")
    model.write(tmp_path / "pmi.data")
    warnings = report(tmp_path, "-g")["warnings"]
    assert [f"{elf} lacks frame pointers" in warning for warning in warnings] == [True] * lacks
