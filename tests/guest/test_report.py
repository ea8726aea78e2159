# SPDX-License-Identifier: MIT OR Apache-2.0
"""`pmi report`, `diff` and `annotate`, on a program whose shares are known."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
from lab import products, vm
from pytest import approx
from reports import NASTY, NASTY_TEXT, SOURCES, on_board, shares, tool
from support import pmi, symbols

SCRIPT = f"""
record() {{ name=$1; shift; pmi record --max-overhead 100 -o $name.data "$@"; }}
record calls -g -e cycles:u -c 10007 -- ./calls-static 7500000 2500000
record changed -e cycles:u -c 10007 -- ./calls-static 2500000 2500000
record two -e cycles:u,instructions:u -c 1009 -- ./calls-static 75000 25000
record windows -e cycles:u -c 5003 --window 200 -- ./calls-static 750000 250000
record kernel -g -c 10007 -- dd if=/dev/zero of=/dev/null bs=64k count=2000
record nasty -e cycles:u -c 1009 -- ./calls-static 75000 25000 "{NASTY}"

mkdir -p /sys/fs/cgroup/web/a /sys/fs/cgroup/db
within() {{ echo "sh -c 'echo \\$\\$ >/sys/fs/cgroup/$1/cgroup.procs; exec loop $2'"; }}
record cgroups -e cycles:u -c 10007 -- sh -c "$(within web/a 30000000); $(within db 10000000)"

pmi report -i calls.data -g --inline >on-board.txt
pmi report -i kernel.data -g --json >on-board.json
cp calls.data pmi.data
./terminal -- pmi report --stdio >colour.txt
NO_COLOR=1 ./terminal -- pmi report --stdio >plain.txt
attempt binary ./terminal -- pmi export --format pprof
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT, ["calls-static", "terminal"])


def test_a_bare_report_ranks_functions(board):
    lines = pmi("report", "--sysroot", board.sysroot, cwd=board.share).stdout.splitlines()
    assert "# Lost: none. Throttled: none." in lines
    titles, first, second, *_ = (line.split() for line in lines if line and line[0] != "#")
    assert titles == ["Percent", "Samples", "Command", "Object", "Function"]
    assert first[2:] == ["calls-static", "calls-static", "heavy"]
    assert (second[4], float(second[0][:-1])) == ("light", approx(25, abs=0.5))


def test_rows_hold_the_samples_that_binutils_puts_in_them(board):
    samples = board.dump("calls.data").samples
    rows = {row["symbol"]: row for row in board.rows("calls", "symbol")}
    for name in ("heavy", "light"):
        extent = symbols(board / "calls-static")[name]
        inside = [sample for sample in samples if int(sample["pc"], 16) in extent]
        assert rows[name]["samples"] == len(inside)
        assert rows[name]["weight"] == sum(sample["period"] for sample in inside)
    assert rows["heavy"]["percent"] == approx(75, abs=0.5)
    assert sum(row["percent"] for row in rows.values()) == approx(100)


def test_every_key_has_its_value(board):
    top = board.rows("calls", "Symbol,line,dso,comm,pid,cpu,cluster,mode,vm,cgroup")[0]
    source = (SOURCES / "calls.c").read_text().splitlines()
    hot_line = next(n for n, text in enumerate(source, 1) if "asm volatile" in text)
    expected = {
        "symbol": "heavy",
        "line": f"{SOURCES}/calls.c:{hot_line}",
        "dso": "/tmp/calls-static",
        "comm": "calls-static",
        "pid": board.dump("calls.data").samples[0]["pid"],
        "cpu": 0,
        "cluster": "armv8_pmuv3",
        "mode": "user",
        "vm": "[host]",
        "cgroup": "/",
    }
    assert {key: top[key] for key in expected} == expected


def test_inlined_functions_get_rows_on_request(board):
    assert board.shares("calls", "symbol", "--inline")["burn"] > 99
    burn = board.rows("calls", "symbol", "--inline", "-g")[0]
    assert shares(burn["callers"], "symbol") == approx({"heavy": 75, "light": 25}, abs=0.5)


