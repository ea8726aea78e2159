# SPDX-License-Identifier: MIT OR Apache-2.0
"""Fixtures, and the closing line."""

import pytest
from lab import vm
from support import DELIVERIES, run_guest


def pytest_addoption(parser):
    parser.addoption("--kernel", choices=vm.KERNELS, default="virt", help="the default kernel")


@pytest.fixture(scope="session")
def guest(request, tmp_path_factory):
    """`support.run_guest`, with a new shared folder unless one is given."""

    def run(script, share=None, **options):
        options.setdefault("kernel", request.config.getoption("kernel"))
        return run_guest(share or tmp_path_factory.mktemp("share"), script, **options)

    return run


@pytest.fixture(scope="module", params=DELIVERIES)
def delivery(request):
    """Options for `guest` that load the module with each delivery in turn."""
    if request.param == "shared" and not vm.get_kernel(request.config.getoption("kernel")).patched:
        pytest.skip("a stock kernel cannot share the line")
    return {"load": f"delivery={request.param}", "machine": DELIVERIES[request.param]}


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error")
        )
        print(f"{passed} passed, {failed + errors} failed")
