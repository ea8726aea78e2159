# SPDX-License-Identifier: MIT OR Apache-2.0
"""Names from debuginfod, and from servers that misbehave. All listen on the loopback address."""

import fcntl
import http.server
import json
import os
import shutil
import socket
import struct
import subprocess
import threading
import time

import pytest
from recordings import Model
from reports import build_id, programs
from support import pmi, symbols

BASE = 0x5500000000
SERVED = "http://127.0.0.1:8002"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def record(folder, path, debug):
    model = Model()
    model.map(1, BASE, 1 << 20, path, build_id=build_id(debug))
    model.sample(BASE + symbols(debug)["light"].start, "user")
    model.write(folder / "pmi.data")


def report(folder, urls, *flags, join=None, **variables):
    """The only row's function, and the warnings."""
    environment = {"HOME": str(folder), "DEBUGINFOD_URLS": urls, **variables}
    result = json.loads(
        pmi("report", "--json", *flags, cwd=folder, env=environment, preexec_fn=join).stdout
    )
    return result["rows"][0]["symbol"], " ".join(result["warnings"])


@pytest.fixture
def stripped(tmp_path):
    record(tmp_path, programs() / "calls-by-id", programs() / "calls-by-id.debug")
    return tmp_path


def enter_private_network():
    """debuginfod listens on every address, so it gets a network that has only the loopback one."""
    os.unshare(os.CLONE_NEWNET)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@pytest.fixture(scope="module")
def debuginfod(tmp_path_factory):
    """A function that takes a process into the network where debuginfod serves at SERVED."""
    folder = tmp_path_factory.mktemp("served")
    for name in ("calls-by-id.debug", "calls-pie"):
        shutil.copy(programs() / name, folder)
    command = ["debuginfod", "-d", ":memory:", "-F", folder]
    options = {"stderr": subprocess.DEVNULL, "env": {"PATH": "/usr/bin"}}
    with subprocess.Popen(command, preexec_fn=enter_private_network, **options) as server:

        def join():
            os.setns(os.open(f"/proc/{server.pid}/ns/net", os.O_RDONLY))

        def serves(elf):
            cache = str(tmp_path_factory.mktemp("cache"))
            variables = {"DEBUGINFOD_URLS": SERVED, "DEBUGINFOD_CACHE_PATH": cache}
            command = ["/usr/bin/debuginfod-find", "debuginfo", elf]
            return subprocess.run(command, env=variables, preexec_fn=join).returncode == 0

        try:
            while not (serves(programs() / "calls-by-id") and serves(programs() / "calls-pie")):
                assert server.poll() is None
                time.sleep(0.2)
            yield join
        finally:
            server.kill()


@pytest.fixture
def mock():
    """A server that gives every request its `answer`: a status and a body, or silence."""
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            if server.answer is None:
                finished.wait()
                return
            self.send_response(server.answer[0])
            self.end_headers()
            self.wfile.write(server.answer[1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        finished.set()
        server.shutdown()


def test_a_stripped_program_is_named_and_the_usual_cache_keeps_its_file(stripped, debuginfod, mock):
    assert report(stripped, "")[0] == "[unknown]"
    assert not (stripped / ".cache").exists()
    assert report(stripped, f"{SERVED}/", join=debuginfod) == ("light", "")
    cached = stripped / ".cache/debuginfod_client" / build_id(programs() / "calls-by-id")
    assert (cached / "debuginfo").read_bytes() == (programs() / "calls-by-id.debug").read_bytes()
    mock.answer = 404, b""
    assert (report(stripped, mock.url), mock.requests) == (("light", ""), 0)


def test_a_program_that_is_gone_is_fetched(tmp_path, debuginfod):
    record(tmp_path, "/gone/app", programs() / "calls-pie")
    assert report(tmp_path, SERVED, join=debuginfod) == ("light", "")


def test_nothing_is_asked_about_a_program_that_has_names(tmp_path, mock):
    mock.answer = 404, b""
    record(tmp_path, programs() / "calls-pie", programs() / "calls-pie")
    assert (report(tmp_path, mock.url, "--by", "symbol,line"), mock.requests) == (("light", ""), 0)


def test_a_miss_is_remembered(stripped, mock):
    mock.answer = 404, b""
    for _ in range(2):
        assert report(stripped, mock.url)[0] == "[unknown]"
    assert mock.requests == 1


@pytest.mark.parametrize(
    "answer, limits, cause",
    [
        ((200, "calls-pie"), {}, "build-id mismatch"),
        ((200, "linux_vmm.dtb"), {}, "not a whole ELF file"),
        ((200, "calls-by-id.debug"), {"DEBUGINFOD_MAXSIZE": "1000"}, "larger than 1000 bytes"),
        ((500, "calls-by-id.debug"), {}, "500"),
        (None, {"DEBUGINFOD_TIMEOUT": "1"}, "timeout"),
    ],
)
def test_a_bad_server_gives_no_names_and_leaves_nothing(stripped, mock, answer, limits, cause):
    mock.answer = answer and (answer[0], (programs() / answer[1]).read_bytes())
    name, warnings = report(stripped, mock.url, **limits)
    assert (name, cause in warnings) == ("[unknown]", True), warnings
    assert not [path for path in stripped.glob(".cache/**/*") if path.is_file()]
