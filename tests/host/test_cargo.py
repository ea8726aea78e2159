# SPDX-License-Identifier: MIT OR Apache-2.0
"""The Rust tests of the tools, and of the module's portable files."""

import pytest
from support import passes


@pytest.mark.parametrize("workspace", ["tools", "tests/host/module"])
def test_rust_tests_pass(workspace):
    printed = passes("cargo", "test", "--release", "--locked", "--no-fail-fast", folder=workspace)
    assert "... ok" in printed
