# SPDX-License-Identifier: MIT OR Apache-2.0
"""The Rust tests of the tools."""

import subprocess

from lab.cache import CHECKOUT


def test_the_tools_pass_their_rust_tests():
    command = ["cargo", "test", "--release", "--locked", "--no-fail-fast"]
    result = subprocess.run(command, cwd=CHECKOUT / "tools", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-8000:]
