# SPDX-License-Identifier: MIT OR Apache-2.0
"""The largest chunks are mapped or refused, and never read into memory."""

import resource
import struct
import zlib

import pytest
from recordings import BINARY, MAGIC, METADATA, SIDEBAND, TOTALS, chunk, line
from support import pmi

SIZE = 512 << 20


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))


def recording(path, kind):
    """Its one chunk is a line of JSON, and then a hole."""
    start = line({"id": 1, "path": "/big"})
    checksum = zlib.crc32(bytes((1 << 20) - len(start)), zlib.crc32(start))
    for _ in range((SIZE >> 20) - 1):
        checksum = zlib.crc32(bytes(1 << 20), checksum)
    header = struct.pack("<III", kind, SIZE, checksum)
    with path.open("wb") as file:
        file.write(MAGIC + chunk(METADATA, line({"events": [{"name": "cycles"}]})))
        file.write(header + struct.pack("<I", zlib.crc32(header)) + start)
        file.seek(SIZE - len(start), 1)
        file.write(chunk(TOTALS, line({})))
    return path


@pytest.mark.parametrize("kind", [BINARY, 99])
def test_a_huge_binary_or_unknown_chunk_needs_no_memory(tmp_path, kind):
    result = pmi("dump", "-i", recording(tmp_path / "big", kind), preexec_fn=cap_memory)
    assert ("binary /big, 5368708" in result.stdout) == (kind == BINARY)


@pytest.mark.parametrize("command", ["dump", "report"])
def test_a_huge_chunk_of_sideband_is_refused(tmp_path, command):
    path = recording(tmp_path / "big", SIDEBAND)
    result = pmi(command, "-i", path, check=False, preexec_fn=cap_memory)
    assert result.returncode == 1 and "at most 64 MiB" in result.stderr
