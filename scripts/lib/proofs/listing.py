# SPDX-License-Identifier: MIT OR Apache-2.0
"""Reads a module's functions, as objdump prints them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SECTION = re.compile(r"Disassembly of section (\S+):")
FUNCTION = re.compile(r"([0-9a-f]+) <(.+)>:$")
INSTRUCTION = re.compile(r" *[0-9a-f]+:\t(\S+)\s*(.*)")
RELOCATION = re.compile(r"\s+[0-9a-f]+: R_AARCH64_\w+\t(\S+?)(?:\+0x([0-9a-f]+))?$")


@dataclass
class Instruction:
    mnemonic: str
    #: Without addresses and comments.
    operands: str
    #: The function that it names, if it names one.
    target: str
    section: str = ""


#: Each function's code, by its name. Static functions that share a name are taken together.
Listing = dict[str, list[Instruction]]


def read(objdump: str, module: Path) -> Listing:
    command = [objdump, "-dr", "--no-show-raw-insn", str(module)]
    functions: Listing = {}
    starts: dict[str, list[tuple[int, str]]] = {}
    relocated: list[tuple[Instruction, str, int]] = []
    section = ""
    code: list[Instruction] = []
    for line in subprocess.check_output(command, text=True).splitlines():
        if found := SECTION.match(line):
            section = found[1]
        elif found := FUNCTION.match(line):
            address, name = int(found[1], 16), found[2]
            starts.setdefault(section, []).append((address, name))
            code = functions.setdefault(name, [])
        elif found := RELOCATION.match(line):
            relocated.append((code[-1], found[1], int(found[2] or "0", 16)))
        elif found := INSTRUCTION.match(line):
            named = re.search(r"<([^>+-]+)", found[2])
            operands = re.sub(r"[0-9a-f]+ <.*|//.*", "", found[2])
            code.append(Instruction(found[1], operands, named[1] if named else "", section))
    for instruction, symbol, offset in relocated:
        # A relocation names a place in a local function as SECTION+OFFSET.
        before = [name for address, name in starts.get(symbol, []) if address <= offset]
        instruction.target = before[-1] if before else symbol
    return functions
