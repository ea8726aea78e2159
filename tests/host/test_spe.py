# SPDX-License-Identifier: MIT OR Apache-2.0
"""SPE's data in a perf.data, against perf's own decoder, and the reports that are made of it."""

import json
import random
import re
from collections import Counter

import pytest
import spe
from pytest import approx
from reports import programs, tool
from support import pmi, symbols

THREADS = [(100, 100), (100, 101), (200, 200)]
KERNEL = 0xFFFF800080000000
MISSES = {"l1_misses": "l1d-miss", "llc_misses": "llc-miss", "tlb_misses": "tlb-miss"}


def report(path, by, *flags):
    return json.loads(pmi("report", "-i", path, "--json", "--by", by, *flags).stdout)


def other_packets(rng):
    """Each kind that adds nothing to a report, in each size and with both kinds of header."""
    address, count = rng.getrandbits(48), rng.getrandbits(12)
    kinds = [
        b"\0" * rng.randrange(20),
        *(spe.packet([0xB0 | index], address) for index in (1, 3, 4)),
        *(spe.packet([0x98 | index], count) for index in (1, 2, 7)),
        *(spe.packet([0x43 | size << 4], count & 15) for size in range(4)),
        spe.packet([0x20, 0xB3], address),
        spe.packet([0x21, 0x98], count),
    ]
    return b"".join(rng.sample(kinds, rng.randrange(5)))


def random_stream(path, seed, has_contexts):
    """Returns how many records are whole, each at a PC of its own, and the losses."""
    rng, data = random.Random(seed), spe.PerfData()
    for pid, tid in THREADS:
        data.thread(pid, tid, f"thread-{tid}")
    running, ticks, pc, whole, lost = [(0, 0)] * 2, 1000, 0x400000, 0, 0
    for turn in range(60):
        cpu, coming = turn % 2, rng.choice(THREADS)
        data.switch(cpu, ticks, running[cpu], coming)
        running[cpu], part = coming, b""
        context = spe.packet([0x64 | turn % 2], coming[1]) if has_contexts else b""
        for number in range(rng.randrange(1, 30)):
            ticks, pc, whole = ticks + rng.randrange(30, 90), pc + 4, whole + 1
            # perf carries what it has of a cut record into the next, which therefore has it all.
            kind = rng.choice(list(spe.KINDS)) if number else "load"
            events = rng.getrandbits(rng.choice([8, 12, 26, 40])) & ~spe.MISPREDICTED
            events |= spe.MISPREDICTED * (kind == "branch" and rng.random() < 0.5)
            address = rng.choice([rng.getrandbits(48), KERNEL | rng.getrandbits(30)])
            tagged = address & (1 << 56) - 1 | rng.getrandbits(8) << 56
            fields = (kind, events, rng.randrange(1, 4096))
            accessed = tagged if kind in ("load", "store") else None
            place = pc | KERNEL * (rng.random() < 0.3)
            part += spe.record(place, ticks, *fields, accessed, other_packets(rng) + context)
            part += b"\0" * rng.choice([0, 0, 1, 30])
            if len(part) % 2 == 0 and number % 5 == 0:
                part += b"\x20\x00"
        flags = rng.choice([0, 0, spe.COLLISION, spe.TRUNCATED | spe.PARTIAL]) * (turn < 58)
        if flags & spe.PARTIAL:
            part += spe.record(0x404040404, ticks, "load")[: rng.choice([1, 4, 9, 11, 13])]
        lost += bool(flags) + bool(flags & spe.PARTIAL)
        ticks += 100
        data.trace(cpu, ticks, part, flags)
    data.write(path)
    return whole, lost


def by_perf(path):
    """Each record that perf finds, by its PC."""
    fields = "pid,tid,cpu,time,event,addr,weight,ip"
    printed = tool("perf", "script", "-i", path, "--ns", "--itrace=i1ifmtb", "-F", fields)
    line = r"(\d+)/(\d+) +\[(\d+)\] +(\d+)\.(\d+): +([\w-]+):\S* +(\w+) +(\d+) +(\w+)"
    records = {}
    for pid, tid, cpu, seconds, ns, event, data, latency, pc in re.findall(line, printed):
        found = records.setdefault(int(pc, 16), {"events": set()})
        found["events"].add(event)
        if event == "instructions":
            found |= {"task": (int(pid), int(tid), int(cpu)), "time": int(seconds + ns)}
            found |= {"data": int(data, 16), "latency": int(latency)}
    # It reads on inside a cut packet, and may take that for a record without an instruction.
    records.pop(0, None)
    return records


@pytest.mark.parametrize("seed, has_contexts", [(1, False), (2, False), (3, True), (4, True)])
def test_every_record_is_decoded_as_perf_decodes_it(tmp_path, seed, has_contexts):
    path = tmp_path / "perf.data"
    whole, lost = random_stream(path, seed, has_contexts)
    expected = by_perf(path)
    result = report(path, "address,pid,tid,cpu,data")
    assert (result["samples"], len(expected), result["lost"]) == (whole, whole, lost)
    assert result["exact_pcs"] and sum("SPE dropped" in w for w in result["warnings"]) == 2

    lines = map(json.loads, pmi("script", "-i", path, "--json").stdout.splitlines())
    times = {int(line["stack"][0]["address"], 16): line["time"] for line in lines}
    for row in result["rows"]:
        pc, operations = int(row["address"], 16), row["operations"]
        perfs = expected[pc]
        data = 0 if row["data"] == "[no data]" else int(row["data"].split()[0], 16)
        assert (row["pid"], row["tid"], row["cpu"]) == perfs["task"]
        assert (times[pc], data) == (perfs["time"], perfs["data"])
        assert operations["latency"] == perfs["latency"]
        assert {theirs for ours, theirs in MISSES.items() if operations[ours]} == (
            perfs["events"] & set(MISSES.values())
        )
        assert operations["mispredictions"] == ("branch-miss" in perfs["events"])


