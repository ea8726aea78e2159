# SPDX-License-Identifier: MIT OR Apache-2.0
"""`pmi doctor` on healthy machines, against QEMU's models and /proc/interrupts."""

import json
import os
import re

import pytest
from support import PSEUDO_NMI, pmi

BOTH_WAYS = """
    pmi doctor --json >bare
    modprobe pmi_samples
    pmi doctor --json >loaded
    cat /proc/interrupts >interrupts
"""
both_ways = pytest.mark.parametrize("way", ["bare", "loaded"])


def pmu_lines(run):
    """Linux's number for each hardware number that arm-pmu has requested."""
    found = re.findall(r"^ *(\d+):.*GICv3 +(\d+) .*arm-pmu", run.text("interrupts"), re.MULTILINE)
    return {int(hwirq): int(irq) for irq, hwirq in found}


def verdicts(report):
    return [(check["name"], check["cpus"], check["status"]) for check in report["checks"]]


@pytest.fixture(scope="module")
def server(guest):
    script = f"""
        uname -r >release
        dmesg | grep -c 'PMU driver.*using NMIs' >nmis || true
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        {BOTH_WAYS}
        pmi doctor >text
        attempt user su user -c 'pmi doctor --json'
        echo 1 >/proc/sys/kernel/perf_user_access
        perf stat -a -e r11:D,r08:D,r08:D -o /dev/null -- pmi doctor --json >busy-loaded
        rmmod pmi_samples
        perf stat -a -e r11:D,r08:D,r08:D -o /dev/null -- pmi doctor --json >busy-bare
        attempt full perf stat -a -e r11:D{",r08:D" * 6} -o /dev/null -- pmi doctor --json
        dmesg -c >/dev/null
        pmi doctor --json >no-log
    """
    return guest(script, load=None, exact=True, append=PSEUDO_NMI)


@pytest.fixture(scope="module")
def nmi(server, platform):
    """Whether the server's kernel took up our request for pseudo-NMIs, as Debian's cannot."""
    found = bool(int(server.text("nmis")))
    assert found != platform["kernel"].startswith("debian")
    return found


@both_ways
def test_a_server_is_described(server, nmi, way):
    report = server.json(way)
    assert report["kernel"] == server.text("release").strip()
    assert (report["module_loaded"], report["page_size"]) == (way == "loaded", 4096)
    assert (report["user_access"], report["perf_event_paranoid"]) == (False, 2)
    assert (report["kvm"]["mode"], report["kvm"]["guest_pmu"]) == ("vhe", True)
    [cluster] = report["clusters"]
    assert (cluster["cpus"], cluster["core"]) == ([0], "neoverse-n1 r4p1")
    assert (cluster["counters"], cluster["counters_free"]) == (7, 7)
    assert (cluster["wiring"], cluster["nmi"]) == ("ppi", nmi)
    assert cluster["interrupts"] == [{"cpu": 0, "irq": pmu_lines(server)[23], "hwirq": 23}]


def test_the_module_adds_the_registers(server):
    report = server.json("loaded")
    [cluster] = report["clusters"]
    assert (cluster["pmu_version"], cluster["delivery"]) == ("PMUv3p1", "chained")
    assert int(cluster["pmcr"]["value"], 16) >> 11 == 0x410C3000 >> 11
    assert cluster["pmcr"]["event_counters"] == 6 and "LC" in cluster["pmcr"]["set"]
    assert cluster["features"] == dict.fromkeys(["amu", "pmzr", "pmicntr", "spe"], False)
    assert report["kvm"]["vmid_bits"] == 16


def test_what_cannot_be_learned_is_null(server):
    report = server.json("no-log")
    [cluster] = report["clusters"]
    for name in ("pmu_version", "pmcr", "delivery", "counters", "nmi"):
        assert cluster[name] is None
    assert set(cluster["features"].values()) == {None}
    assert report["kvm"] == {"mode": None, "vmid_bits": None, "guest_pmu": True}


@both_ways
def test_the_loop_counts_its_known_length(server, way):
    report = server.json(way)
    module = ("module", [], "pass" if way == "loaded" else "warn")
    assert verdicts(report) == [module, ("count", [0], "pass"), ("overflow", [0], "pass")]
    counted = re.search(r"counted (\d+) instructions", report["checks"][1]["detail"])[1]
    assert 2_000_000 <= int(counted) < 2_001_000


