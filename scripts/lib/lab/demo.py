# SPDX-License-Identifier: MIT OR Apache-2.0
"""`make demo`: profiles SQLite and two KVM guests on Debian's kernel."""

import re
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import debian, guest_root, products, vm
from .cache import CHECKOUT, LabError, cached, output
from .machine import Machine

SOURCES = CHECKOUT / "scripts/demo"


def _sql() -> Path:
    def link(folder: Path) -> None:
        debian.extract(["libsqlite3-dev:arm64"], folder)
        compiler = ["aarch64-linux-gnu-gcc", "-O2", "-static", f"-I{folder}/usr/include"]
        library = folder / "usr/lib/aarch64-linux-gnu/libsqlite3.a"
        output(*compiler, "-o", folder / "sql", SOURCES / "sql.c", library, "-lm")

    return cached("demo", [SOURCES / "sql.c"], link) / "sql"


def still(svg: str) -> str:
    """A flame graph as a plain picture: without its script, its buttons and its tooltips."""
    live = r'<script.*?</script>| onload="[^"]*"|<title>.*?</title>|<!--.*?-->|<!DOCTYPE.*?>'
    idle = r'<text id="(?:search|unzoom)".*?</text>|<text [^>]*></text>| (?:xmlns:fg|fg:\w)="[^"]*"'
    return re.sub(f"{live}|{idle}", "", svg, flags=re.DOTALL).replace("<g>", "\n<g>") + "\n"


def run(share: Path, echo: Callable[[bytes, bytes], None] | None = None) -> vm.Result:
    """Leaves the recording and the flame graph in `share`."""
    # Much of the rest waits for the network or uses one core.
    with ThreadPoolExecutor() as pool:
        tools = pool.submit(products.guest_tools)
        products.module(vm.get_kernel("debian"))
        products.workloads()
        guest_root.debian_root()
        share.mkdir(parents=True, exist_ok=True)
        shutil.copy(_sql(), share)
        tools.result()
    boot = vm.Boot("debian", Machine(smp=1, exact=True), timeout=900, share=share)
    return vm.run(boot, (SOURCES / "tour.sh").read_text(), echo)


def main() -> int:
    results = Path("build/demo")

    def echo(stdout: bytes, stderr: bytes) -> None:
        sys.stdout.buffer.write(stdout + stderr)
        sys.stdout.flush()

    try:
        status = run(CHECKOUT / results, echo).status
    except LabError as error:
        sys.exit(f"lab: {error}")
    if status == 0:
        # docs/flamegraph.svg, which the README shows, is a copy of this.
        drawn = (CHECKOUT / results / "flamegraph.svg").read_text()
        (CHECKOUT / results / "picture.svg").write_text(still(drawn))
        print(f"\nOpen {results}/flamegraph.svg in a browser. The recording is beside it.")
        print("For a shell on that machine, run: scripts/vm --kernel debian")
    return status


if __name__ == "__main__":
    sys.exit(main())
