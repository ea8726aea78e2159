# SPDX-License-Identifier: MIT OR Apache-2.0
"""Reports of made-up recordings: cache events, exact ties of host and guest, and damage."""

import json
import random

import pytest
from recordings import THROTTLED, Model
from reports import shares
from support import pmi

KERNEL = 0xFFFF800080000000
FIRST, SECOND = KERNEL + 0x10, KERNEL + 0x110
CYCLES = {"name": "cycles", "code": 0x11}
WITH_GUEST_COUNTER = [CYCLES, {"name": "cycles:G", "code": 0x11, "role": "guest"}]


@pytest.fixture
def report(tmp_path):
    def rows(model, by, *arguments):
        path = model.write(tmp_path / "pmi.data")
        return json.loads(pmi("report", "-i", path, "--json", "--by", by, *arguments).stdout)[
            "rows"
        ]

    return rows


def with_kernel(*arguments, **metadata):
    model = Model(*arguments, **metadata)
    model.run(1, "app")
    model.kernel(KERNEL, ["first", "second"])
    return model


def test_rows_are_weighted_by_period_and_the_header_owns_up(tmp_path):
    model = with_kernel()
    for _ in range(3):
        model.sample(FIRST, period=1000)
    model.sample(SECOND, period=9000, flags=THROTTLED)
    path = model.write(tmp_path / "pmi.data", lost=4, warnings=1, sideband_lost=2)

    result = json.loads(pmi("report", "-i", path, "--json").stdout)
    rows = [(row["symbol"], row["samples"], row["percent"]) for row in result["rows"]]
    assert rows == [("second", 1, 75), ("first", 3, 25)]
    assert (result["lost"], result["throttled"], len(result["warnings"])) == (4, 1, 2)
    text = pmi("report", "-i", path).stdout
    for fact in ("Lost: 4 (50.00%)", "Throttled: 1 (25.00%)", "Skid", "took a counter"):
        assert fact in text


def test_miss_rates_come_from_windows_with_both_ends_in_the_function(report):
    codes = {"instructions": 0x08, "l1d_cache_refill": 0x03, "l1d_cache": 0x04}
    companions = [{"name": n, "code": code, "role": "companion"} for n, code in codes.items()]
    model = with_kernel([CYCLES, *companions], window=100)
    model.sample(FIRST, window=(FIRST + 8, 100), counts=(40, 1, 10))
    model.sample(FIRST, window=(FIRST - 8, 140), counts=(40, 3, 6))
    model.sample(FIRST, window=(SECOND, 100), counts=(999, 999, 999))
    model.sample(SECOND, window=(FIRST, 100), counts=(999, 999, 999))

    first, second = report(model, "symbol")
    assert (first["samples"], first["windows"], second["windows"]) == (3, 2, 0)
    metrics = [first["metrics"][name] for name in ("cpi", "l1d_miss_ratio", "l1d_mpki")]
    assert metrics == [3, 0.25, 50]
    assert set(second["metrics"].values()) == {None}


def test_work_with_no_pc_gets_a_row_of_its_own(report):
    model = with_kernel(WITH_GUEST_COUNTER)
    model.run(7, "qemu", "-name", "guest=web,debug-threads=on")
    model.sample(FIRST, "guest-kernel", pid=7, counts=[100])
    model.sample(FIRST, "kernel", pid=7, counts=[100])
    rows = report(model, "symbol")
    assert shares(rows, "symbol") == {
        "first": 50,
        "[entering and leaving guests]": 40,
        "[guest]": 10,
    }
    (vm,) = report(model, "vm")
    assert (vm["vm"], vm["guest_kernel_percent"], vm["host_percent"]) == ("web", 10, 90)


def test_a_guests_events_are_not_charged_to_a_bystander(report):
    model = with_kernel(WITH_GUEST_COUNTER)
    model.run(7, "qemu", "-name", "web")
    model.sample(0x1000, "guest-user", pid=7, counts=[1000])
    model.sample(FIRST, pid=1, counts=[600])
    assert shares(report(model, "vm"), "vm") == {"web": 80, "[host]": 20}
    assert shares(report(model, "mode"), "mode") == {"guest-user": 80, "kernel": 20}


@pytest.mark.parametrize("pids, name", [([1], "app"), ([], "[unknown]")])
def test_a_guest_that_no_sample_saw_is_still_counted(report, pids, name):
    model = with_kernel(WITH_GUEST_COUNTER, pids=pids)
    model.sample(FIRST, counts=[250])
    rows = report(model, "mode,vm")
    assert [(row["mode"], row["percent"]) for row in rows] == [("kernel", 75), ("guest", 25)]
    assert rows[1]["vm"] == name


