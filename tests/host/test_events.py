# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi events and pmi topdown, against the kernel's pmu-events files."""

import json
import random
import re

import pytest
from lab import debian
from pytest import approx
from support import pmi

CORES = {
    **{name: name for name in ("cortex-a53", "cortex-a55", "cortex-a76")},
    **{name: name for name in ("neoverse-n1", "neoverse-v1")},
    **dict.fromkeys(("cortex-a57", "cortex-a72"), "cortex-a57-a72"),
    **dict.fromkeys(("neoverse-n2", "neoverse-v2"), "neoverse-n2-v2"),
}
PARTS = ("frontend_bound", "backend_bound", "bad_speculation", "retiring")


@pytest.fixture(scope="module")
def tables():
    return debian.source("7.3") / "tools/perf/pmu-events/arch/arm64"


@pytest.fixture(scope="module")
def standard(tables):
    return named(entries(tables / "common-and-microarch.json", tables / "recommended.json"))


def entries(*files):
    return [entry for file in files for entry in json.loads(file.read_text())]


def named(entries):
    return {e["EventName"].upper(): int(e["EventCode"], 16) for e in entries if "EventCode" in e}


def events(*arguments):
    return json.loads(pmi("events", "--json", *arguments).stdout)


def codes(rows):
    return {row["name"]: row["code"] for row in rows}


def test_every_standard_event_has_the_kernels_name_and_number(tables, standard):
    ours = codes(row for row in events() if row["kind"] != "vendor")
    header = (tables.parents[4] / "include/linux/perf/arm_pmuv3.h").read_text()
    defined = re.findall(r"#define ARMV8_(?:PMUV3|SPE|AMU|MTE)_PERFCTR_(\w+)\s+(0x\w+)", header)
    assert standard.items() <= ours.items()
    extra = ours.items() - standard.items()
    # These two are in the architecture, but only the trace unit can see them.
    defined += [("PMU_OVFS", "0x400d"), ("PMU_HOVFS", "0x400f")]
    assert extra <= {(name, int(code, 16)) for name, code in defined}


def test_descriptions_are_one_line_and_our_own(tables):
    files = [*tables.glob("*.json"), *tables.glob("arm/*/*.json")]
    theirs = {entry.get("BriefDescription", "").lower().rstrip(".") for entry in entries(*files)}
    for core in ("a53", "a55"):
        for row in events("--core", core):
            assert 5 < len(row["description"]) < 140
            assert row["description"].lower() not in theirs


@pytest.mark.parametrize("core", CORES)
def test_each_core_has_the_events_that_the_kernel_gives_it(tables, standard, core):
    theirs = entries(*(tables / "arm" / CORES[core]).glob("*.json"))
    rows = events("--core", core.upper())
    assert codes(row for row in rows if row["kind"] == "vendor") == named(theirs)
    adopted = {standard.get(entry.get("ArchStdEvent", "").upper(), 0) for entry in theirs}
    expected = {code for code in adopted if code & ~0x4000 >= 0x40} | set(named(theirs).values())
    assert {row["code"] for row in rows if row["clusters"][0]["documented"]} == expected


def test_events_are_found_by_any_spelling():
    rows = events("Cycles", "cpu_CYCLES,0x11", "17", "r11", "CPU-cycles:u")
    assert [(row["name"], row["code"]) for row in rows] == [("CPU_CYCLES", 0x11)] * 6
    assert [row["code"] for row in events("cpu")] == [0x11, 0x08, 0x23, 0x24]
    assert {row["code"] for row in events("exc_trap")} == set(range(0x8B, 0x90))
    assert codes(events("0xf123")) == {"0xf123": 0xF123}
    assert re.search(r"0x03 +L1D_CACHE_REFILL .*cache-misses", pmi("events", "3").stdout)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["L1D_CACHE_REFIL"], "did you mean `l1d_cache_refill`"),
        (["--core", "z80"], "choose among cortex-a53"),
        (["--from", "z80"], "choose among cortex-a7"),
        (["--from", "a9", "cycles"], "is not a number"),
        (["--event-file", "/nowhere"], "/nowhere: No such file"),
        (["--event-file", "/dev/zero"], "may have 8 MiB"),
    ],
)
def test_a_refusal_names_its_cause(arguments, words):
    result = pmi("events", *arguments, check=False)
    assert result.returncode == 1 and words in result.stderr


