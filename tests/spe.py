# SPDX-License-Identifier: MIT OR Apache-2.0
"""Makes up SPE's packets, and a perf.data that holds them, since QEMU has no SPE."""

import struct

L1_ACCESS, L1_MISS, TLB_MISS, MISPREDICTED, LLC_MISS = (1 << bit for bit in (2, 3, 5, 7, 9))
TRUNCATED, PARTIAL, COLLISION = 1, 4, 8
KINDS = {"other": (0, 0), "load": (1, 0), "store": (1, 1), "branch": (2, 1)}
PERIOD = 1024
#: A tick of the timer is 40 ns, and the clock started a second before it.
SHIFT, FACTOR, ORIGIN = 10, 40 << 10, 10**9

PMU_TYPE = 42
#: IP, TID, TIME, ADDR, CPU, WEIGHT and IDENTIFIER
SAMPLE_TYPE = 1 | 2 | 4 | 8 | 128 | 1 << 14 | 1 << 16
SAMPLE_ID_ALL, CONTEXT_SWITCH = 1 << 18, 1 << 26
SPE_ID, DUMMY_ID = 1, 2


def packet(header, value):
    """A header's last byte gives the size of its payload."""
    return bytes(header) + value.to_bytes(1 << (header[-1] >> 4 & 3), "little")


def instruction(pc):
    level = 2 if pc >> 63 else 0
    return pc & (1 << 56) - 1 | level << 61 | 1 << 63


def record(pc, ticks, kind="other", events=2, latency=1, data=None, more=b""):
    size = next(n for n in range(4) if events < 1 << (8 << n))
    group, subclass = KINDS[kind]
    return b"".join(
        [
            packet([0xB0], instruction(pc)),
            packet([0x48 | group], subclass),
            packet([0x42 | size << 4], events),
            packet([0x98], latency),
            b"" if data is None else packet([0xB2], data),
            more,
            b"\x01" if ticks is None else packet([0x71], ticks),
        ]
    )


def time_of(ticks):
    return ORIGIN + (ticks * FACTOR >> SHIFT)


def _text(text):
    return text.encode().ljust((len(text) + 8) // 8 * 8, b"\0")


def _attribute(kind, config, flags):
    front = struct.pack("<IIQQQQQ", kind, 128, config, PERIOD, SAMPLE_TYPE, 4, flags)
    return front.ljust(128, b"\0")


def _string(text):
    return struct.pack("<I", 64) + text.encode().ljust(64, b"\0")


class PerfData:
    """As `perf record -a -e arm_spe_0//` writes it."""

    def __init__(self, cpus=2):
        self.records, self.offsets, self.cpus = [], [0] * cpus, cpus
        self._add(79, struct.pack("<5Q2B6x", SHIFT, FACTOR, ORIGIN, 0, (1 << 56) - 1, 1, 1))
        self._add(70, struct.pack("<IIQQ", 4, 0, PMU_TYPE, 1))

    def _add(self, kind, body, misc=0):
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def _tell(self, kind, body, task, time, cpu=0, misc=0, event=DUMMY_ID):
        self._add(kind, body + struct.pack("<IIQIIQ", *task, time, cpu, 0, event), misc)

    def thread(self, pid, tid, name):
        self._tell(3, struct.pack("<II", pid, tid) + _text(name), (pid, tid), ORIGIN + 100)

    def map(self, pid, start, length, path):
        body = struct.pack("<IIQQQ", pid, pid, start, length, 0) + _text(str(path))
        self._tell(1, body, (pid, pid), ORIGIN + 200, misc=2)

    def switch(self, cpu, ticks, leaving, coming):
        self._tell(15, struct.pack("<II", *coming), leaving, time_of(ticks), cpu, misc=1 << 13)
        self._tell(15, struct.pack("<II", *leaving), coming, time_of(ticks), cpu)

    def trace(self, cpu, ticks, data, flags=0):
        """A part of a CPU's buffer, which ended at `ticks`."""
        offset = self.offsets[cpu]
        body = struct.pack("<3Q", offset, len(data), flags)
        self._tell(11, body, (0, 0), time_of(ticks), cpu, event=SPE_ID)
        padded = data.ljust((len(data) + 7) // 8 * 8, b"\0")
        self._add(71, struct.pack("<3Q4I", len(padded), offset, ticks, cpu, 2**32 - 1, cpu, 0))
        self.records.append(padded)
        self.offsets[cpu] += len(padded)

    def write(self, path):
        events = [
            (_attribute(PMU_TYPE, 1, SAMPLE_ID_ALL), SPE_ID, "arm_spe_0/ts_enable=1/"),
            (_attribute(1, 9, SAMPLE_ID_ALL | CONTEXT_SWITCH), DUMMY_ID, "dummy:u"),
        ]
        described = b"".join(
            attribute + struct.pack("<I", 1) + _string(name) + struct.pack("<Q", number)
            for attribute, number, name in events
        )
        features = {
            6: _string("aarch64"),
            7: struct.pack("<II", self.cpus, self.cpus),
            9: _string("0x00000000410fd0c0"),
            12: struct.pack("<II", len(events), 128) + described,
        }
        ids = b"".join(struct.pack("<Q", number) for _, number, _ in events)
        attributes = b"".join(
            event[0] + struct.pack("<QQ", 104 + 8 * n, 8) for n, event in enumerate(events)
        )
        data, data_at = b"".join(self.records), 104 + len(ids) + len(attributes)
        table, at = b"", data_at + len(data) + 16 * len(features)
        for body in features.values():
            table, at = table + struct.pack("<QQ", at, len(body)), at + len(body)
        sections = (104 + len(ids), len(attributes), data_at, len(data), 0, 0)
        bits = sum(1 << feature for feature in features).to_bytes(32, "little")
        header = b"PERFILE2" + struct.pack("<8Q", 104, 144, *sections) + bits
        path.write_bytes(header + ids + attributes + data + table + b"".join(features.values()))
        return path
