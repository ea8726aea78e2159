# SPDX-License-Identifier: MIT OR Apache-2.0
"""Refuses a module that could corrupt a program's registers, or panic in an interrupt."""

import argparse
import sys
from pathlib import Path

from . import listing, overflow_path, simd

parser = argparse.ArgumentParser(prog="proofs", description=__doc__)
parser.add_argument("--may-panic", action="store_true", help="it has debug assertions")
parser.add_argument("objdump")
parser.add_argument("module", type=Path)
given = parser.parse_args()

code = listing.read(given.objdump, given.module)
if fault := simd.fault(code) or (not given.may_panic and overflow_path.way_to_panic(code)):
    sys.exit(f"pmi: this build of the module is not safe, because {fault}\nTry rustc 1.85.")
