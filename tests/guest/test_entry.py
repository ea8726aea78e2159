# SPDX-License-Identifier: MIT OR Apache-2.0
"""The early hook: that it serves the samples, by which path, and that it disturbs nothing."""

import pytest
from pytest import approx
from support import PSEUDO_NMI, RECENT_CPU, symbols

N = 10_000_000
COPY = "dd if=/dev/zero of=/dev/null bs=512 count=20000"
#: The machine, and where the hook is called for a program.
SETTINGS = {
    "vector": ({}, "vector"),
    "mitigated": ({"kernel": "virt-mitigated", "append": PSEUDO_NMI}, "vector"),
    "handler": ({"kernel": "virt-mitigated", "append": "early_irq.vector=0"}, "C handler"),
    "spi": ({"machine": "spi", "append": f"arm_pmu.share_irq=0 {PSEUDO_NMI}"}, "vector"),
    "signed": ({"cpu": RECENT_CPU}, "vector"),
    "nvhe": ({"cpu": "cortex-a53"}, "vector"),
}
SCRIPT = f"""
# counted NAME FLAGS...: also keeps the hook's count and the line's, from before and after.
counted() {{
    name=$1; shift
    counts() {{ echo $(hooked) $(awk '/arm-pmu/ {{ print $2 }}' /proc/interrupts); }}
    counts >$name.counts
    pmi record --max-overhead 100 -o $name "$@" >$name.out
    counts >>$name.counts
}}
pmi doctor --json >doctor
counted default -- loop {10 * N}
counted user -e cycles:u -c 1000 -- loop {N}
# QEMU raises an event counter's overflow only at the next exception, so this has many.
counted other -e instructions -c 20000 -- {COPY}
counted kernel -e cycles:k -c 10000 -- dd if=/dev/urandom of=/dev/null bs=64k count=20
counted registers -e cycles:u -c 331 -- untouched registers 10000
counted steps -e cycles:u -c 67 -- untouched steps 3
untouched steps 3 >steps.alone
counted crowded -a -c 4096 -- untouched registers 30000
cat /sys/devices/system/cpu/vulnerabilities/spectre_v2 >mitigations
dmesg >>mitigations
"""
EDGE = "/ { pmu { interrupts = <1 7 1>; }; };"


@pytest.fixture(scope="module", params=SETTINGS)
def setting(request):
    return request.param


@pytest.fixture(scope="module")
def run(guest, setting):
    options = {"kernel": "virt", **SETTINGS[setting][0]}
    return guest(SCRIPT, load="delivery=entry", exact=True, **options)


def counts(run, name):
    """The overflows that the hook served, and the interrupts that went on to the line."""
    hooked, line, hooked_after, line_after = map(int, run.text(f"{name}.counts").split())
    return hooked_after - hooked, line_after - line


def entry_check(run):
    [check] = [check for check in run.json("doctor")["checks"] if check["name"] == "entry"]
    return check


def test_doctor_says_which_path_runs(run, setting):
    check = entry_check(run)
    assert check["status"] == "pass"
    assert check["detail"].startswith(f"the {SETTINGS[setting][1]} has served")


def test_the_mitigations_are_on_where_they_should_be(run, setting):
    log = run.text("mitigations")
    are_on = "CSV2, BHB" in log and "detected: Kernel page table isolation" in log
    assert are_on == (SETTINGS[setting][0].get("kernel") == "virt-mitigated")


@pytest.mark.parametrize("name", ["default", "user", "other", "kernel", "registers"])
def test_the_hook_serves_most_samples_and_the_line_gets_the_rest(run, name):
    overflows = run.dump(name).summary["overflows"]
    hooked, line = counts(run, name)
    print(f"{name}: {hooked} and {line} of {overflows}")
    # The start raises 54 test overflows, and each new counter one that is no sample.
    assert hooked - 54 > 0.7 * overflows
    assert 0 <= hooked + line - overflows < 80


def test_a_loop_gives_its_length(run):
    spin = symbols(run.root / "bin/loop")["spin"]
    samples = [s for s in run.dump("user").samples if int(s["pc"], 16) in spin]
    assert len(samples) == approx(N / 1000, rel=0.002)
    assert sum(s["period"] for s in samples) == approx(N, rel=0.002)


def test_an_event_counters_weights_add_up_to_the_time(run):
    # An instruction takes a nanosecond, and only the handler's own are left out. The recorder
    # shares the CPU while the command starts.
    first, *later = run.dump("other").samples[200:]
    weight = sum(sample["period"] for sample in later)
    assert weight == approx(later[-1]["time"] - first["time"], rel=0.02)


@pytest.mark.parametrize("name", ["registers", "crowded"])
def test_registers_are_kept_and_every_signal_comes(run, name):
    signals, milliseconds = map(int, run.text(f"{name}.out").split())
    assert milliseconds > 10
    # The recorder shares the CPU, and signals that come meanwhile merge.
    assert signals == approx(milliseconds, rel=0.1, abs=1)


def test_single_stepping_takes_as_many_steps(run):
    assert run.text("steps.out") == run.text("steps.alone")
    assert int(run.text("steps.out")) > 3000


def test_an_edge_triggered_line_turns_the_hook_off(guest):
    script = f"""
    pmi doctor --json >doctor
    pmi record -e cycles:u -c 10000 -- loop {N}
    hooked >hooked
    """
    run = guest(script, load="delivery=entry", kernel="virt", dts=EDGE, exact=True)
    check = entry_check(run)
    assert check["status"] == "warn" and "not level-triggered" in check["detail"]
    assert len(run.dump().samples) == approx(N / 10_000, rel=0.02)
    assert int(run.text("hooked")) == 0


def test_it_loads_and_unloads_on_busy_and_offline_cpus(guest):
    script = """
    for cpu in 0 1; do taskset -c $cpu untouched registers 1000000000 & busy="$busy $!"; done
    echo 0 >/sys/devices/system/cpu/cpu2/online
    for round in $(seq 8); do
        modprobe pmi_samples delivery=entry
        echo $((round % 2)) >/sys/devices/system/cpu/cpu2/online
        pmi record -q -a -c 200000 -- true
        hooked >>hooked
        rmmod pmi_samples
    done
    kill $busy
    """
    run = guest(script, load=None, kernel="virt", smp=3)
    assert all(int(count) > 0 for count in run.text("hooked").split())
