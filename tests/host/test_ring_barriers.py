# SPDX-License-Identifier: MIT OR Apache-2.0
"""loom passes the ring as it is, and fails it with any one barrier weakened."""

import re
import shutil
import subprocess

import pytest
from lab.cache import CHECKOUT

RING = (CHECKOUT / "src/ring.rs").read_text()
BARRIERS = list(re.finditer(r"Ordering::(Acquire|Release)", RING))


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    copy = tmp_path_factory.mktemp("loom")
    for folder in ("src", "tests/host/loom"):
        # With the old times, cargo would go on watching an earlier run's copy of the ring.
        shutil.copytree(CHECKOUT / folder, copy / folder, copy_function=shutil.copy)

    def run(ring):
        (copy / "src/ring.rs").write_text(ring)
        command = ["cargo", "test", "--release", "--locked", "--lib"]
        return subprocess.run(command, cwd=copy / "tests/host/loom", capture_output=True, text=True)

    return run


def test_the_ring_passes_loom(check):
    result = check(RING)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
    assert len(BARRIERS) == 4


@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda barrier: barrier[1])
def test_a_weakened_barrier_fails_loom(check, barrier):
    result = check(f"{RING[: barrier.start()]}Ordering::Relaxed{RING[barrier.end() :]}")
    assert result.returncode != 0
    assert "Causality violation" in result.stdout + result.stderr, result.stdout + result.stderr
