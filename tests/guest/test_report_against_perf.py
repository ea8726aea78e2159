# SPDX-License-Identifier: MIT OR Apache-2.0
"""Real programs' hottest functions, by us and by perf."""

import re

import pytest
from pytest import approx
from reports import SQL, applications, on_board, tool

# QEMU overflows only the cycle counter on time, so the two profilers take turns.
SCRIPT = f"""
echo 1000000 >/proc/sys/kernel/perf_event_max_sample_rate
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
both() {{
    pmi record -o $1.data -e cycles:u -c 10007 -- ./"$@"
    perf record -o $1.perf -e cycles:u -c 10007 -m 1024 -B -N --no-bpf-event -- ./"$@"
}}
both sqlite3 "{SQL}"
both zstd sqlite3 1 5
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    files = [applications() / name for name in ("sqlite3", "zstd")]
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, files)


@pytest.mark.parametrize("name", ["sqlite3", "zstd"])
def test_our_ten_hottest_functions_are_perfs(board, name):
    flags = ["--stdio", "-f", "--sort", "sym", "--symfs", board.sysroot]
    listing = tool("perf", "report", "-i", board / f"{name}.perf", *flags)
    theirs = {n: float(share) for share, n in re.findall(r"([\d.]+)% +\[\.\] (\S+)", listing)}
    report = board.report(name, "symbol")
    ours = {row["symbol"]: row["percent"] for row in report["rows"]}
    assert report["samples"] > 10000

    for first, second in [(ours, theirs), (theirs, ours)]:
        tenth = list(second.values())[9]
        for function in list(first)[:10]:
            assert second[function] == approx(first[function], abs=2), function
            # Two that are within sampling error of each other may swap the tenth place.
            assert second[function] > tenth - 0.4, function
    worst = max(abs(ours[function] - theirs[function]) for function in list(ours)[:10])
    print(f"{name}: {report['samples']} samples, the largest difference is {worst:.2f} points")
