# SPDX-License-Identifier: MIT OR Apache-2.0
"""The overlay that we ship, applied to the mainline kernel's own tree for that board."""

from lab import kernel
from support import passes


def test_the_overlay_gives_each_core_of_a_raspberry_pi_5_its_spi(tmp_path):
    linux = kernel.patched_source()
    source, board, overlay, merged = (tmp_path / n for n in ("b.dts", "b.dtb", "o.dtbo", "m.dtb"))
    mainline = linux / "arch/arm64/boot/dts/broadcom/bcm2712-rpi-5-b.dts"
    includes = linux / "scripts/dtc/include-prefixes"
    passes("cpp", "-nostdinc", "-undef", "-xassembler-with-cpp", "-I", includes, mainline, source)
    # The kernel builds Broadcom's trees with their labels, which an overlay needs.
    assert "DTC_FLAGS := -@" in (mainline.parent / "Makefile").read_text()
    passes("dtc", "-q", "-@", "-o", board, source)
    assert "-pmu" not in passes("dtc", "-q", "-O", "dts", board), "the overlay is no longer needed"

    passes("dtc", "-o", overlay, "boards/rpi5-pmu.dtso")
    passes("fdtoverlay", "-i", board, "-o", merged, overlay)

    def get(node, name):
        return passes("fdtget", merged, node, name).split()

    cores = [get(f"/cpus/cpu@{n}", "phandle")[0] for n in range(4)]
    assert get("/arm-pmu", "interrupt-affinity") == cores
    assert get("/arm-pmu", "interrupts")[1::3] == ["16", "17", "18", "19"]