def test_the_shares_by_thread_are_those_of_perf_report(tmp_path):
    path = tmp_path / "perf.data"
    random_stream(path, 5, has_contexts=False)
    printed = tool(
        "perf", "report", "-i", path, "--stdio", "--itrace=i1i", "-n", "--sort", "comm,sym"
    )
    expected = Counter()
    for count, name, pc in re.findall(r"% +(\d+) +(thread-\d+) +\S+ (\w+)", printed):
        expected[name] += int(count) * bool(int(pc, 16))
    assert {row["comm"]: row["samples"] for row in report(path, "comm")["rows"]} == expected


def test_records_without_times_end_at_their_own_packet(tmp_path):
    data = spe.PerfData()
    data.trace(0, 9, b"".join(spe.record(pc, None) for pc in (4, 8, 8)))
    rows = report(data.write(tmp_path / "perf.data"), "address")["rows"]
    assert [(row["address"], row["samples"]) for row in rows] == [("0x8", 2), ("0x4", 1)]


def test_a_trace_that_claims_more_than_the_file_has_is_an_error(tmp_path):
    data = spe.PerfData()
    data.trace(0, 9, spe.record(4, 5))
    data.records[-2] = (
        data.records[-2][:8] + (1 << 50).to_bytes(8, "little") + data.records[-2][16:]
    )
    result = pmi("report", "-i", data.write(tmp_path / "perf.data"), check=False)
    assert result.returncode == 1 and "damaged" in result.stderr


@pytest.fixture(scope="module")
def contended(tmp_path_factory):
    """Two threads use one cache line, and another process has the same address to itself."""
    elf, data = programs() / "calls-static", spe.PerfData()
    heavy, light = (symbols(elf)[name].start for name in ("heavy", "light"))
    for pid, tid in THREADS:
        data.thread(pid, tid, "app")
    for pid in (100, 200):
        data.map(pid, 0x400000, 1 << 20, elf)
    missing = spe.L1_ACCESS | spe.L1_MISS
    turns = [
        (0, THREADS[0], 30, (heavy + 4, "load", missing | spe.LLC_MISS, 300, 0x7000)),
        (1, THREADS[1], 20, (heavy + 8, "store", missing | spe.TLB_MISS, 50, 0x7038)),
        (0, THREADS[2], 10, (light, "load", spe.L1_ACCESS, 4, 0x7000)),
        (1, THREADS[2], 5, (light + 4, "branch", spe.MISPREDICTED, 16, None)),
    ]
    for turn, (cpu, task, count, (pc, *fields)) in enumerate(turns, 1):
        data.switch(cpu, 1000 * turn, (0, 0), task)
        records = (spe.record(pc, 1000 * turn + 1 + n, *fields) for n in range(count))
        data.trace(cpu, 1000 * turn + 500, b"".join(records))
    return data.write(tmp_path_factory.mktemp("spe") / "perf.data")


def test_each_function_has_its_misses_and_its_latency(contended):
    heavy, light = (row["operations"] for row in report(contended, "symbol")["rows"])
    assert heavy == {
        **{"loads": 30, "stores": 20, "branches": 0, "mispredictions": 0, "latency": 200},
        **{"l1_misses": 50, "llc_misses": 30, "tlb_misses": 20},
    }
    assert (light["mispredictions"], light["l1_misses"], light["latency"]) == (5, 0, approx(8))
    text = pmi("report", "-i", contended, "--by", "symbol").stdout
    assert "PCs are exact" in text and re.search(r"50 +50 +30 +20 +0 +200 +heavy", text)


def test_each_line_and_instruction_has_its_own(contended):
    found = json.loads(pmi("annotate", "-i", contended, "--json", "heavy").stdout)
    sampled = [one["operations"] for one in found["instructions"] if one["samples"]]
    assert [(one["latency"], one["tlb_misses"]) for one in sampled] == [(300, 0), (50, 20)]
    assert sum(line["operations"]["l1_misses"] for line in found["lines"]) == 50
    text = pmi("annotate", "-i", contended, "heavy").stdout
    assert "PCs are exact" in text and re.search(r"60.00% +30 +30 +0 +0 +300 +0x", text)


def test_a_cache_line_shows_who_shares_it(contended):
    shared, alone, rest = report(contended, "cacheline")["rows"]
    names = [row["cacheline"] for row in (shared, alone, rest)]
    assert names == ["0x7000 in 100", "0x7000 in 200", "[no data]"]
    users = [(one["offset"], one["tid"], one["symbol"]) for one in shared["sharers"]]
    assert (users, shared["cpus"], alone["cpus"]) == ([(0, 100, "heavy"), (56, 101, "heavy")], 2, 1)
    text = pmi("report", "-i", contended, "--by", "cacheline").stdout
    assert "+56 thread 101 in heavy: 0 loads, 20 stores" in text
