# SPDX-License-Identifier: MIT OR Apache-2.0
"""Boards with several PMUs, and boards whose firmware describes the PMU badly or not at all."""

import json

import pytest
from lab.cache import CHECKOUT
from lab.machine import FIRST_SPI, pmu_node

#: A loop on each of two CPUs. Without icount, it is worth dozens of samples.
WORK = "sh -c 'taskset 1 loop 20000000; taskset 2 loop 20000000'"
EXAMINE = f"""
    attempt bare pmi doctor --json
    modprobe pmi_samples
    dmesg | grep pmi_samples: >log
    attempt loaded pmi doctor --json
    attempt text pmi doctor
    attempt record pmi record -e cycles:u -c 200000 -a -- {WORK}
    attempt first pmi record -e cycles:u -c 200000 -C 0 -o first.data -- taskset 1 loop 20000000
    attempt second pmi record -e cycles:u -c 200000 -C 1 -o second.data -- true
    attempt stat pmi stat -e cycles --json -o stat.json -- taskset 1 loop 1000000
"""
SILENT = "counters overflow but no interrupt arrives"


def pmu_nodes(nodes):
    return f"/ {{ /delete-node/ pmu; {nodes} }};"


def failures(run):
    """The doctor's failed checks: without the module, then with it."""
    found = []
    for attempt in map(run.attempt, ("bare", "loaded")):
        assert attempt.status == 1
        [failed] = [c for c in json.loads(attempt.stdout)["checks"] if c["status"] == "fail"]
        assert failed["fix"]
        found.append(failed)
    return found


def cpus_sampled(run, name="pmi.data"):
    return {sample["cpu"] for sample in run.dump(name).samples}


def test_two_pmus_are_both_sampled_and_labelled(guest):
    script = f"{EXAMINE}\npmi report --json --by cluster,cpu >report"
    run = guest(script, load=None, machine="clusters", append="kvm-arm.mode=protected")
    names = ["armv8_cortex_a53", "armv8_cortex_a72"]
    rows = run.json("report")["rows"]
    assert {int(row["cpu"]): row["cluster"] for row in rows} == dict(enumerate(names))
    for attempt in map(run.attempt, ("bare", "loaded")):
        report = json.loads(attempt.stdout)
        assert attempt.status == 0
        assert [(c["pmu"], c["cpus"], c["interrupts"][0]["hwirq"]) for c in report["clusters"]] == [
            (name, [cpu], 32 + FIRST_SPI + cpu) for cpu, name in enumerate(names)
        ]
        assert (report["kvm"]["mode"], report["kvm"]["vmid_bits"]) == ("protected", None)


@pytest.mark.parametrize(
    ("node", "spis"),
    [
        (pmu_node("pmu-0", "arm,cortex-a53-pmu", range(1)), (FIRST_SPI, FIRST_SPI + 1)),
        (
            f'pmu-0 {{ compatible = "arm,armv8-pmuv3"; interrupts = <0 {FIRST_SPI} 4>; }};',
            (FIRST_SPI, FIRST_SPI),
        ),
    ],
    ids=["a_cluster_without_a_node", "one_spi_listed_once"],
)
def test_a_cpu_that_no_pmu_covers_is_unsupported_and_not_zero(guest, node, spis):
    # The closing check of perf must run on the CPU that can count.
    run = guest(f"{EXAMINE}\ntaskset -p 1 $$", load=None, dts=pmu_nodes(node), spis=spis)
    for failed in failures(run):
        assert failed["cpus"] == [1] and failed["detail"].startswith("unsupported: no PMU node")
    missing = json.loads(run.attempt("loaded").stdout)["clusters"][1]
    assert (missing["supported"], missing["counters"], missing["counters_free"]) == (
        False,
        None,
        None,
    )
    assert "CPU 1: unsupported" in run.attempt("text").stdout

    assert run.attempt("record").status == 0 and "unsupported" in run.attempt("record").stderr
    assert cpus_sampled(run) == {0}
    assert run.attempt("second").status != 0 and "no PMU on CPU 1" in run.attempt("second").stderr


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"cpu": "neoverse-n1,pmu=off"}, "the core says that it has no PMU"),
        ({"dts": pmu_nodes("")}, "the device tree has no PMU node"),
    ],
    ids=["pmu_off", "no_node"],
)
def test_no_pmu_is_named(guest, machine, cause):
    run = guest(EXAMINE, load=None, **machine)
    bare, loaded = failures(run)
    assert (loaded["cpus"], loaded["detail"]) == ([0, 1], f"unsupported: {cause}")
    assert "no PMU node" in bare["detail"] and "pmu=on" in bare["fix"]
    assert "no PMU" in run.text("log")
    for attempt in map(run.attempt, ("record", "stat")):
        assert attempt.status != 0 and "PMU" in attempt.stderr


