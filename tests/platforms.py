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


SAMPLING = ("periods",)
MORE_SAMPLING = ("stacks", "detail", "promises::an_old_reader")

PLATFORMS = {
    "cloud_vhe": Platform({"machine": "cloud"}, (), ()),
    "cloud_nvhe": Platform({"machine": "cloud", "cpu": "cortex-a72"}, (), ()),
    "partitions": Platform({"machine": "partitions"}, (), ()),
    "slow_timer": Platform({"timer_hz": 19_200_000}, (), ()),
}


def names(pattern, file, function):
    """Whether `pattern` stands for the test `function` in `file`."""
    stem, _, start = pattern.partition("::")
    return file.name == f"test_{stem}.py" and function.startswith(f"test_{start}")
