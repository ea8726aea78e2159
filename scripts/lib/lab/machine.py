# SPDX-License-Identifier: MIT OR Apache-2.0
"""QEMU's virt machine, and the boards that it is rewired into."""

import argparse
import json
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .cache import LabError, output

MACHINES = ("ppi", "spi", "clusters", "partitions", "cloud")
#: Those with two PMUs. Each has half of the CPUs.
TWO_PMUS = ("clusters", "partitions")
CLUSTER_PMUS = ("arm,cortex-a53-pmu", "arm,cortex-a72-pmu")
#: CPU n's PMU raises this SPI plus n. virt uses nothing so high.
FIRST_SPI = 200
#: What the host of a cloud machine has for itself.
CLOUD_HOST_MIB = 512
QEMU = ("qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot")


@dataclass(frozen=True)
class Machine:
    """The emulated hardware."""

    kind: str = "ppi"
    cpu: str = "neoverse-n1"
    smp: int = 2
    exact: bool = False
    #: The frequency of the timer, where it is not the CPU model's own.
    timer_hz: int | None = None
    memory_mib: int = 1024
    el2: bool = True
    #: Device-tree source that is merged over the machine's own.
    dts: str = ""
    #: The SPI that each CPU's PMU really raises, where a test wants it to differ from the tree.
    spis: tuple[int, ...] = ()

    def arguments(self) -> list[str]:
        """For `cloud`, this is the host of the machine that `kvm_arguments` describes."""
        el2 = "on" if self.el2 else "off"
        timer = f",cntfrq={self.timer_hz}" if self.timer_hz else ""
        memory = self.memory_mib + (CLOUD_HOST_MIB if self.kind == "cloud" else 0)
        return [
            *QEMU,
            *("-M", f"virt,virtualization={el2},gic-version=3,its=off"),
            *("-cpu", self.cpu + timer, "-smp", str(self.smp), "-m", str(memory)),
            *(("-icount", "shift=0,sleep=off") if self.exact else ()),
        ]

    def kvm_arguments(self) -> list[str]:
        """A virtual machine with a virtual PMU, as QEMU is asked for one on an arm64 host."""
        return [
            *QEMU,
            *("-M", "virt,accel=kvm,gic-version=3,its=off", "-cpu", "host"),
            *("-smp", str(self.smp), "-m", str(self.memory_mib)),
        ]

    def wiring(self) -> tuple[int, ...]:
        """Each CPU's SPI; nothing where the PMU keeps its PPI."""
        if self.spis or self.kind not in ("spi", "clusters"):
            return self.spis
        return tuple(FIRST_SPI + cpu for cpu in range(self.smp))

    def device_tree(self, folder: Path) -> Path | None:
        """Writes a tree into `folder`, unless QEMU's own will do."""
        changes = self._pmu_nodes() + self.dts
        if not changes:
            return None
        if self.kind == "cloud":
            raise LabError("the cloud machine's device tree cannot be changed")
        blob, source = folder / "machine.dtb", folder / "machine.dts"
        output(*self.arguments(), "-M", f"dumpdtb={blob}")
        tree = output("dtc", "-q", "-I", "dtb", "-O", "dts", blob)
        source.write_text((_with_four_cells(tree) if self.kind == "partitions" else tree) + changes)
        output("dtc", "-q", "-I", "dts", "-O", "dtb", "-o", blob, source)
        return blob

    def _pmu_nodes(self) -> str:
        cpus = range(self.smp)
        if self.kind == "spi":
            nodes = pmu_node("pmu-0", "arm,armv8-pmuv3", cpus)
        elif self.kind not in TWO_PMUS:
            return ""
        elif self.smp < 2:
            raise LabError("two clusters need two CPUs; give --smp 2 or more")
        else:
            node = pmu_node if self.kind == "clusters" else _partition_node
            halves = (cpus[: self.smp // 2], cpus[self.smp // 2 :])
            nodes = "".join(node(f"pmu-{n}", CLUSTER_PMUS[n], halves[n]) for n in range(2))
        return f"/ {{ /delete-node/ pmu; {nodes} }};\n"


def default_smp(kind: str, exact: bool) -> int:
    """Under icount all vCPUs share one instruction count, so exact figures want one."""
    return 1 if exact and kind not in TWO_PMUS else 2


def timer_hz(text: str) -> int:
    """Parses --timer-hz. A tick of QEMU's timer lasts a whole number of nanoseconds."""
    if not text.isdecimal() or not 1_000_000 <= int(text) <= 1_000_000_000:
        raise argparse.ArgumentTypeError("give hertz, from 1000000 to 1000000000")
    return int(text)


def _with_four_cells(tree: str) -> str:
    """Gives each interrupt the fourth cell, which names a partition. Zero is none."""

    def widen(found: re.Match[str]) -> str:
        return re.sub(r"0x\w+ 0x\w+ 0x\w+", r"\g<0> 0", found[0])

    # PCI's interrupt map has three cells too, and no machine has a PCI device.
    rest = "/ { /delete-node/ pcie@10000000; intc@8000000 { #interrupt-cells = <4>; }; };\n"
    return re.sub(r"\tinterrupts = <.*>;", widen, tree) + rest


def _phandles(cpus: range) -> str:
    return ", ".join(f"<&{{/cpus/cpu@{cpu}}}>" for cpu in cpus)


def _partition_node(name: str, compatible: str, cpus: range) -> str:
    """A PMU on PPI 7 of `cpus` alone."""
    partition, affinity = f"interrupt-partition-{cpus[0]}", f"affinity = {_phandles(cpus)};"
    return (
        f"intc@8000000 {{ ppi-partitions {{ {partition} {{ {affinity} }}; }}; }};"
        f'{name} {{ compatible = "{compatible}"; '
        f"interrupts = <1 7 4 &{{/intc@8000000/ppi-partitions/{partition}}}>; }};"
    )


def pmu_node(name: str, compatible: str, cpus: range) -> str:
    """A PMU with one level-triggered SPI for each of `cpus`."""
    interrupts = ", ".join(f"<0 {FIRST_SPI + cpu} 4>" for cpu in cpus)
    return (
        f'{name} {{ compatible = "{compatible}"; interrupts = {interrupts}; '
        f"interrupt-affinity = {_phandles(cpus)}; }};"
    )


def rewire_and_start(monitor: socket.socket, spis: tuple[int, ...]) -> None:
    """Connects each PMU of a paused QEMU to its SPI, over QMP, and lets the machine run."""
    with monitor.makefile("rw") as stream:

        def call(command: str, **arguments: str) -> Any:
            print(json.dumps({"execute": command, "arguments": arguments}), file=stream, flush=True)
            for line in stream:
                reply = json.loads(line)
                if "error" in reply:
                    raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
                if "return" in reply:
                    return reply["return"]
            raise ConnectionResetError

        call("qmp_capabilities")
        for cpu, spi in zip(call("query-cpus-fast"), spis, strict=True):
            line = {"path": cpu["qom-path"], "property": "pmu-interrupt[0]"}
            gic = call("qom-get", **line).rsplit("/", 1)[0]
            call("qom-set", **line, value=f"{gic}/unnamed-gpio-in[{spi}]")
        call("cont")
