# SPDX-License-Identifier: MIT OR Apache-2.0
"""`pmi report` on a terminal, key by key."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios

import pyte
import pytest
from lab import products
from recordings import Model
from reports import programs
from support import symbols

BASE, KERNEL = 0x5500000000, 0xFFFF800080000000
UP, DOWN, RIGHT, LEFT, ENTER, ESC = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\r", "\x1b"


class Terminal:
    def __init__(self, path):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 110, 0, 0))
        self.screen = pyte.Screen(110, 24)
        self.stream, self.drawn = pyte.ByteStream(self.screen), b""
        self.process = subprocess.Popen(
            [products.host_pmi(), "report", "-i", path],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
        )

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def cursor(self):
        """The highlighted line of the page."""
        rows = [y for y in range(3, 23) if self.screen.buffer[y][2].reverse]
        return self.screen.display[rows[0]].rstrip() if rows else ""

    def press(self, keys, shows="", on="", hides=None):
        """Types, and waits until the screen and the cursor's line match the patterns."""
        os.write(self.master, keys.encode())
        while not (
            re.search(shows, self.text)
            and re.search(on, self.cursor)
            and not (hides and re.search(hides, self.text))
        ):
            self.read()

    def read(self):
        assert select.select([self.master], [], [], 60)[0], self.text
        more = os.read(self.master, 1 << 16)
        self.drawn += more
        self.stream.feed(more)


@pytest.fixture
def terminal(tmp_path):
    elf = programs() / "calls-pie"
    at = {name: BASE + extent.start + 8 for name, extent in symbols(elf).items()}
    model = Model(stack_depth=8)
    model.run(1, "app")
    model.tell("comm", pid=1, tid=2, name="worker\x1b[31m", exec=False)
    model.map(1, BASE, 1 << 20, elf)
    model.kernel(KERNEL, [f"kernel_{n:02}" for n in range(40)])
    model.sample(at["heavy"], "user", period=7000, callers=[at["outer"], at["main"]])
    model.sample(
        at["light"], "user", period=2000, tid=2, callers=[at["recurse"], at["outer"], at["main"]]
    )
    for n in range(40):
        model.sample(KERNEL + 256 * n, period=25)
    terminal = Terminal(model.write(tmp_path / "pmi.data"))
    try:
        terminal.press("", shows="42 samples of cycles", on="70.00%.*heavy")
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)
        os.close(terminal.slave)


def test_enter_annotates_and_escape_returns(terminal):
    terminal.press(DOWN, on="light")
    terminal.press(ENTER, shows=r"light in .*calls-pie(.|\n)*asm volatile(.|\n)*subs x0")
    terminal.press(ESC, shows="1 functions", on="20.00%.*light")
    terminal.press(UP, on="heavy")


def test_trees_fold_and_unfold(terminal):
    terminal.press("2", shows=r"- +90.00%.* main\n- .*   outer\n +70.00% +70.00%.*     heavy\n")
    terminal.press(DOWN + LEFT, on=r"^\+.*outer", hides="heavy")
    terminal.press(LEFT, on="main")
    terminal.press("3", on=r"^\+ +70.00%.*heavy", hides="outer")
    terminal.press(RIGHT, shows=r"- +70.00%.* heavy\n\+ +70.00%.*   outer\n")


def test_search_scrolls_to_a_match_and_unfolds_it(terminal):
    terminal.press("/KERNEL_3", shows="search: KERNEL_3")
    terminal.press(ENTER, on="kernel_30", hides="heavy")
    terminal.press("n", on="kernel_31")
    terminal.press("3/recurse" + ENTER, shows="- .* light", on="recurse")
    terminal.press("/quux" + ENTER, shows="nothing matches quux")


def test_a_thread_or_a_library_narrows_every_tab(terminal):
    terminal.press("4" + DOWN, on=r"2 +worker\\u\{1b\}")
    terminal.press(ENTER, shows="only tid 2", on="20.00%.*light", hides="heavy")
    terminal.press("2", shows="recurse", hides="heavy")
    terminal.press(ESC, on="worker", hides="only tid")
    terminal.press("5" + DOWN + ENTER, shows=r"only dso \[kernel\]", on="kernel_00", hides="light")


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_leaving_gives_the_terminal_back(terminal, key):
    terminal.press(key)
    while b"\x1b[?1049l" not in terminal.drawn:
        terminal.read()
    assert terminal.process.wait() == 0
