# SPDX-License-Identifier: MIT OR Apache-2.0
"""Threads, times, trees, `pmi script` and perf's spellings, on a made-up recording."""

import json
import re
from xml.etree import ElementTree

import pytest
from recordings import Model
from reports import shares
from support import pmi

KERNEL = 0xFFFF800080000000
MAIN, PARSE, COPY, SEND = (KERNEL + 256 * n + 16 for n in range(4))
TRUNCATED = 0x40


@pytest.fixture
def model():
    """Thread 1 has the first 40 samples, from 10.000001 s on, and thread 2 the other 60."""
    model = Model(stack_depth=8, pids=[1])
    model.run(1, "app")
    model.kernel(KERNEL, ["main", "parse", "copy", "send"])
    model.time = 10_000_000_000
    for count, tid, pc, callers in [
        (30, 1, COPY, [PARSE, MAIN]),
        (10, 1, PARSE, [MAIN]),
        (60, 2, COPY, [SEND, MAIN]),
    ]:
        for _ in range(count):
            model.sample(pc, tid=tid, callers=callers)
    return model


@pytest.fixture
def run(model, tmp_path):
    def run(*arguments, **options):
        model.write(tmp_path / "pmi.data")
        return pmi(*arguments, cwd=tmp_path, **options)

    return run


def rows(result):
    return json.loads(result.stdout)["rows"]


def test_threads_have_rows_and_can_be_chosen(run):
    assert shares(rows(run("report", "--json", "--by", "tid")), "tid") == {1: 40, 2: 60}
    assert shares(rows(run("report", "--json", "--tid", "1")), "symbol") == {
        "copy": 30,
        "parse": 10,
    }


@pytest.mark.parametrize(
    "span, samples",
    [
        ("10.000001,10.00004", {1: 40}),
        ("10.000031,", {1: 10, 2: 60}),
        (",10.000005", {1: 5}),
        (",10.000005 10.000099,11", {1: 5, 2: 2}),
        ("0%-50%", {1: 40, 2: 10}),
        ("50%-100%", {2: 50}),
        ("10%/1,10%/10", {1: 10, 2: 10}),
    ],
)
def test_a_span_of_time_is_the_whole(run, span, samples):
    found = rows(run("report", "--json", "--by", "tid", "--time", span))
    assert shares(found, "tid", "samples") == samples
    assert sum(row["percent"] for row in found) == pytest.approx(100)


def test_every_reader_takes_a_time_a_thread_and_standard_input(run, tmp_path):
    for command in ["report", "annotate", "script", "export -f folded", "diff - pmi.data"]:
        piped = [] if "diff" in command else ["-i", "-"]
        for part in (["--time", "10.000031,10.00004"], ["--tid", "1", "--symbol", "parse"]):
            run("--version")
            with open(tmp_path / "pmi.data") as recording:
                text = run(*command.split(), *piped, *part, stdin=recording).stdout
            assert "parse" in text and "copy" not in text, command


@pytest.mark.parametrize("span", ["10.000031,10.00004", "30%-40%"])
def test_dump_takes_a_time_too(run, span):
    records = map(json.loads, run("dump", "--json", "--time", span).stdout.splitlines())
    assert [r["pc"] for r in records if r["type"] == "sample"] == [hex(PARSE)] * 10


def tree(result):
    nodes = json.loads(result.stdout)["tree"]
    return [(n["depth"], n["symbol"], n["total_percent"], n["percent"]) for n in nodes]


def test_the_tree_runs_either_way_and_is_cut_at_its_threshold(run):
    assert tree(run("report", "--json", "-g", "graph,0.5,caller")) == [
        (0, "main", 100, 0),
        (1, "send", 60, 0),
        (2, "copy", 60, 60),
        (1, "parse", 40, 10),
        (2, "copy", 30, 30),
    ]
    assert tree(run("report", "--json", "-g", "callee,35")) == [
        (0, "copy", 90, 90),
        (1, "send", 60, 0),
        (2, "main", 60, 0),
    ]
    assert " 40.00%  10.00%  [kernel]    parse\n" in run("report", "-g", "graph").stdout


def test_perfs_spellings_mean_the_same(run):
    ours = run("report", "--by", "symbol", "--symbol", "copy", "--symbol", "parse").stdout
    theirs = (
        "report --stdio -n -f --no-children -g none -s sym -S copy,parse --comms app -d [kernel]"
    )
    assert run(*theirs.split()).stdout == ours
    ranked = rows(run("report", "--children", "--json"))
    assert [row["symbol"] for row in ranked] == ["main", "copy", "send", "parse"]
    assert run("annotate", "--stdio", "-l", "-s", "parse").stdout == run("annotate", "parse").stdout


def test_a_cut_stack_hangs_under_a_marked_frame_and_is_counted(run, model):
    for _ in range(25):
        model.sample(COPY, callers=[SEND], flags=TRUNCATED)
    assert "app;[truncated];send;copy 25000\n" in run("export", "-f", "folded").stdout
    assert "# Stacks: 25 (20.00%) were cut at 8 frames" in run("report").stdout
    assert json.loads(run("report", "--json").stdout)["truncated"] == 25


