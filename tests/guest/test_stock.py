# SPDX-License-Identifier: MIT OR Apache-2.0
"""The module in Debian's unmodified kernels."""

import re

import pytest
from support import symbols

INSTRUCTIONS = 4_000_000
PERIOD = 10_000
extended = pytest.mark.extended


@pytest.mark.parametrize(
    ("kernel", "banner", "page_kib"),
    [
        ("debian", r"7\.3\.\d+\+deb13-arm64 .*Debian", 4),
        pytest.param("debian-7.2", r"7\.2\.\d+\+deb13-arm64 .*Debian", 4, marks=extended),
        pytest.param("debian-16k", r"7\.3\.\d+\+deb13-arm64-16k .*Debian", 16, marks=extended),
        pytest.param("debian-rt", r"7\.3\.\d+\+deb13-rt-arm64 .*PREEMPT_RT", 4, marks=extended),
    ],
    ids=["debian", "7.2", "16k", "rt"],
)
def test_a_stock_kernel_refuses_to_share_and_samples_otherwise(guest, kernel, banner, page_kib):
    script = f"""
        uname -rv >banner
        grep -m1 KernelPageSize /proc/self/smaps >page
        attempt shared insmod /pmi_samples.ko delivery=shared
        dmesg | grep pmi_samples: >log
        for delivery in auto perf; do
            modprobe pmi_samples delivery=$delivery
            pmi record -e cycles:u -c {PERIOD} --max-overhead 100 -o $delivery.data \\
                -- loop {INSTRUCTIONS}
            attempt doctor-$delivery pmi doctor
            [ $delivery = perf ] || rmmod pmi_samples
        done
    """
    run = guest(script, kernel=kernel, machine="spi", exact=True, load=None, timeout=900)
    assert re.match(banner, run.text("banner"))
    assert int(run.text("page").split()[1]) == page_kib

    assert run.attempt("shared").status != 0
    assert "lacks the arm-pmu patch" in run.text("log")

    spin = symbols(run.root / "bin/loop")["spin"]
    for name, delivery in (("auto", "chained"), ("perf", "perf")):
        dump = run.dump(f"{name}.data")
        assert dump.summary["delivery"] == delivery
        inside = [sample for sample in dump.samples if int(sample["pc"], 16) in spin]
        assert len(inside) == pytest.approx(INSTRUCTIONS / PERIOD, rel=0.01)
        assert run.attempt(f"doctor-{name}").status == 0, run.text(f"doctor-{name}.out")