@both_ways
def test_counters_that_perf_holds_are_not_free(server, way):
    report = server.json(f"busy-{way}")
    assert report["clusters"][0]["counters_free"] == 4
    assert report["user_access"] is True


def test_no_free_counter_fails_with_its_fix(server):
    report = json.loads(server.attempt("full").stdout)
    assert report["clusters"][0]["counters_free"] == 0
    for check in report["checks"][1:]:
        assert (check["status"], check["fix"]) == ("fail", "stop the other profiler")


def test_an_ordinary_user_is_told_to_use_sudo(server):
    attempt = server.attempt("user")
    module, *live = json.loads(attempt.stdout)["checks"]
    assert (attempt.status, module["status"], module["fix"]) == (1, "fail", "run it with sudo")
    assert [check["status"] for check in live] == ["pass", "pass"]


def test_the_text_has_the_same_facts(server, nmi):
    lines = {" ".join(line.split()) for line in server.text("text").splitlines()}
    assert lines >= {
        "KVM VHE; VMID bits: 16; PMU for guests: yes",
        "user access no; perf_event_paranoid: 2",
        "core neoverse-n1 r4p1",
        "PMU version PMUv3p1",
        "counters 7 free of 7",
        "wiring a PPI",
        f"CPU 0: IRQ {pmu_lines(server)[23]}, hardware 23",
        "NMI yes" if nmi else "NMI no",
        "delivery chained",
        "features AMU: no; PMZR: no; PMICNTR: no; SPE: no",
        "ok overflow CPU 0: a run of 20 overflows arrived",
    }


@pytest.fixture(scope="module")
def board(guest):
    script = f"echo 0 >/sys/devices/system/cpu/cpu1/online; {BOTH_WAYS}"
    return guest(script, load=None, machine="spi", cpu="cortex-a72", smp=3)


@both_ways
def test_a_board_with_an_spi_for_each_core_is_described(board, way):
    report, lines = board.json(way), pmu_lines(board)
    [cluster] = report["clusters"]
    assert (cluster["cpus"], report["offline_cpus"]) == ([0, 2], [1])
    assert (cluster["core"], cluster["wiring"], cluster["nmi"]) == ("cortex-a72 r0p3", "spi", False)
    assert cluster["interrupts"] == [
        {"cpu": cpu, "irq": lines[232 + cpu], "hwirq": 232 + cpu} for cpu in (0, 2)
    ]
    assert report["kvm"]["mode"] == "nvhe"
    # Without icount there is no instruction count to compare.
    assert verdicts(report)[1:] == [("count", [0, 2], "warn"), ("overflow", [0, 2], "pass")]


def test_that_board_shares_its_interrupts(board):
    report = board.json("loaded")
    [cluster] = report["clusters"]
    assert (cluster["pmu_version"], cluster["delivery"]) == ("PMUv3", "shared")
    assert report["kvm"]["vmid_bits"] == 8


def test_a_virtual_machine_has_no_kvm_and_still_samples(guest):
    run = guest(BOTH_WAYS, load=None, el2=False, cpu="cortex-a710,pauth=off", smp=1)
    for report in map(run.json, ("bare", "loaded")):
        assert report["kvm"] == {"mode": "none", "vmid_bits": None, "guest_pmu": False}
        assert report["clusters"][0]["counters_free"] == 21
        assert verdicts(report)[-1] == ("overflow", [0], "pass")
    assert report["clusters"][0]["pmu_version"] == "PMUv3p5"


@pytest.mark.parametrize("nmi", [False, True], ids=["irq", "nmi"])
def test_a_partitioned_ppi_is_an_nmi_exactly_when_the_kernel_says_so(guest, nmi):
    script = f"{BOTH_WAYS}\ndmesg | grep -c 'PMU driver.*using NMIs' >nmis || true"
    append = PSEUDO_NMI if nmi else ""
    run = guest(script, load=None, machine="partitions", append=append)
    assert int(run.text("nmis")) == (2 if nmi else 0)
    for report in map(run.json, ("bare", "loaded")):
        assert [(c["pmu"], c["cpus"], c["wiring"], c["nmi"]) for c in report["clusters"]] == [
            ("armv8_cortex_a53", [0], "ppi", nmi),
            ("armv8_cortex_a72", [1], "ppi", nmi),
        ]


@pytest.mark.skipif(os.uname().machine == "aarch64", reason="needs another kind of host")
def test_a_laptop_is_told_where_to_run_it():
    result = pmi("doctor", check=False)
    assert result.returncode == 1 and "not an arm64 machine" in result.stderr
