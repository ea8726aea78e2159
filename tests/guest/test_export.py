# SPDX-License-Identifier: MIT OR Apache-2.0
"""Each export, opened by the program that it is for."""

import json
import re
from collections import Counter

import pytest
from pytest import approx
from reports import NASTY, NASTY_TEXT, SOURCES, on_board, shares, tool

SCRIPT = f"""
pmi record -o calls.data -g -c 10007 --jitter -- sh -c '
    ./calls-pie 3000000 1000000; loop 2000000; dd if=/dev/zero of=/dev/null bs=4k count=1000'
pmi record -o two.data -e cycles:u,instructions:u -c 1009 -- loop 100000
pmi record -o guest.data --guest -c 20011 --jitter -- vmm exits 0x1000 20
pmi record -o skewed.data -e cycles:u -c 211 -- ./skewed
pmi record -o nasty.data -e cycles:u -c 1009 -- ./calls-pie 75000 25000 "{NASTY}"
cp /proc/kallsyms .
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, ["calls-pie", "skewed"])


@pytest.fixture
def export(board, tmp_path):
    def run(name, kind, *arguments):
        board.pmi("export", name, "--format", kind, "-o", tmp_path / kind, *arguments)
        return tmp_path / kind

    return run


def perf_rows(board, path, key, *flags, command=("report",)):
    """Samples and events for each value of `key`."""
    flags = ["-i", path, "-f", "--stdio", "--no-children", "-g", "none", *flags]
    flags += ["--symfs", board.sysroot, "-t", "|", "-F", f"sample,period,{key}"]
    found = re.findall(r"^ *(\d+) *\| *(\d+) *\|(.*?) *$", tool("perf", *command, *flags), re.M)
    return {name.strip(): (int(samples), int(period)) for samples, period, name in found}


def test_perf_report_gives_our_totals_and_names(board, export):
    path = export("calls", "perf")
    ours = {row["comm"]: (row["samples"], row["weight"]) for row in board.rows("calls", "comm")}
    assert perf_rows(board, path, "comm") == ours
    theirs = perf_rows(board, path, "sym", "--kallsyms", board / "kallsyms")
    rows = {row["symbol"]: row for row in board.rows("calls", "symbol")}
    for name in ("[.] heavy", "[.] light", "[.] spin", "[k] __arch_clear_user"):
        assert theirs[name] == (rows[name[4:]]["samples"], rows[name[4:]]["weight"])


def test_perf_script_gives_our_stacks(board, export):
    flags = ["-f", "-F", "ip,sym", "--no-inline", "--symfs", board.sysroot]
    text = tool("perf", "script", "-i", export("calls", "perf", "--symbol", "light"), *flags)
    stacks = Counter(tuple(stack.split()[1::2][:5]) for stack in text.strip().split("\n\n"))
    assert stacks.most_common()[0][0] == ("light", "recurse", "recurse", "outer", "main")


def test_perf_tells_events_and_guests_apart(board, export):
    events = tool("perf", "script", "-f", "-F", "event", "-i", export("two", "perf")).split()
    ours = {f"{event['name']}:": event["samples"] for event in board.report("two", "pid")["events"]}
    assert Counter(events) == ours

    text = tool("perf", "report", "-f", "-D", "-i", export("guest", "perf"))
    modes = {"0x1": "kernel", "0x2": "user", "0x4": "guest-kernel"}
    weights = Counter()
    for misc, period in re.findall(r"PERF_RECORD_SAMPLE\(IP, (\w+)\).* period: (\d+)", text):
        weights[modes[misc]] += int(period)
    assert weights == shares(board.rows("guest", "mode"), "mode", "weight")


def folded(path):
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return {tuple(stack.split(";")): int(weight) for stack, weight in lines}


def test_folded_stacks_add_up_to_the_report(board, export):
    stacks = folded(export("calls", "FOLDED"))
    assert sum(stacks.values()) == board.report("calls", "pid")["events"][0]["weight"]
    hottest = max(stacks, key=stacks.get)
    assert (hottest[0], *hottest[-4:]) == ("calls-pie", "main", "outer", "heavy", "burn")
    assert any("vfs_read" in stack for stack in stacks)


def pprof(path, *flags):
    environment = {"HOME": str(path.parent), "PATH": "/usr/bin", "GOTELEMETRY": "off"}
    return tool("go", "tool", "pprof", *flags, path, env=environment)


def test_pprof_reads_our_functions_callers_and_labels(board, export):
    path = export("calls", "pprof")
    text = pprof(path, "-top", "-nodefraction=0", "-nodecount=9999")
    theirs = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(\S+)", text, re.MULTILINE)
    theirs = {name: (int(own), int(total)) for own, total, name in theirs}
    report = board.report("calls", "symbol", "--inline", "-g")
    weight = report["events"][0]["weight"]
    assert f"of {weight} total" in text
    rows = {row["symbol"]: row for row in report["rows"]}
    for name in ("burn", "recurse", "outer", "spin", "vfs_read"):
        total = rows[name]["total_percent"] * weight / 100
        assert theirs[name] == (rows[name]["weight"], approx(total))

    in_loop = shares(board.rows("calls", "comm"), "comm", "samples")["loop"]
    focused = pprof(
        path, "-top", "-sample_index=samples", "-tagfocus=comm=^loop$", "-nodefraction=0"
    )
    assert f"accounting for {in_loop}," in focused
    assert "asm volatile" in pprof(path, "-list=burn")


def firefox_stacks(profile):
    """Checks the tables of the processed format, and returns the weight of each stack."""
    assert profile["meta"]["preprocessedProfileVersion"] == 55
    assert profile["meta"]["interval"] > 0
    stacks = Counter()
    for thread in profile["threads"]:
        tables = [thread[name] for name in ("samples", "stackTable", "frameTable", "funcTable")]
        for table in tables:
            columns = [column for column in table.values() if isinstance(column, list)]
            assert {len(column) for column in columns} == {table["length"]}
        samples, nodes, frames, functions = tables
        assert all(parent is None or parent < n for n, parent in enumerate(nodes["prefix"]))
        assert all(0 <= n < len(profile["meta"]["categories"]) for n in frames["category"])
        assert min(samples["timeDeltas"], default=0) >= 0
        for node, weight in zip(samples["stack"], samples["weight"], strict=True):
            names = []
            while node is not None:
                function = frames["func"][nodes["frame"][node]]
                names.append(thread["stringArray"][functions["name"][function]])
                node = nodes["prefix"][node]
            stacks[thread["name"], *reversed(names)] += weight
    return stacks


def test_the_firefox_profile_follows_its_format(board, export):
    profile = json.loads(export("calls", "firefox").read_text())
    stacks = firefox_stacks(profile)
    report = board.report("calls", "symbol", "--inline")
    assert sum(stacks.values()) == report["events"][0]["weight"]
    for row in report["rows"][:2]:
        assert sum(w for stack, w in stacks.items() if stack[-1] == row["symbol"]) == row["weight"]
    assert stacks.most_common()[0][0][-3:] == ("outer", "heavy", "burn")
    ends = [sum(thread["samples"]["timeDeltas"]) for thread in profile["threads"]]
    assert max(ends) == approx(1000 * report["seconds"], rel=0.001)


def test_clang_learns_which_branch_is_taken(export):
    path = export("skewed", "llvm")
    assert re.search(r"^decide:\d+:\d+\n( .*\n)* [\d.]+: common:[1-9]", path.read_text(), re.M)
    flags = ["--target=aarch64-linux-gnu", "-O2", "-g", "-fdebug-info-for-profiling", "-Werror"]
    flags += [f"-fprofile-sample-use={path}", "-S", "-emit-llvm", "-o", "-"]
    code = tool("clang-19", *flags, SOURCES / "skewed.c")

    rare_block = re.search(r"^(\d+):.*\n(?: .*\n)*? .*call .*@rare", code, re.MULTILINE)[1]
    branches = re.findall(r"br i1 \S+ label %(\d+), label %(\d+),.*!prof (!\d+)", code)
    (first, second, node), *_ = (branch for branch in branches if rare_block in branch[:2])
    weights = re.search(rf'^{node} = !{{!"branch_weights", i32 (\d+), i32 (\d+)', code, re.M)
    weights = dict(zip((first, second), map(int, weights.groups()), strict=True))
    assert weights.pop(rare_block) * 20 < weights.popitem()[1]


def test_bolt_reads_its_file(board, export, tmp_path):
    path = export("skewed", "bolt", "--dso", "skewed")
    header, *lines = path.read_text().splitlines()
    counted = sum(int(line.split()[3]) for line in lines if line.split()[1] == "decide/1")
    samples = shares(board.rows("skewed", "symbol"), "symbol", "samples")["decide"]
    assert (header, counted) == ("no_lbr cycles", approx(samples, rel=0.02))

    flags = ["-reorder-blocks=ext-tsp", "-print-cfg", "-print-only=decide.*"]
    text = tool("llvm-bolt-19", board / "skewed", "-data", path, "-o", tmp_path / "out", *flags)
    assert re.search(r"[1-9]\d* out of \d+ functions .* have non-empty execution profile", text)
    assert max(map(int, re.findall(r"Exec Count : (\d+)", text))) > 1000


def test_a_name_stays_text_in_every_export(board, export):
    assert {len(stack) for stack in folded(export("nasty", "folded", "--symbol", "heavy"))} == {3}
    stacks = firefox_stacks(json.loads(export("nasty", "firefox").read_text()))
    assert NASTY_TEXT in {stack[0] for stack in stacks}
    assert NASTY_TEXT in pprof(export("nasty", "pprof"), "-tags")
    names = tool("perf", "script", "-f", "-F", "comm", "-i", export("nasty", "perf"))
    assert NASTY_TEXT[:-2] in names