FORMATS = {
    "perf": [
        {"ArchStdEvent": "CPU_CYCLES"},
        {"EventName": "MY_EVENT", "EventCode": "0x1A0", "BriefDescription": "Mine"},
        {"EventName": "ELSEWHERE", "EventCode": "0x123456", "Unit": "mesh"},
    ],
    "arm": {"events": [{"code": 416, "name": "MY_EVENT", "description": "Mine"}, {"code": 417}]},
    "telemetry": {"events": {"MY_EVENT": {"code": "0x01A0", "title": "Mine"}}},
}
SPELLINGS = {
    "clean": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "lower": str.lower,
    "upper": str.upper,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_event_files_load_however_they_were_saved(tmp_path, kind, spelling):
    file = tmp_path / "events.json"
    file.write_bytes(SPELLINGS[spelling](json.dumps(FORMATS[kind], indent=1)).encode())
    (row,) = (row for row in events("--event-file", file) if row["kind"] == "file")
    assert (row["name"], row["code"], row["description"].lower()) == ("MY_EVENT", 0x1A0, "mine")


@pytest.mark.parametrize(
    "text, words",
    [
        ("[{", "line 1"),
        ("7", "expected perf's list"),
        ('[{"EventName": "A", "EventCode": "0x10000"}]', "entry 1: A needs a code"),
        ('[{"EventName": "A,B", "EventCode": "1"}]', "entry 1: a name may have"),
    ],
)
def test_a_bad_event_file_is_refused(tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    result = pmi("events", "--event-file", tmp_path / "bad.json", check=False)
    assert result.returncode == 1 and words in result.stderr


def test_every_core_in_the_kernels_map_loads_as_a_folder(tables):
    rows = (line.split(",") for line in (tables / "mapfile.csv").read_text().splitlines())
    for folder in {tables / row[2] for row in rows if row[0].startswith("0x")}:
        theirs = named(e for e in entries(*folder.glob("*.json")) if "Unit" not in e)
        assert theirs.items() <= codes(events("--event-file", folder)).items(), folder


@pytest.mark.parametrize(
    "core, code, equivalent, now_means",
    [
        ("cortex-a15", "0x40", 0x40, []),
        ("Cortex-A7", "3", 0x03, []),
        ("cortex-a7", "0xc9", 0xC7, ["BR_COND", "BR_COND_PRED"]),
        ("cortex-a9", "0x68", 0x1B, ["UNALIGNED_LD_SPEC"]),
        ("cortex-a9", "r74", 0x74, []),
        ("cortex-a9", "0x40", None, ["L1D_CACHE_RD"]),
        ("cortex-a9", "0x08", None, ["INST_RETIRED"]),
        ("a9", "255", 0x11, []),
    ],
)
def test_old_numbers_are_translated(core, code, equivalent, now_means):
    (row,) = events("--from", core, code)
    assert (row["equivalent"] or {}).get("code") == equivalent
    assert [event["name"] for event in row["now_means"]] == now_means
    text = pmi("events", "--from", core, code).stdout
    assert text.count("warning:") == len(now_means)
    assert ("no equivalent" in text or "no such event" in text) == (equivalent is None)


def test_the_common_events_kept_their_numbers():
    rows = [row for row in events("--from", "cortex-a15") if row["code"] <= 0x1D]
    assert len(rows) == 24 and all(row["equivalent"]["code"] == row["code"] for row in rows)


@pytest.fixture
def topdown(tmp_path, standard):
    def analyse(counts, midr, slots=None, flags=("--json",)):
        saved = {
            "counts": [{"event": n, "code": standard[n], "value": v} for n, v in counts.items()],
            "clusters": [{"name": "cores", "midr": hex(midr), "slots": slots}],
        }
        (tmp_path / "stat.json").write_text("\ufeff" + json.dumps(saved) + "\r\n\r\n")
        text = pmi("topdown", "-i", tmp_path / "stat.json", *flags).stdout
        if not flags:
            return text
        result = json.loads(text)
        return result["clusters"][0] | {"next": result["next"].split()[3]}

    return analyse


def evaluate(formula, counts, midr, slots):
    """A formula in perf's language, which is nearly Python."""

    def is_at_least(other):
        revision = 0x00F0000F
        return int(midr & ~revision == other & ~revision and midr & revision >= other & revision)

    names = {name.lower(): value for name, value in counts.items()}
    names |= {"strcmp_cpuid_str": is_at_least, "slots": slots}
    return eval(formula.lower().replace("#", ""), {"__builtins__": {}}, names)


@pytest.mark.parametrize(
    "folder, midr, slots",
    [
        ("neoverse-n2-v2", 0x410FD490, 5),
        ("neoverse-n2-v2", 0x410FD492, 5),
        ("neoverse-n2-v2", 0x410FD493, 5),
        ("neoverse-n2-v2", 0x411FD490, 5),
        ("neoverse-n2-v2", 0x410FD4F1, 8),
        ("neoverse-v1", 0x411FD401, 8),
        ("neoverse-n3", 0x410FD8E0, 5),
        ("neoverse-v3", 0x410FD830, 10),
        (None, 0x6F0F1230, 6),
    ],
)
def test_the_four_way_split_follows_the_kernels_formulas(tables, topdown, folder, midr, slots):
    files = [tables / "sbsa.json", *([tables / "arm" / folder / "metrics.json"] if folder else [])]
    formulas = {
        entry.get("MetricName") or entry["ArchStdEvent"]: entry["MetricExpr"]
        for entry in entries(*files)
        if "MetricExpr" in entry
    }
    names = ["CPU_CYCLES", "OP_RETIRED", "OP_SPEC", "BR_MIS_PRED", "STALL_FRONTEND_FLUSH"]
    names += ["STALL_SLOT", "STALL_SLOT_FRONTEND", "STALL_SLOT_BACKEND"]
    generator = random.Random(midr)
    for _ in range(5):
        counts = {name: generator.randrange(10**6, 10**7) for name in names}
        result = topdown(counts, midr, None if folder else slots)
        expected = {part: evaluate(formulas[part], counts, midr, slots) / 100 for part in PARTS}
        assert {row["part"]: row["share"] for row in result["split"]} == approx(expected)


STALLED = {"CPU_CYCLES": 2000, "INST_RETIRED": 1000, "STALL_FRONTEND": 200, "STALL_BACKEND": 900}
MISSES = {"L1D_CACHE_REFILL": 30, "L2D_CACHE_REFILL": 2, "L1I_CACHE_REFILL": 50, "DTLB_WALK": 0}
N1 = 0x414FD0C1


def test_neoverse_n1_gets_the_kernels_two_stall_ratios(tables, topdown):
    metrics = entries(tables / "arm/neoverse-n1/metrics.json")
    formulas = {entry["MetricName"]: entry["MetricExpr"] for entry in metrics}
    result = topdown(STALLED | MISSES, N1)
    expected = [
        evaluate(formulas[f"{end}_stalled_cycles"], STALLED, N1, None) / 100
        for end in ("frontend", "backend")
    ]
    assert [row["share"] for row in result["split"]] == approx(expected)
    assert (result["cpi"], result["split_of"], result["largest"]) == (2, "cycles", "backend_bound")
    rates = {row["metric"]: row["value"] for row in result["rates"]}
    assert (rates["l1d_mpki"], rates["l2_mpki"], rates["dtlb_walk_mpki"]) == (30, 2, None)
    assert "l1i_mpki" not in rates
    assert re.search(r"back end +45\.00% +<- largest", topdown(STALLED, N1, flags=()))


@pytest.mark.parametrize(
    "changes, event",
    [
        (MISSES, "l1d_cache_refill"),
        (MISSES | {"DTLB_WALK": 20}, "dtlb_walk"),
        (MISSES | {"STALL_FRONTEND": 1000}, "l1i_cache_refill"),
        ({"STALL_FRONTEND": 1000, "BR_MIS_PRED": 40}, "br_mis_pred"),
        ({}, "stall_backend"),
        (MISSES | {"STALL_FRONTEND": 10, "STALL_BACKEND": 10}, "cycles"),
        (MISSES | {"STALL_FRONTEND": 0, "STALL_BACKEND": 0}, "l1i_cache_refill"),
    ],
)
def test_the_next_command_samples_the_costliest_cause(topdown, changes, event):
    assert topdown(STALLED | changes, N1)["next"] == event


def test_an_unknown_core_without_a_width_gets_no_guess(topdown):
    slots = ["STALL_SLOT", "STALL_SLOT_FRONTEND", "STALL_SLOT_BACKEND", "OP_RETIRED", "OP_SPEC"]
    assert topdown(STALLED | dict.fromkeys(slots, 500), 0x6F0F1230)["split_of"] == "cycles"


@pytest.mark.parametrize("layout", [[], ["--json"]])
def test_escapes_in_descriptions_and_cluster_names_stay_text(tmp_path, layout):
    odd = "a\x1b[2J\x9b1m\x7f\u202eb"
    events, counts = tmp_path / "events.json", tmp_path / "counts.json"
    events.write_text(json.dumps([{"EventName": "X", "EventCode": "1", "BriefDescription": odd}]))
    counts.write_text(json.dumps({"counts": [], "clusters": [{"name": odd}]}))
    for command in (["events", "--event-file", events, "X"], ["topdown", "-i", counts]):
        printed = pmi(*command, *layout).stdout
        assert printed.isascii() and printed.replace("\n", "").isprintable() and "[2J" in printed
        assert not layout or repr(odd) in repr(json.loads(printed))
