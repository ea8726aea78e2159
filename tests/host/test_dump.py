# SPDX-License-Identifier: MIT OR Apache-2.0
"""pmi dump on a recording of each released format, and on what is not a whole recording."""

import json
import struct
import zlib
from itertools import islice

import pytest
from lab.cache import CHECKOUT
from recordings import PACKED_SAMPLES, chunks
from support import dump, pmi

#: Made in QEMU by: pmi record -e cycles:u -c 10000 --max-overhead 100 -- loop 1000000
FIXTURE = CHECKOUT / "tests/fixtures/format-1.data"
#: Made by the same command.
FORMAT_2 = CHECKOUT / "tests/fixtures/format-2.data"
#: The same with -g, and `calls` for `loop`. Its samples are packed.
PACKED = CHECKOUT / "tests/fixtures/format-2-packed.data"
#: Made by: pmi record -c 10000 --max-overhead 100 -- calls 3000 syscalls
BRIEF = CHECKOUT / "tests/fixtures/format-2-brief.data"


@pytest.mark.parametrize("fixture", [FIXTURE, FORMAT_2], ids=lambda path: path.stem)
def test_each_format_still_opens_whole(fixture):
    recording = dump(fixture)
    assert recording.summary["complete"] and len(recording.samples) == 100
    assert {(s["event"], s["period"], s["mode"]) for s in recording.samples} == {
        ("cycles:u", 10000, "user")
    }
    assert [r["path"] for r in recording.records if r["type"] == "mmap"] == ["/bin/loop", "[vdso]"]


@pytest.mark.parametrize(("version", "fixture"), [(1, FIXTURE), (2, FORMAT_2)])
def test_the_documented_layout_is_enough_to_read_the_file(version, fixture):
    data, at, kinds, pcs = fixture.read_bytes(), 16, [], []
    assert data[:at] == b"PMIDATA\n" + struct.pack("<II", version, 0)
    while at < len(data):
        kind, length, checksum, own = struct.unpack_from("<4I", data, at)
        payload = data[at + 16 : at + 16 + length]
        assert own == zlib.crc32(data[at : at + 12])
        assert checksum == (0 if (version, kind) == (1, 2) else zlib.crc32(payload))
        if kind == 2:
            pcs += [hex(pc) for (pc,) in struct.iter_unpack("<16xQ24x", payload)]
        kinds.append(kind)
        at += 16 + length
    assert (kinds[0], kinds[-1]) == (1, 6)
    assert pcs == [sample["pc"] for sample in dump(fixture).samples]


def unpack(payload):
    """The words of each sample in a packed chunk, as docs/format.md describes them."""
    words, last = iter(struct.unpack(f"<{len(payload) // 8}Q", payload)), [0] * 6
    for lead in words:
        header, time, pc, ids, period, place = last[:6]
        if lead >> 62 == 3:
            pc ^= (lead >> 24) % (1 << 26)
            lead = lead % (1 << 24) | (lead >> 50 & 0xFFF) << 32
        else:
            pc = next(words)
        place = place % (1 << 48) | (lead >> 32 & 0xFFFF) << 48
        expected = [header, time + lead % (1 << 32), pc, ids, period + (1 << 32), place]
        sample = [next(words) if lead >> 48 + n & 1 else word for n, word in enumerate(expected)]
        shared = lead >> 54
        sample += islice(words, sample[0] % (1 << 16) // 8 - 6 - shared)
        last = sample + last[len(last) - shared :]
        yield last


def packed_chunks(path):
    return [payload for kind, payload in chunks(path.read_bytes()) if kind == PACKED_SAMPLES]


def test_brief_samples_open_whole_and_are_as_documented():
    payloads = packed_chunks(BRIEF)
    by_hand = [words for payload in payloads for words in unpack(payload)]
    assert len(by_hand) > 100 and sum(map(len, payloads)) < 16 * len(by_hand)
    expected = [(words[1], hex(words[2]), words[5] >> 48) for words in by_hand]
    assert [(s["time"], s["pc"], s["skid"]) for s in dump(BRIEF).samples] == expected


def test_packed_samples_open_whole_and_are_as_documented():
    payloads = packed_chunks(PACKED)
    by_hand = [words for payload in payloads for words in unpack(payload)]
    recording = dump(PACKED)
    assert recording.summary["complete"] and len(by_hand) > 100
    assert sum(map(len, payloads)) < 32 * len(by_hand)
    for words, sample in zip(by_hand, recording.samples, strict=True):
        assert (sample["time"], sample["pc"]) == (words[1], hex(words[2]))
        assert (sample["sequence"], sample["period"]) == (words[4] >> 32, 10_000)
        assert sample["stack"]["user"] == [hex(address) for address in words[9:]]
    assert max(len(sample["stack"]["user"]) for sample in recording.samples) > 5


def test_a_flipped_bit_in_a_sample_fails_the_report(tmp_path):
    data = bytearray(FORMAT_2.read_bytes())
    first = dump(FORMAT_2).samples[0]
    data[data.index(struct.pack("<QQ", first["time"], int(first["pc"], 16))) + 27] ^= 0x40
    (tmp_path / "flipped").write_bytes(data)
    result = pmi("report", "-i", tmp_path / "flipped", check=False)
    assert result.returncode == 1 and "fails its checksum" in result.stderr


@pytest.mark.parametrize(("tail", "verdict"), [(b"", "is incomplete"), (b"?" * 9, "is corrupt")])
def test_a_bad_end_fails_after_the_samples_are_printed(tmp_path, tail, verdict):
    (tmp_path / "bad").write_bytes(FIXTURE.read_bytes()[:-9] + tail)
    result = pmi("dump", "--json", "-i", tmp_path / "bad", check=False)
    summary = json.loads(result.stdout.splitlines()[-1])
    assert result.returncode == 1 and verdict in result.stderr
    assert (summary["samples"], summary["complete"]) == (100, False)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"PERFILE2" + bytes(100), "read it with `perf report`"),
        (b"some text\n", "neither a recording"),
        (b"PMIDATA\n\x03" + bytes(7), "format version 3"),
    ],
)
def test_another_kind_of_file_is_named_for_what_it_is(tmp_path, contents, message):
    (tmp_path / "other").write_bytes(contents)
    result = pmi("dump", "-i", tmp_path / "other", check=False)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr
