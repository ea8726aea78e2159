# SPDX-License-Identifier: MIT OR Apache-2.0
"""What the tests of reports share: programs to record, and ways to ask about a recording."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass

from lab import debian
from lab.cache import CHECKOUT, cached, step
from support import Run, pmi

SOURCES = CHECKOUT / "tests/programs"
#: A name with markup, quotes, a terminal escape, the folded format's syntax, and a stray byte.
NASTY = r"""$(printf '<b>&"\047\033[1m;\n\377 7')"""
NASTY_TEXT = "<b>&\"'\x1b[1m;\n\ufffd 7"
SQL = (
    "create table t(a integer primary key, b text, c integer);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 9000)"
    " insert into t select i, hex(i * 7919 % 10007), i % 97 from n;"
    "create index by_b on t(b);"
    "select count(*), sum(x.c) from t x join t y on x.b = y.b where y.b like char(37, 51, 37);"
    "select max(s) from (select sum(length(b)) s from t group by c);"
)


def _make(target, folder):
    step(f"building {target}", ["make", "-C", SOURCES, f"O={folder}", target], folder / "log")


def programs():
    """The folder of what tests/programs builds."""
    inputs = [str(SOURCES), *sorted(SOURCES.iterdir())]
    return cached("programs", inputs, lambda folder: _make("all", folder))


def symbol_files():
    """The folder of programs that keep their names in unusual ways."""
    names = ["Makefile", "calls.c", "constrained.cc", "counter.go", "ifunc.c", "twin.c"]
    inputs = [str(SOURCES), *(SOURCES / name for name in names)]
    return cached("symbols", inputs, lambda folder: _make("symbols", folder))


def build_id(elf):
    return re.search(r"Build ID: (\w+)", tool("aarch64-linux-gnu-readelf", "-n", elf))[1]


def applications():
    """A folder with sqlite3 and zstd, unstripped."""

    def build(folder):
        debian.extract(["libsqlite3-dev:arm64", "libzstd-dev:arm64"], folder)
        _make("applications", folder)

    inputs = [SOURCES / name for name in ("Makefile", "sqlite3.c", "zstd.c")]
    return cached("applications", inputs, build)


def tool(*command, **options):
    """What another program prints."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


def shares(rows, key, field="percent"):
    """Adds up rows by one of their keys."""
    totals = {}
    for row in rows:
        totals[row[key]] = totals.get(row[key], 0) + row[field]
    return totals


@dataclass(frozen=True)
class Board(Run):
    """A finished guest, whose recordings are read on the host."""

    @property
    def sysroot(self):
        return self.share / "sysroot"

    def pmi(self, command, name, *arguments, **options):
        recording = ["-i", self / f"{name}.data", "--sysroot", self.sysroot]
        return pmi(command, *recording, *arguments, **options)

    def report(self, name, by, *arguments):
        return json.loads(self.pmi("report", name, "--json", "--by", by, *arguments).stdout)

    def rows(self, name, by, *arguments):
        return self.report(name, by, *arguments)["rows"]

    def shares(self, name, key, *arguments):
        return shares(self.rows(name, key, *arguments), key)


def on_board(guest, share, script, files=(), **options):
    """Runs `script` with `files` in /tmp. A bare name is one of `programs()`."""
    for file in files:
        shutil.copy(programs() / file, share)
    copy = "cp /share/* /tmp\n" if files else ""
    run = guest(copy + script, share=share, **{"exact": True, **options})
    board = Board(run.stdout, run.stderr, run.share, run.root)
    board.sysroot.mkdir()
    for name in ("bin", "lib", "usr"):
        (board.sysroot / name).symlink_to(run.root / name)
    (board.sysroot / "tmp").symlink_to("..")
    return board
