# SPDX-License-Identifier: MIT OR Apache-2.0
"""Each caller gets its true total, by frame pointers and by unwind tables, at the default rate."""

import json

import pytest
from pytest import approx
from reports import on_board, shares
from support import ONE_CPU, RECENT_CPU

HARD = ["signal", "generated", "thread", "buffer", "mixed", "kernel"]
DWARF = "--call-graph dwarf"
CASES = {
    "c": "-g ./callers-c",
    "cc": "-g ./callers-cc",
    "dwarf-c": f"{DWARF} ./callers-c",
    "dwarf-cc": f"{DWARF} ./callers-cc",
    "dwarf-rs": f"{DWARF} ./callers-rs",
    "frameless": f"{DWARF} ./callers-frameless",
    "signed": f"{DWARF} ./callers-signed",
    **{how: f"{DWARF} ./callers-frameless {how}" for how in HARD},
    "off-cpu": f"{DWARF} --off-cpu ./callers-frameless",
    "perf": f"{DWARF} --source perf ./callers-frameless",
    "perf-kernel": "--call-graph DWARF,4096 --source perf ./callers-frameless kernel",
}
SCRIPT = f"""
{ONE_CPU}
./callers-cc
{"; ".join(f"pmi record -o {name}.data {flags}" for name, flags in CASES.items())}
pmi record -o by-records.data -g ./callers-frameless
pmi record -o shallow.data {DWARF} --stack-depth 3 ./callers-frameless
attempt small pmi record {DWARF} --ring-size 64K true
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    files = [f"callers-{kind}" for kind in ("c", "cc", "rs", "frameless", "signed")]
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, files, cpu=RECENT_CPU)


def during_main(board, name):
    """Leaves out the loader, whose share depends on the kernel."""
    lines = board.pmi("script", name, "--json").stdout.splitlines()
    times = [json.loads(line)["time"] / 1e9 for line in lines if '"symbol":"main"' in line]
    return ["--time", f"{min(times):.9f},{max(times):.9f}"]


@pytest.mark.parametrize("name", CASES)
def test_each_caller_has_its_true_total(board, name):
    span = during_main(board, name) if name in ("cc", "dwarf-cc", "off-cpu") else []
    # The program also waits, while the recorder has their one CPU.
    state = ["--state", "running"] if name == "off-cpu" else []
    report = board.report(name, "symbol", "-g", "--min-percent", 0, *span, *state)
    totals = shares(report["rows"], "symbol", "total_percent")
    assert 100 * totals["three"] / (totals["three"] + totals["one"]) == approx(75, abs=1)
    both = 100 * (totals["three"] + totals["one"]) / sum(row["percent"] for row in report["rows"])
    # The C++ and Rust programs do the work once more, to warm their heaps.
    assert both == approx(80 if name.endswith(("cc", "rs")) else 100, abs=2 if span else 4)
    assert not any("frame pointers" in warning for warning in report["warnings"])


@pytest.mark.parametrize("name", ["dwarf-rs", "frameless", "signed", "perf", *HARD])
def test_every_stack_of_the_work_reaches_its_root(board, name):
    folded = board.pmi("export", name, "-f", "folded").stdout.splitlines()
    stacks = [line.rsplit(" ", 1)[0].split(";") for line in folded]
    working = [s for s in stacks if {"work", "callers::work", "in_kernel"} & set(s)]
    assert len(working) > 5
    for stack in working:
        assert "[truncated]" not in stack, stack
        assert {"both", "callers::main"} & set(stack), stack
        assert (name == "thread") != ("_start" in stack), stack


def test_without_frame_pointers_plain_stacks_say_what_would_help(board):
    warnings = board.report("by-records", "symbol", "-g")["warnings"]
    assert any(DWARF in warning and "callers-frameless" in warning for warning in warnings)


def test_the_depth_holds_for_stacks_that_are_unwound(board):
    stacks = [sample["stack"] for sample in board.dump("shallow.data").samples]
    assert max(len(stack["kernel"] + stack["user"]) for stack in stacks) == 3
    assert all(stack["truncated"] == (stack["end"] == "depth") for stack in stacks)
    assert sum(stack["truncated"] for stack in stacks) > 0.9 * len(stacks)


def test_a_recording_has_frames_and_none_of_the_stacks_memory(board):
    """The program sorts these words, and `snprintf` builds each on its stack."""
    contents = (board / "frameless.data").read_bytes()
    assert not any(b"%x" % (n * 2654435761 % 2**32) in contents for n in range(1, 400))


def test_a_ring_that_is_too_small_for_copies_is_refused(board):
    attempt = board.attempt("small")
    assert attempt.status != 0 and "256K" in attempt.stderr
