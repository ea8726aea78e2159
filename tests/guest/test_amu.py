# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi amu where there is no AMU, which is all that QEMU offers."""

import json
import re
import subprocess

import pytest
from lab import products, vm
from pytest import approx

M = 1_000_000

SCRIPT = f"""
pmi amu --json --timeout 10 >unloaded.json
modprobe pmi_samples
pmi amu --json --timeout 10 >not_asked.json
amu_request >not_asked
rmmod pmi_samples

modprobe pmi_samples amu=1
echo 0 >/sys/devices/system/cpu/cpu1/online
amu_request >requests
attempt offline pmi amu -C 1
echo 0 >/sys/devices/system/cpu/cpu2/online
pmi amu --json -o busy.json --voltage 0.5 -- loop {400 * M}
attempt table pmi amu -o - -C 0 --alarm 'cpi > 0.9' --alarm 'aux3 > 1' -- loop {M}
attempt burst pmi amu -o - --json -I 20 --interval-count 6 --alarm 'instructions > 15M' -- \
    sh -c 'usleep 50000; loop {10**12}'
attempt typo pmi amu --alarm 'cpl > 1'
attempt millivolts pmi amu --voltage 850
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, load=None, exact=True, smp=3, cpu="neoverse-v1")


@pytest.mark.parametrize(
    "name, reason",
    [
        ("unloaded", "modprobe pmi_samples amu=1"),
        ("not_asked", "without amu=1"),
        ("busy", "no AMU"),
    ],
)
def test_without_an_amu_the_pmu_stands_in_and_says_why(run, name, reason):
    result = run.json(f"{name}.json")
    assert result["source"] == "pmu" and reason in result["reason"] and result["skew_ns"] > 0
    assert [row["cpu"] for row in result["cpus"]] == ([0] if name == "busy" else [0, 1, 2])


def test_the_metrics_are_those_of_one_instruction_a_nanosecond(run):
    (row,) = run.json("busy.json")["cpus"]
    assert row["instructions"] == approx(400 * M, rel=0.03)
    assert (row["cpi"], row["advice"]) == (approx(1, rel=0.001), "hold")
    assert (row["frequency"], row["frequency_is_estimate"]) == (approx(1e9, rel=0.05), True)
    assert row["energy_index"] == approx(4, rel=0.05)
    assert row["constant_cycles"] is row["memory_stall_ratio"] is row["amu"] is None


def test_the_table_says_no_data_and_rings_alarms(run):
    result = run.attempt("table")
    assert result.stdout.startswith("Counted with the PMU: these CPUs have no AMU.\n")
    assert re.search(r"\n +0 +[\d,]+ +no data +[\d,]+ +no data +1\.00 .* hold\n", result.stdout)
    assert "cpu 0: cpi > 0.9" in result.stdout
    assert "`aux3 > 1` had no data" in result.stderr


def test_an_alarm_rings_in_each_interval_that_crosses_it(run):
    *intervals, total = map(json.loads, run.attempt("burst").stdout.splitlines())
    counts = [line["cpus"][0]["instructions"] for line in intervals]
    assert len(counts) == 6 and sum(counts) == total["cpus"][0]["instructions"]
    assert [bool(line["alarms"]) for line in intervals] == [count > 15 * M for count in counts]
    assert intervals[-1]["alarms"]


def test_the_request_reads_each_online_cpu_and_checks_its_arguments(run):
    assert run.text("requests").splitlines() == [
        "good timer=right cpu0:v0:fresh cpu2:v0:fresh",
        "cramped EINVAL",
        "stride EINVAL",
        "null EFAULT",
    ]
    assert run.text("not_asked").startswith("good EOPNOTSUPP\n")


@pytest.mark.parametrize(
    "name, words",
    [("offline", "CPU 1 is not online"), ("typo", "unknown name `cpl`"), ("millivolts", "0.85")],
)
def test_a_refusal_names_its_cause(run, name, words):
    assert run.attempt(name).status != 0 and words in run.attempt(name).stderr


def test_the_modules_encodings_are_the_amus_registers_by_binutils():
    module = products.module(vm.get_kernel("virt"))
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", module], text=True)
    expected = {"amcr", "amcfgr", "amcgcr", "amcg1idr", "amcntenset0", "amcntenset1"}
    for kind in ("amevcntr", "amevtyper"):
        expected |= {f"{kind}0{n}" for n in range(4)} | {f"{kind}1{n}" for n in range(16)}
    assert set(re.findall(r"\tmrs\t\w+, (am\w+)_el0", listing)) == expected
    assert not re.search(r"\tmsr\tam", listing)
