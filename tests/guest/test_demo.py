# SPDX-License-Identifier: MIT OR Apache-2.0
"""What `make demo` shows."""

import re
from xml.etree import ElementTree

from lab import demo


def test_the_demo_shows_guests_stacks_functions_vms_and_a_flame_graph(tmp_path):
    result = demo.run(tmp_path)
    text = result.stdout.decode()
    assert result.status == 0, text + result.stderr.decode()
    guests, functions, vms = text.split("$ pmi report")[1:]

    assert re.search(r"web +checksum \[guest\]$", guests, re.MULTILINE) and "serve" in guests
    assert re.search(r"batch +\[guest\]$", guests, re.MULTILINE)
    for name in ("web", "batch"):
        # Each guest spins for as long as it lives, and shares the CPU with two others at most.
        assert float(re.search(rf"([\d.]+)%.* {name}$", vms, re.MULTILINE)[1]) > 3
    assert "Lost: none" in functions and "sqlite3VdbeExec" in functions
    titles = ElementTree.parse(tmp_path / "flamegraph.svg").iterfind(".//{*}title")
    picture = ElementTree.fromstring(demo.still((tmp_path / "flamegraph.svg").read_text()))
    assert picture.find(".//{*}script") is None and "sqlite3_step" in picture.itertext()
    assert any(title.text.startswith("sqlite3_step") for title in titles)
    assert {"VM web", "serve [guest]"} <= set(picture.itertext())
