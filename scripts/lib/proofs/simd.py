# SPDX-License-Identifier: MIT OR Apache-2.0
"""Proves that the module leaves alone the SIMD and floating-point registers.

The kernel does not save them on entry, so they hold the values of the interrupted program.
"""

import re

from .listing import Listing

REGISTER = re.compile(r"\b(?:[bhsdqvzp]\d+|fpcr|fpsr)\b")


def fault(listing: Listing) -> str:
    """The first instruction that uses one; empty if there is none."""
    for name, code in listing.items():
        for instruction in code:
            if REGISTER.search(instruction.operands):
                return f"{name} uses a SIMD register: {instruction.mnemonic} {instruction.operands}"
    return ""
