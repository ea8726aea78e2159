# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi record --source pcsr through the real module, on frames that are really reserved memory.

Memory neither latches nor locks. The models in tests/host/module check those rules.
"""

import pytest
from lab import vm
from pytest import approx

DEBUG, PMU, EMPTY = 0x70000000, 0x70010000, 0x70020000
KERNEL, USER = 0xFFFF800080012344, 0xAAAABBBBCCCC
UNKNOWN = (None, 0xFFFFFFFF)

TREE = f"""/ {{
    reserved-memory {{
        #address-cells = <2>; #size-cells = <2>; ranges;
        frames@{DEBUG:x} {{ reg = <0 {DEBUG} 0 0x30000>; no-map; }};
    }};
    debug@{DEBUG:x} {{
        compatible = "arm,coresight-cpu-debug";
        reg = <0 {DEBUG} 0 0x1000>;
        cpu = <&{{/cpus/cpu@1}}>;
        clocks = <&{{/apb-pclk}}>;
    }};
}};"""
#: Debian's kernels would not let devmem write to a frame that the module has claimed.
FRAMES = {"load": None, "dts": TREE, "append": "iomem=relaxed"}

COMMON = f"""
debug() {{ devmem $(({DEBUG} + $1)) 32 $2; }}
pmu() {{ devmem $(({PMU} + $1)) 32 $2; }}
span=50000
poll() {{ name=$1; shift; pmi record --source pcsr -o $name.data -C 1 "$@" -- usleep $span; }}
debug 0xfbc 0x47706a15; debug 0xfc8 3; debug 0x314 1
debug 0xa0 {KERNEL & 0xFFFFFFFF}; debug 0xac {KERNEL >> 32}; debug 0xa8 0x90000107
"""

WITHOUT_VHE = f"""{COMMON}
modprobe pmi_samples pcsr=dt
poll guest
debug 0xa8 0x90000000
poll host -F 4000
(span=400000; poll jitter -F 4000 --jitter)
poll fastest -F 1000000 --ring-size 4096
attempt all pmi record --source pcsr -a -o all.data -- usleep 20000
debug 0x314 0; poll off
debug 0x314 0x41; poll double_locked
debug 0x314 1; debug 0xfb4 3; poll locked
debug 0xfb4 0; debug 0xa0 0xffffffff; poll prohibited
attempt no_frame pmi record --source pcsr -C 0 true
"""

# With the sticky power-down bit set, every poll asks for power anew, which a script can wait for.
DISTURBED = f"""{COMMON}
modprobe pmi_samples pcsr=dt
debug 0x314 3; debug 0xa0 0x1000
cat >await_poll <<'END'
for write in 0 1 1; do
    [ $write = 0 ] || devmem {DEBUG + 0x310} 32 0
    until [ $(devmem {DEBUG + 0x310}) = 0x00000009 ]; do usleep 1000; done
