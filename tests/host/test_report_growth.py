# SPDX-License-Identifier: MIT OR Apache-2.0
"""Reports of large recordings and files, under a cap on memory."""

import json
import os
import resource
import shutil

import pytest
from recordings import Model
from reports import programs
from support import pmi, symbols

BASE = 0x400000


def report(model, folder, by, mebibytes):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))

    path = model.write(folder / "pmi.data")
    return json.loads(pmi("report", "-i", path, "--json", "--by", by, preexec_fn=cap).stdout)


@pytest.mark.parametrize("forks", [2_000, 20_000])
def test_children_share_their_parents_arguments(tmp_path, forks):
    model = Model()
    model.run(1, "make", *(f"argument-{n}" for n in range(2000)))
    for pid in range(2, forks + 2):
        model.tell("fork", pid=pid, tid=pid, parent_pid=1, parent_tid=1)
        model.sample(BASE, "user", pid=pid)
    (row,) = report(model, tmp_path, "comm", mebibytes=64)["rows"]
    assert (row["comm"], row["samples"]) == ("make", forks)


def test_each_of_a_jits_many_mappings_keeps_its_samples(tmp_path):
    model = Model()
    model.run(1, "jit")
    for n in range(300_000):
        model.map(1, BASE + 4096 * (n % 200_000), 4096, f"[code {n % 3}]")
        if n % 10 == 0:
            model.sample(BASE, "user")
    rows = report(model, tmp_path, "dso", mebibytes=256)["rows"]
    assert {row["dso"]: row["samples"] for row in rows} == {"[code 0]": 20_000, "[code 2]": 10_000}


@pytest.mark.parametrize("is_program", [True, False])
def test_a_file_of_three_gibibytes_is_not_read_whole(tmp_path, is_program):
    huge = tmp_path / "huge"
    shutil.copy(programs() / "calls-static" if is_program else __file__, huge)
    os.truncate(huge, 3 << 30)
    model = Model()
    model.map(1, BASE, 1 << 20, huge)
    model.sample(symbols(programs() / "calls-static")["heavy"].start, "user")
    result = report(model, tmp_path, "symbol", mebibytes=64)
    assert result["rows"][0]["symbol"] == ("heavy" if is_program else "[unknown]")
    assert is_program or "not a whole ELF file" in result["warnings"][0]