#: What a Raspberry Pi 5's mainline tree has that matters. virt has spare devices on its PMU's SPIs.
RPI5 = (
    '/ { compatible = "raspberrypi,5-model-b", "brcm,bcm2712"; /delete-node/ pmu; '
    + "".join(f"/delete-node/ virtio_mmio@{0xA000000 + 0x200 * n:x};" for n in range(4))
    + "};"
    + "".join(f"cpu{n}: &{{/cpus/cpu@{n}}} {{}};" for n in range(4))
)
RPI5_OPTIONS = {"load": None, "cpu": "cortex-a76", "smp": 4, "spis": (16, 17, 18, 19)}


def test_a_raspberry_pi_5_is_pointed_to_the_installed_overlay(guest):
    script = """
        mkdir -p /opt/bin /opt/share/pmi; cp /bin/pmi /opt/bin; touch /opt/share/pmi/rpi5-pmu.dtso
        attempt bare /opt/bin/pmi doctor --json
        modprobe pmi_samples
        attempt loaded /opt/bin/pmi doctor --json
    """
    for failed in failures(guest(script, dts=RPI5, **RPI5_OPTIONS)):
        assert "Raspberry Pi 5's mainline device tree has no PMU node" in failed["detail"]
        assert " /opt/share/pmi/rpi5-pmu.dtso`" in failed["fix"]


def test_a_raspberry_pi_5_samples_with_the_overlay(guest):
    overlay = (CHECKOUT / "boards/rpi5-pmu.dtso").read_text().split("/plugin/;")[1]
    script = "modprobe pmi_samples; pmi doctor --json >report"
    report = guest(script, dts=RPI5 + overlay, **RPI5_OPTIONS).json("report")
    assert [(c["pmu"], c["wiring"]) for c in report["clusters"]] == [("armv8_cortex_a76", "spi")]
    last = report["checks"][-1]
    assert (last["name"], last["cpus"], last["status"]) == ("overflow", [0, 1, 2, 3], "pass")


def test_a_pmu_without_an_interrupt_counts_but_does_not_sample(guest):
    run = guest(EXAMINE, load=None, dts=pmu_nodes('pmu-0 { compatible = "arm,armv8-pmuv3"; };'))
    for failed in failures(run):
        assert failed["cpus"] == [0, 1] and "no overflow interrupt" in failed["detail"]
    assert "no interrupt" in run.text("log")
    record = run.attempt("record")
    assert record.status != 0 and "no overflow interrupt" in record.stderr
    assert run.attempt("stat").status == 0 and run.json("stat.json")["counts"][0]["value"] > 0


@pytest.mark.parametrize(
    "real", [FIRST_SPI + 9, FIRST_SPI], ids=["wrong_number", "one_spi_for_all"]
)
def test_a_silent_interrupt_is_found_with_its_cpus(guest, real):
    dts, spis = pmu_nodes(pmu_node("pmu-0", "arm,armv8-pmuv3", range(2))), (FIRST_SPI, real)
    run = guest(EXAMINE, load=None, dts=dts, spis=spis)
    for failed in failures(run):
        assert (failed["cpus"], failed["detail"]) == ([1], SILENT)
    for attempt in map(run.attempt, ("record", "second")):
        assert attempt.status != 0 and f"{SILENT} on CPU 1;" in attempt.stderr
    assert cpus_sampled(run, "first.data") == {0}


@pytest.mark.parametrize(
    ("machine", "cause"), [("ppi", "PPI"), ("clusters", "arm_pmu.share_irq")], ids=["ppi", "spi"]
)
def test_a_line_that_cannot_be_shared_fails_the_load(guest, machine, cause):
    script = """
        attempt load insmod /pmi_samples.ko delivery=shared
        dmesg | grep pmi_samples: >log
        [ ! -e /dev/pmi_samples ]
        if grep pmi_handler /proc/interrupts; then exit 1; fi
        modprobe pmi_samples
    """
    run = guest(script, load=None, kernel="virt", machine=machine)
    assert run.attempt("load").status != 0 and cause in run.text("log")