def test_a_vm_is_its_process_though_vmid_and_pid_are_reused(report):
    model = Model()
    for pid, name, vmid, samples in [(7, "a", 1, 4), (8, "b", 1, 3), (7, "c", None, 2)]:
        model.run(pid, "qemu", "-name", name)
        for _ in range(samples):
            model.sample(0x1000, "guest-kernel", pid=pid, vmid=vmid)
    rows = [(row["vm"], row["pid"], row["vmid"], row["samples"]) for row in report(model, "vm")]
    assert rows == [("a", 7, 1, 4), ("b", 8, 1, 3), ("c", 7, None, 2)]


def test_a_guests_function_keeps_apart_from_the_hosts_of_that_name(report, tmp_path):
    model = with_kernel()
    model.sample(FIRST, period=3000)
    model.sample(FIRST, "guest-kernel", pid=7)
    (tmp_path / "kallsyms").write_text(f"{KERNEL:x} T first\n")
    rows = report(model, "symbol", "--guest-symbols", tmp_path / "kallsyms")
    found = [(row["symbol"], row["guest"], row["percent"]) for row in rows]
    assert found == [("first", False, 75), ("first", True, 25)]


def test_a_module_that_takes_anothers_place_does_not_take_its_samples(report):
    model = with_kernel()
    place = KERNEL - 0x10000
    for module, samples in [("old", 3), ("new", 1)]:
        model.kernel(place, [f"{module}_work"], module)
        for _ in range(samples):
            model.sample(place)
    rows = [(row["dso"], row["symbol"], row["samples"]) for row in report(model, "dso,symbol")]
    assert rows == [("[old]", "old_work", 3), ("[new]", "new_work", 1)]


def test_no_damage_to_a_recording_makes_a_command_panic(tmp_path):
    model = with_kernel(WITH_GUEST_COUNTER, stack_depth=8)
    start = sum(map(len, model.parts))
    for n in range(40):
        model.sample(FIRST + n, "guest-kernel" if n % 3 else "kernel", counts=[n * 20])
    whole = model.write(tmp_path / "pmi.data").read_bytes()
    commands = [["report", "-g", "--by", "vm,line"], ["annotate"]]
    commands += [["export", "-f", kind] for kind in ("perf", "folded", "pprof", "firefox")]
    chance = random.Random(1)
    statuses = set()
    for attempt in range(180):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[chance.randrange(start, len(whole))] = chance.randrange(256)
        (tmp_path / "pmi.data").write_bytes(damaged)
        result = pmi(*commands[attempt % len(commands)], cwd=tmp_path, check=False)
        assert "panicked" not in result.stderr
        statuses.add(result.returncode)
    assert statuses == {0, 1}


def test_a_recording_without_samples_says_what_to_do(tmp_path):
    with_kernel().write(tmp_path / "pmi.data")
    assert "shorter period" in pmi("report", cwd=tmp_path).stdout
    assert json.loads(pmi("report", "--json", cwd=tmp_path).stdout)["rows"] == []


@pytest.mark.parametrize(
    "arguments, advice",
    [
        ("report --by colour", "choose from symbol, line"),
        ("report -i missing.data", "cannot read missing.data"),
        ("report -i notes.txt", "neither a recording"),
        ("report -g --by pid", "add symbol"),
        ("report -e instructions", "the recording has cycles"),
        ("report --sysroot notes.txt", "not a folder"),
        ("report --min-percent 101", "from 0 to 100"),
        ("report --guest-symbols notes.txt", "names no function"),
        ("report --guest-symbols hidden.map", "kptr_restrict"),
        ("report --guest-symbols db=guest.map", "VMs are: none"),
        ("report --vmlinux notes.txt", "not a whole ELF file"),
        ("report --flamegraph pmi.data", "would replace the recording"),
        ("report --flamegraph out --pid 99", "no sample to draw"),
        ("annotate firs", "try one of: first"),
        ("export -f llvm -o out", "no sample is in a file"),
        ("export -f folded -o /dev/full", "No space left"),
        ("export -f perf -o pmi.data", "would replace the recording"),
        ("diff", "cannot read pmi.data.old"),
        ("diff pmi.data other.data", "cycles was not sampled"),
    ],
)
def test_a_refusal_names_its_cause_and_loses_nothing(tmp_path, arguments, advice):
    model = with_kernel()
    model.sample(FIRST)
    model.write(tmp_path / "pmi.data")
    Model([{"name": "instructions", "code": 8}]).write(tmp_path / "other.data")
    texts = {"notes.txt": "hello", "out": "kept", "hidden.map": "0 T a", "guest.map": "10 T a"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    result = pmi(*arguments.split(), cwd=tmp_path, check=False)
    assert result.returncode in (1, 2)
    assert advice in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
