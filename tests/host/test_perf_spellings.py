# SPDX-License-Identifier: MIT OR Apache-2.0
"""What perf's users type is either taken, or refused with the nearest thing that we have."""

import json

import pytest
from support import pmi


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("record --switch-output=10s true", "--rotate"),
        ("record --all-user true", "cycles:u"),
        ("record -b true", "no branch records"),
        ("record --call-graph lbr true", "dwarf for unwind tables"),
        ("record -e cycles:pp true", "cannot select cycles"),
        ("record -e instructions:uP true", "SPE, which this machine lacks"),
        ("record --operations Loads,stores --min-latency 50 true", "SPE, which this machine lacks"),
        ("record --source spe -g true", "does not go with stacks"),
        ("record --source spe -F 100 true", "give -c"),
        ("record --unheard-of true", "--help"),
        ("stat --topdown true", "pmi topdown"),
        ("stat -j true", "--json"),
        ("record --off-cpu -C 0 true", "record with -a"),
        ("report -G", "-g caller"),
        ("report --header-only", "pmi dump"),
        ("report --guestkallsyms=x", "--guest-symbols"),
        ("annotate --objdump=x", "built in"),
        ("annotate --unheard-of", "--help"),
        ("script -s x.py", "--json"),
        ("script --show-task-events", "pmi dump"),
        ("top -K", "cycles:u"),
        ("top -b", "no branch records"),
        ("diff -i x", "BEFORE AFTER"),
        ("diff - -", "only one"),
        ("sched record", "--off-cpu"),
    ],
)
def test_a_flag_that_we_lack_is_refused_with_the_nearest(tmp_path, command, advice):
    result = pmi(*command.split(), check=False, cwd=tmp_path)
    assert result.returncode != 0 and advice in result.stderr
    assert "as a value" not in result.stderr


def test_list_shows_the_kernels_events_too():
    assert "task-clock" in pmi("list").stdout and "CPU_CYCLES" in pmi("list").stdout
    rows = json.loads(pmi("list", "--json", "sw").stdout)
    assert {"cpu-clock", "page-faults"} < {row["name"] for row in rows}
    assert {row["code"] for row in rows} == {None}
