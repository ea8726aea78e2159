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


#: What a kernel's version changes most. test_stock.py has throttled perf and `pmi doctor`.
BY_VERSION = ("periods", "stacks", "guests")

PLATFORMS = {
    "debian-6.1": Platform({"kernel": "debian-6.1"}, BY_VERSION),
    "debian-6.12": Platform({"kernel": "debian-6.12"}, BY_VERSION),
}


def names(pattern, file, function):
    """Whether `pattern` stands for the test `function` in `file`."""
    stem, _, start = pattern.partition("::")
    return file.name == f"test_{stem}.py" and function.startswith(f"test_{start}")