done
END
cat >disturb <<'END'
sh await_poll
ps | grep "pmi_pol[l]" >thread
pmi record --source pcsr -C 1 -o second.data true 2>second || true
echo 0 2>hotplug >/sys/devices/system/cpu/cpu1/online || true
suspend
devmem {DEBUG + 0xA0} 32 0x2000
sh await_poll
END
pmi record --source pcsr -C 1 -F 100 -o suspend.data -- sh -e disturb
debug 0x310 >power_after
pmi record --source pcsr -C 1 -o killed.data -- sh -c 'sh await_poll; kill -9 $PPID' || true
debug 0x310 >>power_after
echo 0 >/sys/devices/system/cpu/cpu1/online
attempt offline poll offline
"""

WITH_VHE = f"""{COMMON}
modprobe pmi_samples
attempt not_asked poll not_asked
rmmod pmi_samples
for list in 1:{DEBUG} 1:0x50000000 9:{DEBUG:#x} 0:{DEBUG:#x},1:{DEBUG:#x}; do
    modprobe pmi_samples pcsr=$list 2>/dev/null || continue
    echo $list >>accepted
    rmmod pmi_samples
done
grep -c pmi_samples /proc/iomem >claims || true

debug 0xfc8 0; devmem {EMPTY + 0x314} 32 1
modprobe pmi_samples pcsr=1:{DEBUG:#x},0:{EMPTY:#x}
attempt unimplemented poll unimplemented
attempt wrong pmi record --source pcsr -C 0 true
devmem {EMPTY + 0x310} >wrong_written
rmmod pmi_samples

modprobe pmi_samples pcsr=dt,1:{DEBUG:#x}:{PMU:#x},0:{EMPTY:#x}
pmu 0xfbc 0x47702a16; pmu 0xfc8 1; pmu 0x20c 0x1234; pmu 0x22c 1
pmu 0x200 {KERNEL & 0xFFFFFFFF}; pmu 0x204 0xa0ff8000; poll guest
pmu 0xfbc 0x47702a26; poll wide
pmu 0x204 0xc0ff8000; poll host
pmu 0x200 {USER & 0xFFFFFFFF}; pmu 0x204 {0x80000000 | USER >> 32}; poll user

devmem {EMPTY + 0xFBC} 32 0x47706a15; devmem {EMPTY + 0xFC8} 32 3
attempt both pmi record --source pcsr -C 0,1 true
pmi record --source pcsr -a -o spared.data -- usleep 20000
"""


@pytest.fixture(scope="module")
def nvhe(guest):
    return guest(WITHOUT_VHE, cpu="cortex-a72", exact=True, smp=2, **FRAMES)


@pytest.fixture(scope="module")
def vhe(guest):
    return guest(WITH_VHE, exact=True, smp=2, **FRAMES)


@pytest.fixture(scope="module")
def disturbed(guest):
    return guest(DISTURBED, **FRAMES)


def seen(run, name):
    dump = run.dump(f"{name}.data")
    assert dump.summary["filtered"] == 0
    return {(s["cpu"], int(s["pc"], 16), s["mode"], s["vmid"]) for s in dump.samples}


def test_the_debug_frame_of_the_device_tree_gives_pc_and_vmid(nvhe, platform):
    assert seen(nvhe, "guest") == {(1, KERNEL, "guest-kernel", 7)}
    assert seen(nvhe, "host") == seen(nvhe, "all") == {(1, KERNEL, "kernel", None)}
    # The frame's context is zero, which is the idle task where the kernel keeps thread ids there.
    config = (vm.get_kernel(platform["kernel"]).build / ".config").read_text()
    pids = (0,) if "CONFIG_PID_IN_CONTEXTIDR=y" in config else UNKNOWN
    assert all(sample["pid"] in pids for sample in nvhe.dump("host.data").samples)
    assert "left out" in nvhe.attempt("all").stderr


def test_the_pmu_frame_gives_pc_and_vmid_in_both_layouts(vhe):
    assert seen(vhe, "guest") == seen(vhe, "wide") == {(1, KERNEL, "guest-kernel", 0x1234)}
    assert seen(vhe, "host") == {(1, KERNEL, "kernel", None)}
    assert seen(vhe, "user") == {(1, USER, "user", None)}


@pytest.mark.parametrize("name, nanoseconds", [("guest", 1_000_000), ("host", 250_000)])
def test_polls_come_at_the_rate_and_weigh_the_time_between_them(nvhe, name, nanoseconds):
    samples = nvhe.dump(f"{name}.data").samples
    periods = [sample["period"] for sample in samples]
    assert sorted(periods)[len(periods) // 2] == approx(nanoseconds, rel=0.02)
    assert sum(periods[1:]) == samples[-1]["time"] - samples[0]["time"] > 45_000_000


def test_jitter_spreads_the_polls(nvhe):
    periods = sorted(sample["period"] for sample in nvhe.dump("jitter.data").samples)
    low, high = periods[len(periods) // 4], periods[len(periods) * 3 // 4]
    assert [low, high] == approx([218_750, 281_250], rel=0.08)


def test_the_highest_rate_into_the_smallest_ring_still_balances(nvhe):
    assert nvhe.dump("fastest.data").summary["overflows"] > 1000


@pytest.mark.parametrize("name", ["off", "double_locked", "locked", "prohibited"])
def test_an_invalid_poll_is_filtered(nvhe, name):
    summary = nvhe.dump(f"{name}.data").summary
    assert summary["filtered"] == summary["overflows"] >= 30


def test_power_and_cpus_are_held_only_while_polling(disturbed):
    assert "pmi_poll/0" in disturbed.text("thread")
    assert "busy" in disturbed.text("hotplug")
    assert "no other polling" in disturbed.text("second")
    assert disturbed.text("power_after").split() == ["0x00000000"] * 2


def test_polling_goes_on_after_a_suspend(disturbed):
    low_words = {pc & 0xFFFF for _, pc, _, _ in seen(disturbed, "suspend")}
    assert low_words == {0x1000, 0x2000}


def test_one_cpu_is_spared_to_poll_the_others(vhe):
    assert {sample["cpu"] for sample in vhe.dump("spared.data").samples} == {1}
    assert "one online CPU that is not watched" in vhe.attempt("both").stderr


def test_a_cpu_without_a_usable_frame_is_refused(nvhe, vhe, disturbed):
    attempts = [(nvhe, "no_frame", 0), (disturbed, "offline", 1), (vhe, "unimplemented", 1)]
    for run, name, cpu in [*attempts, (vhe, "wrong", 0)]:
        assert run.attempt(name).status == 1
        assert f"no PC-sample frame to poll on CPU {cpu}" in run.attempt(name).stderr
    assert int(vhe.text("wrong_written"), 16) == 0
    assert "pcsr=dt" in vhe.attempt("not_asked").stderr


def test_a_bad_list_of_frames_fails_the_load_and_leaves_no_claim(vhe):
    assert not (vhe / "accepted").exists()
    assert vhe.text("claims") == "0\n"
