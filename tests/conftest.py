# SPDX-License-Identifier: MIT OR Apache-2.0
"""Fixtures, the choice of kernel and machine, and the closing line."""

import pytest
from lab import kernel, machine, vm
from platforms import EVERY_DELIVERY, PLATFORMS, WHOLE_SUITE, names, reason_to_skip
from support import DELIVERIES, run_guest

OPTIONS = ("kernel", "machine", "cpu", "timer_hz")


def pytest_addoption(parser):
    add = parser.getgroup("lab", "defaults for guests; a test's own choice wins").addoption
    add("--kernel", type=str.lower, choices=vm.KERNELS)
    add("--machine", type=str.lower, choices=machine.MACHINES)
    add("--cpu", type=str.lower, metavar="MODEL")
    add("--timer-hz", type=machine.timer_hz, metavar="N")


def given_options(config):
    return {name: config.getoption(name) for name in OPTIONS if config.getoption(name)}


def among(patterns, test):
    return any(names(pattern, test) for pattern in patterns)


def pytest_generate_tests(metafunc):
    """Repeats a test on the platforms that list it, unless the command line has chosen one."""
    if "platform" not in metafunc.fixturenames or given_options(metafunc.config):
        return

    others = [
        name
        for name, platform in PLATFORMS.items()
        if among(platform.quick + platform.extended, metafunc.definition)
    ]
    if others:
        metafunc.parametrize("platform", [pytest.param(None, id="virt"), *others], indirect=True)


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def obstacle(delivery, options):
    """Why `delivery` cannot load with `options`, if it cannot."""
    if delivery in ("shared", "entry") and options.get("kernel", "virt") not in kernel.NAMES:
        return f"delivery={delivery} needs our patch"
    if delivery == "shared" and options.get("machine") not in (None, DELIVERIES["shared"]):
        return "sharing the line needs an SPI for each core"
    return None


def is_repeated(item, platform):
    if obstacle(parameters(item).get("delivery"), platform.options):
        return False
    return WHOLE_SUITE not in platform.extended or not item.get_closest_marker("extended")


def is_quick(item, platform):
    delivery = parameters(item).get("delivery", "chained")
    if platform:
        return delivery == "chained" and among(platform.quick, item)
    return delivery in ("chained", "entry") or among(EVERY_DELIVERY, item)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Leaves out what a platform cannot run, and keeps together the tests that share a boot."""
    for item in list(items):
        platform = PLATFORMS.get(parameters(item).get("platform"))
        if platform and not is_repeated(item, platform):
            items.remove(item)
        elif not is_quick(item, platform):
            item.add_marker(pytest.mark.extended)
        if reason := reason_to_skip(item, platform.options if platform else given_options(config)):
            item.add_marker(pytest.mark.skip(reason))
    yield
    files = list(dict.fromkeys(item.path for item in items))
    items.sort(
        key=lambda item: (
            files.index(item.path),
            *(parameters(item).get(key) or "" for key in ("platform", "delivery")),
        )
    )


@pytest.fixture(scope="session")
def platform(request):
    """The options that `guest` gives to `run_guest` where a test gives none."""
    name = getattr(request, "param", None)
    options = PLATFORMS[name].options if name else given_options(request.config)
    return {"kernel": "virt", **options}


@pytest.fixture(scope="session")
def guest(platform, tmp_path_factory):
    """`support.run_guest`, with a new shared folder unless one is given."""

    def run(script, share=None, **options):
        return run_guest(share or tmp_path_factory.mktemp("share"), script, **platform | options)

    return run


@pytest.fixture(scope="module", params=DELIVERIES)
def delivery(request, platform):
    """Options for `guest` that load the module with each delivery in turn."""
    if reason := obstacle(request.param, platform):
        pytest.skip(reason)
    wiring = platform.get("machine", DELIVERIES[request.param])
    return {"load": f"delivery={request.param}", "machine": wiring}


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error")
        )
        print(f"{passed} passed, {failed + errors} failed")
