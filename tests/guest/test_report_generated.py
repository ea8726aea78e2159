# SPDX-License-Identifier: MIT OR Apache-2.0
"""Code that is made or moved at run time has its names, with default flags."""

import pytest
from pytest import approx
from reports import on_board

FIRST = "first (script.js:1)"
SCRIPT = """
for how in map late dump quiet huge; do pmi record -o $how.data -- ./generated $how; done
pmi record -o ifunc.data -- ./ifunc
mkdir /private; cp generated /private
pmi record -o container.data -- \\
    unshare -mpf sh -c 'mount -t tmpfs none /tmp; exec /private/generated late'
pmi top --delay 100 --json -- ./generated map >top.json

# What an earlier process left under the pid that comes next.
pmi record -o stale.data -- sh -c '
    echo 0 ffffffffffff stale >/tmp/perf-$$.map; touch -d 2001-01-01 /tmp/perf-$$.map
    exec ./generated quiet'
pmi record -o planted.data -- sh -c '
    echo 0 ffffffffffff planted >/tmp/perf-$$.map; chown user /tmp/perf-$$.map
    (usleep 10000; touch /tmp/perf-$$.map) &
    exec ./generated quiet'
rm perf-*.map jit-*.dump
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, ["generated", "ifunc"])


def jit_shares(rows):
    weights = {row["symbol"]: row["weight"] for row in rows if row["dso"] in ("[jit]", "[anon]")}
    return {name: 100 * weight / sum(weights.values()) for name, weight in weights.items()}


@pytest.mark.parametrize("name", ["map", "late", "container"])
def test_a_perf_map_is_kept_in_the_recording(board, name):
    assert jit_shares(board.rows(name, "dso,symbol")) == approx({FIRST: 75, "second": 25}, abs=2)


def test_top_names_generated_code(board):
    assert jit_shares(board.json("top.json")["rows"]) == approx({FIRST: 75, "second": 25}, abs=2)


def test_a_jitdump_follows_code_that_is_replaced_and_moved(board):
    assert jit_shares(board.rows("dump", "dso,symbol")) == approx({FIRST: 60, "second": 40}, abs=2)


@pytest.mark.parametrize("name", ["quiet", "stale", "planted"])
def test_code_that_its_own_process_did_not_announce_stays_unknown(board, name):
    report = board.report(name, "dso,symbol")
    assert jit_shares(report["rows"]) == {"[unknown]": 100}
    assert any("perf map" in warning for warning in report["warnings"])


def test_a_program_that_moves_its_own_code_keeps_its_names(board):
    top = board.rows("huge", "dso,symbol")[0]
    assert (top["dso"], top["symbol"]) == ("/tmp/generated", "moved")


def test_an_indirect_functions_stub_is_not_taken_for_its_neighbour(board):
    found = board.shares("ifunc", "symbol", "--dso", "ifunc", "--min-percent", 1)
    assert set(found) == {"main", "indirect@plt", "chosen"}
