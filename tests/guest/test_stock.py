# SPDX-License-Identifier: MIT OR Apache-2.0
"""The module in Debian's unmodified kernels."""

import re
from collections import Counter

import pytest
from pytest import approx
from support import symbols

INSTRUCTIONS = 4_000_000
PERIOD = 10_000
extended = pytest.mark.extended

#: Each kernel's banner, and its page size in KiB.
KERNELS = {
    "debian-5.10": (r"5\.10\.0-\d+-arm64 .*Debian", 4),
    "debian-6.1": (r"6\.1\.0-\d+-arm64 .*Debian", 4),
    "debian-6.12": (r"6\.12\.\d+\+deb13(\+\d+)?-arm64 .*Debian", 4),
    "debian": (r"7\.3\.\d+\+deb13-arm64 .*Debian", 4),
    "debian-7.2": (r"7\.2\.\d+\+deb13-arm64 .*Debian", 4),
    "debian-16k": (r"7\.3\.\d+\+deb13-arm64-16k .*Debian", 16),
    "debian-rt": (r"7\.3\.\d+\+deb13-rt-arm64 .*PREEMPT_RT", 4),
}
QUICK = ("debian-6.1", "debian-6.12", "debian")
RECORD = f"pmi record -c {PERIOD} --max-overhead 100"
SCRIPT = f"""
    uname -rv >banner
    grep -m1 KernelPageSize /proc/self/smaps >page
    attempt shared insmod /pmi_samples.ko delivery=shared
    attempt entry insmod /pmi_samples.ko delivery=entry
    dmesg | grep pmi_samples: >log
    for delivery in auto perf; do
        modprobe pmi_samples delivery=$delivery
        {RECORD} -e cycles:u -o $delivery.data -- loop {INSTRUCTIONS}
        {RECORD} -e cycles:u,instructions:u -o $delivery-both.data -- loop {INSTRUCTIONS}
        attempt doctor-$delivery pmi doctor --json
        [ $delivery = perf ] || rmmod pmi_samples
    done
    # At this limit perf stops an event at every overflow that it sees.
    echo 1 >/proc/sys/kernel/perf_event_max_sample_rate
    {RECORD} -e cycles:u -o limited.data -- loop {INSTRUCTIONS}
"""
either_delivery = pytest.mark.parametrize("name", ["auto", "perf"])


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name in QUICK else extended) for name in KERNELS],
)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def run(guest, kernel):
    return guest(SCRIPT, kernel=kernel, machine="spi", exact=True, load=None, timeout=900)


def in_loop(run, name):
    spin = symbols(run.root / "bin/loop")["spin"]
    return [sample for sample in run.dump(f"{name}.data").samples if int(sample["pc"], 16) in spin]


def test_the_kernel_is_debians_own(run, kernel):
    banner, page_kib = KERNELS[kernel]
    assert re.match(banner, run.text("banner"))
    assert int(run.text("page").split()[1]) == page_kib


def test_a_stock_kernel_refuses_to_share_its_line(run):
    assert run.attempt("shared").status != 0
    assert "lacks the arm-pmu patch" in run.text("log")


def test_a_stock_kernel_has_no_early_hook(run):
    assert run.attempt("entry").status != 0
    assert "lacks CONFIG_ARM64_EARLY_IRQ" in run.text("log")


@either_delivery
def test_a_stock_kernel_samples(run, name):
    assert run.dump(f"{name}.data").summary["delivery"] == name.replace("auto", "chained")
    assert len(in_loop(run, name)) == approx(INSTRUCTIONS / PERIOD, rel=0.01)


@either_delivery
def test_the_cycle_counter_and_an_event_counter_are_not_mixed_up(run, name):
    for event in ("cycles:u", "instructions:u"):
        weights = [s["period"] for s in in_loop(run, f"{name}-both") if s["event"] == event]
        assert sum(weights) == approx(INSTRUCTIONS, rel=0.01)


def test_perfs_throttling_costs_no_sample(run):
    assert len(in_loop(run, "limited")) == approx(INSTRUCTIONS / PERIOD, rel=0.01)


@either_delivery
def test_doctor_passes_and_finds_every_counter(run, name):
    assert run.attempt(f"doctor-{name}").status == 0, run.text(f"doctor-{name}.out")
    report = run.json(f"doctor-{name}.out")
    assert [(c["counters"], c["counters_free"]) for c in report["clusters"]] == [(7, 7)]
    assert (report["kvm"]["mode"], report["kvm"]["vmid_bits"]) == ("vhe", 16)


@pytest.mark.parametrize("name", [pytest.param("debian-6.1", marks=extended), "debian-6.12"])
def test_each_cluster_of_a_partitioned_ppi_is_served_on_its_own_irq(guest, name):
    script = f"""
        pmi doctor --json >report
        # Each vCPU counts the instructions of both, so the recorder must rest meanwhile.
        {RECORD} -e cycles:u -- sh -c 'kill -STOP $PPID
            for cpu in 1 2; do taskset $cpu loop {INSTRUCTIONS}; done; kill -CONT $PPID'
    """
    run = guest(script, kernel=name, machine="partitions", exact=True, timeout=900)
    first, second = (cluster["interrupts"] for cluster in run.json("report")["clusters"])
    assert first[0]["irq"] != second[0]["irq"]
    assert run.dump().summary["direct"] > 0.9 * run.dump().summary["overflows"]
    cpus = Counter(sample["cpu"] for sample in in_loop(run, "pmi"))
    assert cpus == approx(dict.fromkeys((0, 1), INSTRUCTIONS / PERIOD), rel=0.02)
