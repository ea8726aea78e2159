# SPDX-License-Identifier: MIT OR Apache-2.0
"""Writes pmi.data as docs/format.md describes it, for what QEMU cannot produce."""

import json
import struct
import zlib

MAGIC = b"PMIDATA\n" + struct.pack("<II", 1, 0)
METADATA, SAMPLES, SIDEBAND, KERNEL_SYMBOLS, BINARY, TOTALS = range(1, 7)
PACKED_SAMPLES = 8
MODES = ("user", "kernel", "guest-user", "guest-kernel")
VMID, THROTTLED, DETAIL, WINDOW = 0x01, 0x02, 0x10, 0x20


def chunk(kind, payload):
    checksum = 0 if kind == SAMPLES else zlib.crc32(payload)
    header = struct.pack("<III", kind, len(payload), checksum)
    return header + struct.pack("<I", zlib.crc32(header)) + payload


def chunks(data):
    """Each chunk's kind and payload."""
    offset = len(MAGIC)
    while offset < len(data):
        kind, length = struct.unpack_from("<II", data, offset)
        yield kind, data[offset + 16 : offset + 16 + length]
        offset += 16 + length


def forget_functions(data):
    """A recording as a recorder leaves it that notes no file's functions."""
    kept, offset = [data[: len(MAGIC)]], len(MAGIC)
    for kind, payload in chunks(data):
        end = offset + 16 + len(payload)
        lines = (line for line in payload.splitlines(True) if b'"type":"functions"' not in line)
        kept.append(chunk(kind, b"".join(lines)) if kind == SIDEBAND else data[offset:end])
        offset = end
    return b"".join(kept)


def line(value):
    return json.dumps(value).encode() + b"\n"


class Model:
    """A recording made up record by record. Each one comes a microsecond after the last."""

    def __init__(self, events=({"name": "cycles", "code": 0x11},), **metadata):
        self.parts = [MAGIC, chunk(METADATA, line({"events": list(events), **metadata}))]
        self.time = 0
        self.samples = 0

    def tell(self, kind, **fields):
        self.time += 1000
        self.parts.append(chunk(SIDEBAND, line({"type": kind, "time": self.time, **fields})))

    def run(self, pid, *arguments):
        self.tell("comm", pid=pid, tid=pid, name=arguments[0], exec=True)
        self.tell("command_line", pid=pid, arguments=arguments)

    def map(self, pid, start, length, path, offset=0, **fields):
        extent = {"start": hex(start), "length": length, "offset": offset}
        self.tell("mmap", pid=pid, path=str(path), **extent, **fields)

    def kernel(self, start, names, module=None):
        """Functions of 256 bytes each."""
        self.time += 1000
        extent = {"start": hex(start), "end": hex(start + 256 * len(names))}
        head = line({"time": self.time, "module": module, **extent})
        text = "".join(f"{start + 256 * n:x} T {name}\n" for n, name in enumerate(names))
        self.parts.append(chunk(KERNEL_SYMBOLS, head + text.encode()))

    def sample(
        self,
        pc,
        mode="kernel",
        pid=1,
        period=1000,
        vmid=None,
        counts=(),
        window=None,
        flags=0,
        tid=None,
        callers=(),
        event=0,
    ):
        """`window` is where one opened, and its length. `callers` are return addresses."""
        self.time += 1000
        self.samples += 1
        flags |= (VMID if vmid is not None else 0) | (WINDOW if window else 0)
        body = struct.pack(
            "<QQIIIIIHH", self.time, pc, pid, tid or pid, period, self.samples, 0, vmid or 0, 0
        )
        if counts or window or callers:
            flags |= DETAIL
            opened, length = window or (0, 0)
            depths = (len(callers), 0) if mode == "kernel" else (0, len(callers))
            words = [*counts, *callers]
            body += struct.pack(
                f"<3BxIQ{len(words)}Q", len(counts), *depths, length, opened, *words
            )
        header = struct.pack("<HBBHBB", 8 + len(body), 2, flags, 0, event, MODES.index(mode))
        self.parts.append(chunk(SAMPLES, header + body))

    def write(self, path, lost=0, **totals):
        counts = {"overflows": self.samples + lost, "samples": self.samples, "lost": lost}
        path.write_bytes(b"".join(self.parts) + chunk(TOTALS, line({**counts, **totals})))
        return path