def test_callers_and_callees_count_recursion_once(board):
    rows = {row["symbol"]: row for row in board.rows("calls", "symbol", "-g")}
    calls = {name: shares(rows[name]["callees"], "symbol") for name in ("outer", "recurse")}
    assert calls["outer"] == approx({"heavy": 75, "recurse": 25}, abs=0.5)
    assert calls["recurse"] == approx({"light": 25, "recurse": 25}, abs=0.5)
    assert rows["recurse"]["total_percent"] == approx(25, abs=0.5)
    assert rows["main"]["total_percent"] > 99 > 1 > rows["main"]["percent"]
    assert [caller["symbol"] for caller in rows["heavy"]["callers"]] == ["outer"]
    assert re.search(
        r"heavy\n +from +7\d\.\d\d% outer\n", board.pmi("report", "calls", "-g").stdout
    )


def test_a_stack_leads_through_the_kernel(board):
    rows = {row["symbol"]: row for row in board.rows("kernel", "symbol", "-g")}
    assert "vfs_read" in shares(rows["read_zero"]["callers"], "symbol")
    assert rows["el0_svc"]["total_percent"] > 80


def test_filters_keep_the_whole_recordings_percentages(board):
    def total(*flags):
        return sum(board.shares("calls", "symbol", *flags).values())

    pid = board.rows("calls", "pid")[0]["pid"]
    assert total("--symbol", "light") == approx(25, abs=0.5)
    for flag, match, other in [
        ("--dso", "calls-static", "libc.so.6"),
        ("--comm", "sh,calls-static", "sh"),
        ("--pid", pid, pid + 1),
        ("-C", "0-3", "1"),
        ("--mode", "USER", "kernel"),
        ("--cgroup", "/", "/web"),
    ]:
        assert (total(flag, match), total(flag, other)) == (approx(100), 0), flag
    assert list(board.shares("calls", "symbol", "--limit", 1)) == ["heavy"]
    assert list(board.shares("calls", "symbol", "--min-percent", "20%")) == ["heavy", "light"]


def test_containers_are_told_apart_by_cgroup(board):
    found = board.shares("cgroups", "cgroup")
    assert (found["/web/a"], found["/db"]) == approx((75, 25), abs=1.5)
    assert list(board.shares("cgroups", "cgroup", "--cgroup", "web")) == ["/web/a"]


def test_each_event_has_its_own_hundred_percent(board):
    rows = board.rows("two", "symbol")
    assert shares(rows, "event") == approx({"cycles:u": 100, "instructions:u": 100})
    for spelling in ("instructions:u", "INST_RETIRED", "0x08"):
        assert {row["event"] for row in board.rows("two", "symbol", "-e", spelling)} == {
            "instructions:u"
        }


def test_windows_give_each_function_its_cpi(board):
    rows = {row["symbol"]: row for row in board.rows("windows", "symbol")}
    for row in (rows["heavy"], rows["light"]):
        assert row["samples"] - 1 <= row["windows"] <= row["samples"] > 100
        # An emulated instruction takes one cycle.
        assert row["metrics"]["cpi"] == approx(1, abs=0.02)
    assert re.search(r"Windows +cpi", board.pmi("report", "windows").stdout)


def test_diff_gives_the_change_in_share_and_in_events(board):
    arguments = ["diff", board / "calls.data", board / "changed.data", "--sysroot", board.sysroot]
    rows = {row["symbol"]: row for row in json.loads(pmi(*arguments, "--json").stdout)["rows"]}
    heavy, light = rows["heavy"], rows["light"]
    assert (heavy["before"]["percent"], heavy["after"]["percent"]) == approx((75, 50), abs=0.5)
    assert (heavy["points"], light["points"]) == approx((-25, 25), abs=0.5)
    assert (heavy["growth_percent"], light["growth_percent"]) == approx((-66.7, 0), abs=0.5)
    assert re.search(r"-2[45]\.\d\d +-66\.\d% +heavy", pmi(*arguments).stdout)


def test_annotate_agrees_with_objdump_and_the_samples(board):
    result = json.loads(board.pmi("annotate", "calls", "light", "--json").stdout)
    listing = tool("aarch64-linux-gnu-objdump", "--disassemble=light", board / "calls-static")
    expected = re.findall(r"^ +([0-9a-f]+):\t\w+ \t(\S+)", listing, re.MULTILINE)
    found = [(i["address"][2:], i["text"].split()[0]) for i in result["instructions"]]
    assert found == expected

    pcs = [int(sample["pc"], 16) for sample in board.dump("calls.data").samples]
    for instruction in result["instructions"]:
        assert instruction["samples"] == pcs.count(int(instruction["address"], 16))
    assert {i["inlined"] for i in result["instructions"] if i["percent"] > 5} == {"burn"}
    assert result["lines"][0]["source"].startswith("asm volatile")
    assert result["lines"][0]["percent"] > 99


