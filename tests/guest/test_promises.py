# SPDX-License-Identifier: MIT OR Apache-2.0
"""A program that was built against a released header still works."""

import re

import pytest
from lab.cache import CHECKOUT
from support import passes

RELEASED = sorted((CHECKOUT / "tests/fixtures").glob("abi-*"))


@pytest.mark.parametrize("release", RELEASED, ids=lambda folder: folder.name)
def test_an_old_reader_still_gets_its_samples(guest, tmp_path, release):
    passes(
        "aarch64-linux-gnu-gcc", "-static", "-o", tmp_path / "reader", release / "read_samples.c"
    )
    script = "cp /share/reader .; loop 900000000 & echo $!; ./reader 100000 300; kill $!"
    pid, *lines = guest(script, share=tmp_path, exact=True).stdout.splitlines()
    assert sum(line.startswith("cpu 0 ") for line in lines) == 300
    assert (
        sum(bool(re.search(rf"pid {pid} period 10\d{{4}} user pc 0x400", s)) for s in lines) > 100
    )


@pytest.mark.parametrize("release", RELEASED, ids=lambda folder: folder.name)
def test_no_constant_has_changed_and_no_member_has_moved(tmp_path, release):
    old = re.sub(r"/\*.*?\*/", "", (release / "pmi_samples.h").read_text(), flags=re.DOTALL)
    facts = re.findall(r"^#define (PMI_(?!MAX_|ABI_VERSION)\w+)\s+\S", old, re.MULTILINE)
    for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", old, re.MULTILINE | re.DOTALL):
        members = re.findall(r"(\w+)(?:\[.*\])?;", body)
        facts += [f"__builtin_offsetof(struct {name}, {member})" for member in members]
    prints = "".join(f'__builtin_printf("{fact} %lu\\n", (unsigned long){fact});' for fact in facts)
    (tmp_path / "facts.c").write_text(f"#include <pmi_samples.h>\nint main(void) {{ {prints} }}")

    def facts_of(folder):
        passes("gcc", "-I", folder, "-o", tmp_path / "facts", tmp_path / "facts.c")
        return passes(tmp_path / "facts").splitlines()

    assert len(facts) > 150
    assert facts_of(CHECKOUT / "src/uapi") == facts_of(release)
