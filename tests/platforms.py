# SPDX-License-Identifier: MIT OR Apache-2.0
"""The kernels and machines on which parts of the guest suite run again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    """Defaults for `run_guest`, and the tests that run with them.

    A test is named as `FILE` or `FILE::START_OF_NAME`, without `test_` and `.py`.
    """

    options: dict
    #: In `make test`, with the default delivery. The other deliveries are extended.
    quick: tuple = ()
    extended: tuple = ()


CLOUD = {"machine": "cloud"}
#: test_stock.py has sampling, throttled perf and `pmi doctor` on each of Debian's kernels.
BY_VERSION = ("stacks", "guests"), ("periods", "detail", "device", "share", "ordinary")

PLATFORMS = {
    "cloud_vhe": Platform(CLOUD, ("periods",), ("stacks", "detail", "ordinary")),
    # The other sampling tests choose a recent core, which has VHE.
    "cloud_nvhe": Platform(CLOUD | {"cpu": "cortex-a72"}, ("periods",), ("ordinary",)),
    "partitions": Platform({"machine": "partitions"}, ("periods",), ("stacks", "detail")),
    "slow_timer": Platform({"timer_hz": 19_200_000}, ("share",), ("periods",)),
    "debian-6.1": Platform({"kernel": "debian-6.1"}, *BY_VERSION),
    "debian-6.12": Platform({"kernel": "debian-6.12"}, *BY_VERSION),
}


def names(pattern, file, function):
    """Whether `pattern` stands for the test `function` in `file`."""
    stem, _, start = pattern.partition("::")
    return file.name == f"test_{stem}.py" and function.startswith(f"test_{start}")