def test_annotate_takes_the_hottest_function_and_finds_moved_source(board, tmp_path):
    (tmp_path / "calls.c").write_text("moved\r\n" * 100)
    text = board.pmi("annotate", "calls", "--source-dir", tmp_path).stdout
    assert text.startswith("# heavy in /tmp/calls-static")
    assert re.search(r"% +calls.c:\d+ +moved\n", text)


def test_vmlinux_gives_the_kernels_instructions_whatever_its_offset(board, platform):
    vmlinux = vm.get_kernel(platform["kernel"]).build / "vmlinux"
    result = json.loads(board.pmi("annotate", "kernel", "--json", "--vmlinux", vmlinux).stdout)
    assert result["symbol"] == board.rows("kernel", "symbol")[0]["symbol"]
    assert int(result["instructions"][0]["address"], 16) == symbols(vmlinux)[result["symbol"]].start
    assert all(instruction["text"] for instruction in result["instructions"])
    wrong = board.pmi("report", "kernel", "--vmlinux", board / "calls-static", check=False)
    assert (wrong.returncode, "build-id" in wrong.stderr) == (1, True)


def boxes(svg):
    titles = (title.text for title in ElementTree.parse(svg).iterfind(".//{*}title"))
    found = (re.fullmatch(r"(.*) \([\d,]+ \S+ ([\d.]+)%\)", title) for title in titles)
    return [(match[1], float(match[2])) for match in found]


def test_the_flame_graph_has_a_box_for_each_frame(board, tmp_path):
    board.pmi("report", "calls", "--flamegraph", tmp_path / "calls.svg")
    drawn = boxes(tmp_path / "calls.svg")
    widths = {name: sorted(w for n, w in drawn if n == name) for name in ("recurse", "burn")}
    assert widths == {"recurse": approx([25, 25], abs=0.5), "burn": approx([25, 75], abs=0.5)}


def test_colour_is_for_terminals_that_want_it(board):
    colour = board.text("colour.txt")
    assert re.search(r"\x1b\[31m.*heavy", colour)
    assert re.sub(r"\x1b\[\d+m", "", colour) == board.text("plain.txt")
    assert board.attempt("binary").status == 1
    assert "give a file with -o" in board.attempt("binary").stdout


def test_the_host_gives_the_boards_report(board):
    here = pmi(
        "report", "-i", "calls.data", "-g", "--inline", "--sysroot", "sysroot", cwd=board.share
    )
    assert here.stdout == board.text("on-board.txt")
    assert board.report("kernel", "comm,dso,symbol", "-g") == board.json("on-board.json")


@pytest.mark.parametrize("command", ["report", "report --json", "annotate", "export -f firefox"])
def test_a_closed_pipe_makes_no_noise(board, command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [products.host_pmi(), *command.split(), "--sysroot", board.sysroot]
    result = subprocess.run(arguments, cwd=board.share, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_an_earlier_export_is_kept(board, tmp_path):
    (tmp_path / "out").write_text("earlier")
    board.pmi("export", "calls", "-f", "folded", "-o", tmp_path / "out")
    assert (tmp_path / "out.old").read_text() == "earlier"
    assert "heavy" in (tmp_path / "out").read_text()


def test_a_name_stays_text_in_reports_and_pictures(board, tmp_path):
    assert board.rows("nasty", "comm")[0]["comm"] == NASTY_TEXT
    text = board.pmi("report", "nasty", "--flamegraph", tmp_path / "nasty.svg").stdout
    assert "<b>&\"'\\u{1b}[1m;\\n\ufffd 7  calls-static  heavy" in text
    assert "<b>&\"'\ufffd[1m:\ufffd\ufffd_7" in dict(boxes(tmp_path / "nasty.svg"))


def test_cpus_and_clusters_have_their_own_rows(guest, tmp_path):
    script = """
    pmi record -e cycles:u -c 1000003 -- sh -c 'taskset 1 loop 50000000; taskset 2 loop 50000000'
    """
    board = on_board(guest, tmp_path, script, machine="clusters", exact=False)
    rows = board.rows("pmi", "cpu,cluster")
    cpus = [sample["cpu"] for sample in board.dump().samples]
    assert {(row["cpu"], row["cluster"], row["samples"]) for row in rows} == {
        (0, "armv8_cortex_a53", cpus.count(0)),
        (1, "armv8_cortex_a72", cpus.count(1)),
    }
