# SPDX-License-Identifier: MIT OR Apache-2.0
"""Keeps slow builds outside the checkout, keyed by their inputs."""

import fcntl
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
#: Shared by all checkouts.
CACHE = Path(os.environ["PMI_CACHE"])
#: This checkout's build products.
OUT = Path(os.environ["PMI_OUT"])
JOBS = f"-j{len(os.sched_getaffinity(0))}"
PROGRESS_SECONDS = 30


class LabError(Exception):
    """A failure whose message is all that the user needs."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def digest(inputs: Iterable[str | Path]) -> str:
    """Hashes strings as they are, and files by content."""
    state = hashlib.sha256()
    for item in inputs:
        state.update(item.read_bytes() if isinstance(item, Path) else item.encode())
        state.update(b"\0")
    return state.hexdigest()[:12]


@contextmanager
def locked(name: Path) -> Iterator[None]:
    """Keeps other processes from building `name` meanwhile."""
    name.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, inputs: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """Returns the folder that `build` made from `inputs`.

    After an interruption `build` runs again on what it left, so it must be repeatable.
    """
    folder = CACHE / f"{name}-{digest(inputs)}"
    done = folder / ".done"
    if not done.exists():
        with locked(folder):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                build(folder)
                done.touch()
    return folder


def output(*command: str | Path) -> str:
    """Runs a quick command, and returns what it printed."""
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise LabError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def step(
    what: str,
    command: Sequence[str | Path],
    log: Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Runs a command into `log`, with a sign of life while it lasts."""
    start = time.monotonic()
    # A calling make's flags and variables are not meant for this command.
    inherited = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
    with log.open("w") as sink:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**inherited, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
        )
    patience = 3
    while True:
        try:
            process.wait(patience)
            break
        except subprocess.TimeoutExpired:
            say(f"{what} ({time.monotonic() - start:.0f} s)")
            patience = PROGRESS_SECONDS
    if process.returncode:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-150:])
        raise LabError(f"{tail}\n{what} failed; the whole log is {log}")