def test_script_prints_the_fields_that_are_asked_for(run):
    def first(*flags):
        return run("script", "--time", ",10.000001", *flags).stdout

    assert first("-G").split() == [
        "app",
        "1",
        "10.000001:",
        "1000",
        "cycles:",
        f"{COPY:x}",
        "copy+0x10",
        "([kernel.kallsyms])",
    ]
    assert first("-F", "sym").split() == ["copy", "parse", "main"]
    assert first("-F", "time,TID", "--ns").split() == ["1", "10.000001000:"]
    assert first("-F", "+pid,+cpu,-period").split()[:5] == [
        "app",
        "1/1",
        "[000]",
        "10.000001:",
        "cycles:",
    ]
    sample = json.loads(first("--json"))
    assert (sample["time"], sample["stack"][1]["symbol"]) == (10_000_001_000, "parse")


def fills(svg):
    boxes = ElementTree.parse(svg).iterfind(".//{*}g[{*}rect]")
    found = ((box.find("{*}title").text, box.find("{*}rect").get("fill")) for box in boxes)
    return {title.split(" (")[0]: [*map(int, re.findall(r"\d+", fill))] for title, fill in found}


def test_the_flame_graph_colours_each_library_and_says_which(tmp_path):
    model = Model()
    model.kernel(KERNEL, ["main"])
    model.sample(MAIN)
    for n, name in enumerate(["liba.so", "libb.so"], 1):
        model.map(1, n << 20, 4096, f"/gone/{name}")
        model.sample(n << 20, "user", period=9000 // n)
    model.tell("code", pid=1, start="0x10", length=16, name="hot")
    model.sample(0x10, "user")
    pmi("report", "-i", model.write(tmp_path / "pmi.data"), "--flamegraph", tmp_path / "a.svg")
    colours = fills(tmp_path / "a.svg")
    strongest = [
        colours[name].index(max(colours[name])) for name in ("[liba.so]", "hot", "[libb.so]")
    ]
    assert strongest == [0, 1, 2]
    swatches = ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}tspan")
    legend = {it.tail.strip(): [*map(int, re.findall(r"\d+", it.get("fill")))] for it in swatches}
    meanings = {"kernel": "main", "JIT": "hot", "liba.so": "[liba.so]", "libb.so": "[libb.so]"}
    assert legend == {key: pytest.approx(colours[name], abs=24) for key, name in meanings.items()}
    assert len(set(colours["all"])) == 1


def test_one_name_in_two_files_has_the_colour_of_each(tmp_path):
    model = Model()
    for pid, path in enumerate(["/gone/a", "/gone/b"], 1):
        model.run(pid, path[-1])
        model.map(pid, 4096, 4096, path, build_id=f"0{pid}")
        main = {"offset": 0, "size": 64, "name": "main"}
        model.tell("functions", path=path, build_id=f"0{pid}", functions=[main])
        model.sample(4096, "user", pid=pid)
    pmi("report", "-i", model.write(tmp_path / "pmi.data"), "--flamegraph", tmp_path / "a.svg")
    boxes = ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}g[{*}text='main']/{*}rect")
    assert len({box.get("fill") for box in boxes}) == 2


def test_running_time_is_shared_among_samples_and_the_flame_graph_tops_the_rest(tmp_path):
    events = [{"name": "cycles", "code": 0x11}, {"name": "context-switches", "through_perf": True}]
    model = Model(events, stack_depth=8, off_cpu={"event": 1, "wakeups": True})
    model.run(1, "app")
    model.kernel(KERNEL, ["main", "parse", "schedule", "send"])
    model.time = 10_000_000_000
    model.sample(PARSE, period=3, callers=[MAIN])
    model.sample(MAIN, period=1)
    model.sample(COPY, event=1, counts=[400, 0, 5000, 60], callers=[SEND, MAIN])
    model.sample(0, event=1, tid=2, counts=[7, 0, 0, 0])
    data = model.write(tmp_path / "pmi.data")
    assert pmi("export", "-f", "folded", "-i", data).stdout.splitlines() == [
        "app;[not sampled] 7",
        "app;main 100",
        "app;main;parse 300",
        "app;main;send 5060",
    ]
    found = rows(
        pmi("report", "-i", data, "--json", "--by", "state", "--flamegraph", tmp_path / "a")
    )
    assert shares(found, "state", "weight") == {"running": 407, "asleep": 5000, "waiting": 60}
    colours = fills(tmp_path / "a")
    assert (
        len(
            {
                tuple(part // 50 for part in colours[name])
                for name in ("send", "[asleep]", "[waiting for a CPU]")
            }
        )
        == 3
    )


def test_diff_draws_growth_in_red_and_loss_in_blue(run, model, tmp_path):
    model.write(tmp_path / "pmi.data.old")
    for _ in range(100):
        model.sample(SEND, callers=[MAIN])
    run("diff", "--flamegraph", "change.svg")
    colours = fills(tmp_path / "change.svg")
    assert colours["send"][0] > colours["send"][2] and colours["copy"][0] < colours["copy"][2]


@pytest.mark.parametrize(
    "arguments, advice",
    [
        ("report --time 5,4", "the earlier first"),
        ("report --time 10%-120%", "A%-B%"),
        ("report -g fractal", "use -g graph"),
        ("report -g folded", "--format folded"),
        ("report --tui", "needs a terminal"),
        ("script -F comm,brstack", "choose from comm, pid"),
        ("script -F comm,+pid", "either a list"),
        ("diff pmi.data pmi.data --flamegraph pmi.data", "would replace the recording"),
    ],
)
def test_a_refusal_names_the_way_that_works(run, arguments, advice):
    result = run(*arguments.split(), check=False)
    assert (result.returncode in (1, 2), advice in result.stderr) == (True, True), result.stderr
