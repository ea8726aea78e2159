# SPDX-License-Identifier: MIT OR Apache-2.0
"""The kernels and machines on which the guest suite, or a part of it, runs again.

A test is named as `FILE` or `FILE::START_OF_NAME`, without `test_` and `.py`. `[ID]` after that
keeps only the cases with that parameter.
"""

import re
from dataclasses import dataclass, field

#: Stands for each guest test of `make test`, but for those in OWN_KERNEL.
WHOLE_SUITE = "*"
#: These choose their kernel, so on another one they would only do the same again.
OWN_KERNEL = (
    "entry",
    "install",
    "native_build",
    "stock",
    "boards::a_line_that_cannot_be_shared",
    "hosts::auto_prefers_a_shared_line",
    "perf_source",
    "record_names::bpf_programs",
    "record_names::a_tracepoint",
    "record_names::the_documented_recipe",
)
#: `make test` runs these with the deliveries `perf` and `shared` too. The others are extended.
EVERY_DELIVERY = (
    "periods",
    "late_overflows",
    "stacks",
    "detail",
    "device::one_cpu",
    "hosts::perf_and_pmi",
    "hosts::only_the_shared",
)


@dataclass(frozen=True)
class Platform:
    """Defaults for `run_guest`, and the tests that run with them."""

    options: dict
    #: In `make test`, with the default delivery. The other deliveries are extended.
    quick: tuple = ()
    extended: tuple = ()
    #: The tests that cannot run here, each with the reason.
    skips: dict = field(default_factory=dict)


CLOUD = {"machine": "cloud"}
CLOUD_SKIPS = {
    "ordinary::the_weights_add_up": (
        "beside perf stat in an emulated KVM guest, perf record too loses nearly every overflow"
    ),
    "periods::perfs_rate_limit_is_left_alone[perf]": (
        "arm-pmu times its own handler, whose trapped accesses lower the limit"
    ),
}

NO_NMI = "Debian's kernels lack CONFIG_ARM64_PSEUDO_NMI"
#: What all of Debian's kernels lack. conftest.py leaves out the deliveries that need our patches.
DEBIAN_SKIPS = {
    "doctor::a_partitioned_ppi_is_an_nmi[nmi]": NO_NMI,
    "doctor::that_board_shares_its_interrupts": "Debian's kernels lack our patch",
    "hosts::an_nmi_samples_code_that_masks_interrupts": NO_NMI,
    "report::vmlinux_gives_the_kernels_instructions": "Debian's images come without a vmlinux",
}


def debian(kernel):
    """test_stock.py has sampling, throttled perf and `pmi doctor` on each of Debian's kernels."""
    return Platform({"kernel": kernel}, ("stacks", "guests"), (WHOLE_SUITE,))


PLATFORMS = {
    "cloud_vhe": Platform(CLOUD, ("periods",), ("stacks", "detail", "ordinary"), CLOUD_SKIPS),
    # The other sampling tests choose a recent core, which has VHE.
    "cloud_nvhe": Platform(CLOUD | {"cpu": "cortex-a72"}, (), ("periods", "ordinary"), CLOUD_SKIPS),
    "partitions": Platform(
        {"machine": "partitions"},
        ("periods",),
        ("stacks", "detail"),
        {
            "periods::the_governor_holds_five_percent": (
                "with two vCPUs QEMU's clock leaps by milliseconds, also without pmi"
            ),
        },
    ),
    "slow_timer": Platform({"timer_hz": 19_200_000}, ("periods",), ("share",)),
    "mitigated": Platform({"kernel": "virt-mitigated"}, (), ("share", "periods", "guests")),
    "debian-6.1": debian("debian-6.1"),
    "debian-6.12": debian("debian-6.12"),
}


def names(pattern, test):
    """Whether `pattern` stands for `test`, a function or one of its cases."""
    if pattern == WHOLE_SUITE:
        return not any(names(own, test) for own in OWN_KERNEL)
    stem, start, wanted = re.fullmatch(r"(\w+)(?:::(\w+))?(?:\[(\w+)\])?", pattern).groups("")
    function, _, ids = test.name.removesuffix("]").partition("[")
    return (
        test.path.name == f"test_{stem}.py"
        and function.startswith(f"test_{start}")
        and (not wanted or wanted in ids.split("-"))
    )


def reason_to_skip(test, options):
    """Why `test` cannot run with `options`, be they a platform's or the command line's."""
    skips = [p.skips for p in PLATFORMS.values() if p.options.items() <= options.items()]
    if options.get("kernel", "").startswith("debian"):
        skips.append(DEBIAN_SKIPS)
    return next((why for s in skips for pattern, why in s.items() if names(pattern, test)), None)
