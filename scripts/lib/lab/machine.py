# SPDX-License-Identifier: MIT OR Apache-2.0
"""QEMU's virt machine, and the boards that it is rewired into."""

import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .cache import LabError, output

MACHINES = ("ppi", "spi", "clusters")
#: CPU n's PMU raises this SPI plus n. virt uses nothing so high.
FIRST_SPI = 200


@dataclass(frozen=True)
class Machine:
    """The emulated hardware."""

    kind: str = "ppi"
    cpu: str = "neoverse-n1"
    smp: int = 2
    exact: bool = False
    memory: str = "1G"
    el2: bool = True
    #: Device-tree source that is merged over the machine's own.
    dts: str = ""
    #: The SPI that each CPU's PMU really raises, where a test wants it to differ from the tree.
    spis: tuple[int, ...] = ()

    def arguments(self) -> list[str]:
        el2 = "on" if self.el2 else "off"
        return [
            *("qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-M", f"virt,virtualization={el2},gic-version=3,its=off"),
            *("-cpu", self.cpu, "-smp", str(self.smp), "-m", self.memory),
            *(("-icount", "shift=0,sleep=off") if self.exact else ()),
        ]

    def wiring(self) -> tuple[int, ...]:
        """Each CPU's SPI; nothing where the PMU keeps its PPI."""
        if self.spis or self.kind == "ppi":
            return self.spis
        return tuple(FIRST_SPI + cpu for cpu in range(self.smp))

    def device_tree(self, folder: Path) -> Path | None:
        """Writes a tree into `folder`, unless QEMU's own will do."""
        changes = self._pmu_nodes() + self.dts
        if not changes:
            return None
        blob, source = folder / "machine.dtb", folder / "machine.dts"
        output(*self.arguments(), "-M", f"dumpdtb={blob}")
        source.write_text(output("dtc", "-q", "-I", "dtb", "-O", "dts", blob) + changes)
        output("dtc", "-q", "-I", "dts", "-O", "dtb", "-o", blob, source)
        return blob

    def _pmu_nodes(self) -> str:
        if self.kind == "ppi":
            return ""
        cpus = range(self.smp)
        if self.kind == "spi":
            nodes = pmu_node("pmu-0", "arm,armv8-pmuv3", cpus)
        elif self.smp < 2:
            raise LabError("two clusters need two CPUs; give --smp 2 or more")
        else:
            half = self.smp // 2
            nodes = pmu_node("pmu-0", "arm,cortex-a53-pmu", cpus[:half])
            nodes += pmu_node("pmu-1", "arm,cortex-a72-pmu", cpus[half:])
        return f"/ {{ /delete-node/ pmu; {nodes} }};\n"


def pmu_node(name: str, compatible: str, cpus: range) -> str:
    """A PMU with one level-triggered SPI for each of `cpus`."""
    interrupts = ", ".join(f"<0 {FIRST_SPI + cpu} 4>" for cpu in cpus)
    affinity = ", ".join(f"<&{{/cpus/cpu@{cpu}}}>" for cpu in cpus)
    return (
        f'{name} {{ compatible = "{compatible}"; interrupts = {interrupts}; '
        f"interrupt-affinity = {affinity}; }};"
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
