# SPDX-License-Identifier: MIT OR Apache-2.0
"""Living with the rest of the machine: perf, NMIs, idle, hotplug and the module's parameters."""

import pytest
from pytest import approx
from support import PSEUDO_NMI

N = 20_000_000
BESIDE_PERF = f"""
perf_record="perf record -q -B -N --no-bpf-event -e cycles:u -c 100000"
pmi_record="pmi record -e cycles:u -c 100000"
$pmi_record -o first -- $perf_record -o perf-inside.data -- loop {N}
$perf_record -o perf-outside.data -- $pmi_record -o second -- loop {N}
for name in inside outside; do perf script -i perf-$name.data -F comm | grep -c loop >$name; done
cat /proc/interrupts >interrupts
"""
# QEMU never wakes from a state that its firmware accepts, so this is one that it rejects. The
# kernel stops, resets and restores the PMU round each attempt all the same.
IDLE_STATES = """
/ { cpus {
    idle-states {
        entry-method = "psci";
        sleep: sleep {
            compatible = "arm,idle-state"; arm,psci-suspend-param = <0x1010000>;
            entry-latency-us = <10>; exit-latency-us = <10>; min-residency-us = <100>;
        };
    };
    cpu@0 { cpu-idle-states = <&sleep>; };
    cpu@1 { cpu-idle-states = <&sleep>; };
}; };
"""


@pytest.fixture(scope="module")
def beside_perf(guest, delivery):
    return guest(BESIDE_PERF, exact=True, **delivery)


@pytest.mark.parametrize("ours, perfs", [("first", "inside"), ("second", "outside")])
def test_perf_and_pmi_both_get_their_samples(beside_perf, delivery, ours, perfs):
    recording = beside_perf.dump(ours)
    loop = {r["pid"] for r in recording.records if r["type"] == "comm" and r["name"] == "loop"}
    assert sum(s["pid"] in loop for s in recording.samples) == approx(N / 100_000, rel=0.05)
    assert int(beside_perf.text(perfs)) == approx(N / 100_000, rel=0.05)
    if delivery["load"] == "delivery=shared":
        assert recording.summary["direct"] > 0.9 * recording.summary["overflows"]


def test_only_the_shared_handler_is_in_proc_interrupts(beside_perf, delivery):
    [line] = [line for line in beside_perf.text("interrupts").splitlines() if "arm-pmu" in line]
    shared = delivery["load"] == "delivery=shared"
    assert line.endswith("arm-pmu, pmi_handler" if shared else "arm-pmu")


@pytest.mark.parametrize("overhead", [25, 100])
def test_period_one_everywhere_leaves_a_machine_that_answers(guest, delivery, overhead):
    script = f"""
    pmi record -a -e cycles -c 1 --max-overhead {overhead} -- sh -c 'touch began; sleep 1000' &
    while [ ! -e began ]; do sleep 0.1; done
    loop 1000000
    kill -INT $!
    wait $! || true
    """
    recording = guest(script, **delivery).dump()
    assert recording.summary["complete"]
    for cpu in (0, 1):
        widened = [s for s in recording.samples if s["cpu"] == cpu and s["throttled"]]
        assert widened and all(s["period"] > 1 for s in widened)


@pytest.mark.parametrize("name", ["chained", "perf", "entry"])
def test_an_nmi_samples_code_that_masks_interrupts(guest, name):
    script = """
    pmi record -a -e cycles:k -c 10007 -g -- sh -c 'for i in $(seq 100); do loop 1; done'
    pmi report --by symbol --json >report
    """
    with_nmi = guest(script, append=PSEUDO_NMI, load=f"delivery={name}", exact=True)
    rows = with_nmi.json("report")["rows"]
    # These only ever run with interrupts masked.
    masked = {
        "update_curr",
        "enqueue_task_fair",
        "dequeue_entities",
        "update_load_avg",
        "update_rq_clock",
    }
    assert sum(row["samples"] for row in rows if row["symbol"] in masked) > 5
    assert any(len(s["stack"]["kernel"]) > 3 for s in with_nmi.dump().samples)


@pytest.mark.parametrize(
    "sleep, dts, proof",
    [
        ("sleep 0.2", IDLE_STATES, "/sys/devices/system/cpu/cpu0/cpuidle/state1/rejected"),
        ("suspend", "", "/sys/power/suspend_stats/success"),
    ],
    ids=["idle", "suspend"],
)
def test_every_burst_after_a_sleep_has_samples(guest, delivery, sleep, dts, proof):
    script = f"""
    burst='taskset 1 loop 100000000'
    pmi record -a -e cycles:u -c 1000000 -- sh -ec "$burst; {sleep}; $burst"
    cat {proof}
    """
    run = guest(script, dts=dts, **delivery)
    assert int(run.stdout) > 0
    recording = run.dump()
    bursts = {r["pid"] for r in recording.records if r["type"] == "comm" and r["name"] == "loop"}
    assert len(bursts) == 2 and bursts <= {s["pid"] for s in recording.samples}


def test_a_cpu_that_was_offline_at_load_is_sampled(guest, delivery):
    script = f"""
    echo 0 >/sys/devices/system/cpu/cpu1/online
    modprobe pmi_samples {delivery["load"]}
    pmi record -a -e cycles -c 1000000 -- \\
        sh -ec 'echo 1 >/sys/devices/system/cpu/cpu1/online; taskset 2 loop 100000000'
    """
    recording = guest(script, load=None, machine=delivery["machine"]).dump()
    assert any(s["cpu"] == 1 and s["mode"] == "user" for s in recording.samples)


@pytest.fixture(scope="module")
def parameters(guest):
    script = """
    for wrong in delivery=fast event=cycels event=0x10000 period=0 period=2147483648; do
        attempt "$wrong" insmod /pmi_samples.ko "$wrong"
        dmesg -c >"$wrong.log"
    done
    insmod /pmi_samples.ko delivery=PERF event=0x11:u period=20000
    cat /dev/pmi_samples >raw &
    while [ ! -s raw ]; do sleep 0.01; done
    loop 2000000
    sleep 0.2
    kill $!
    wait $! || true
    """
    return guest(script, load=None, exact=True)


def test_parameters_configure_a_stream_that_is_just_read(parameters):
    recording = parameters.dump("raw")
    assert recording.summary["delivery"] == "perf"
    assert 99 <= sum(s["period"] == 20_000 and s["mode"] == "user" for s in recording.samples) < 200


@pytest.mark.parametrize(
    "wrong", ["delivery=fast", "event=cycels", "event=0x10000", "period=0", "period=2147483648"]
)
def test_a_wrong_parameter_fails_the_load_and_is_named(parameters, wrong):
    assert parameters.attempt(wrong).status != 0
    assert f"{wrong.split('=')[0]}= " in parameters.text(f"{wrong}.log")


@pytest.mark.parametrize("machine, chosen", [("ppi", "chained"), ("spi", "shared")])
def test_auto_prefers_a_shared_line(guest, machine, chosen):
    run = guest("dmesg | grep 'pmi_samples: delivery'", machine=machine, kernel="virt", exact=True)
    assert run.stdout.split()[-1] == chosen
