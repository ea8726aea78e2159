# SPDX-License-Identifier: MIT OR Apache-2.0
"""Finds which of our files import which, and the circles among them.

A Rust file imports the file that defines a name, wherever it got the name from. So a parent that
only declares or re-exports its children imports nothing. Unit tests may import anything.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Graph = dict[Path, set[Path]]
Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'""", re.DOTALL
)
TOKEN = re.compile(r"\w+|::|\S")
DEFINERS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}


@dataclass
class _Module:
    file: Path
    defined: set[str] = field(default_factory=set)
    #: What each `use` brings in, by the name that it gets here.
    used: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    #: The paths that the module's own code relies on.
    needs: list[Name] = field(default_factory=list)


def _use_tree(tokens: Iterator[str], prefix: Name) -> Iterator[tuple[str, Name]]:
    """The names and paths of a `use`, up to its `;` or the `}` of the present group."""
    path, name = prefix, ""
    for token in tokens:
        if token == "{":
            yield from _use_tree(tokens, path)
            name = ""
        elif token in ",};":
            if name:
                yield name, path
            if token != ",":
                return
            path, name = prefix, ""
        elif token == "as":
            name = next(tokens)
        elif token == "*":
            name = token
        elif token == "self" and path:
            name = path[-1]
        elif token != "::":
            path, name = (*path, token), token


class _Crate:
    def __init__(self, root: Path) -> None:
        self.modules: dict[Name, _Module] = {}
        self._read_file(root, (), root.parent)

    def _read_file(self, file: Path, name: Name, folder: Path) -> None:
        tokens = TOKEN.findall(NOT_CODE.sub(" ", file.read_text()))
        self._read(iter(tokens), file, name, folder)

    def _read(self, tokens: Iterator[str], file: Path, name: Name, folder: Path) -> None:
        """Reads one module, up to its closing brace. Its children's files are in `folder`."""
        module = self.modules.setdefault(name, _Module(file))
        code: list[str] = []
        depth = 0
        for token in tokens:
            depth += {"{": 1, "}": -1}.get(token, 0)
            if depth < 0:
                break
            if token == "use":
                exported = code[-1:] in (["pub"], [")"])
                for alias, path in _use_tree(tokens, ()):
                    if alias == "*":
                        module.globs.append(path)
                    else:
                        module.used[alias] = path
                    if not exported:
                        module.needs.append(path)
                code.append(";")
            elif token == "mod":
                child = next(tokens)
                is_test = "#[cfg(test)]" in "".join(code[-11:])
                files = (folder / f"{child}.rs", folder / child / "mod.rs")
                if next(tokens) == "{":
                    self._read(tokens, file, (*name, child), folder / child)
                elif own := next(filter(Path.exists, files), None):
                    self._read_file(own, (*name, child), folder / child)
                if is_test and (*name, child) in self.modules:
                    self.modules[*name, child].needs.clear()
                code += ";" * 11
            else:
                if code and code[-1] in DEFINERS and depth == 0:
                    module.defined.add(token)
                code.append(token)
        # `pub(in path)` and members rely on nothing.
        text = re.sub(r"pub \( [^)]*\)|\. \w+", "", " ".join(code))
        for written in re.findall(r"(?<!:: )\b\w+(?: :: \w+)*", text):
            path = tuple(written.split(" :: "))
            if len(path) > 1 or (path[0] in module.used and (*name, *path) not in self.modules):
                module.needs.append(path)

    def owner(self, at: Name, path: Name, seen: frozenset[object] = frozenset()) -> Name | None:
        """The module that defines `path`, as written in module `at`; `None` in another crate."""
        if not path:
            return at
        if (at, path) in seen:
            return None
        seen |= {(at, path)}
        first, rest, module = path[0], path[1:], self.modules[at]
        steps = {"crate": (), "self": at, "super": at[:-1]}
        if first in steps:
            return self.owner(steps[first], rest, seen)
        if (*at, first) in self.modules:
            return self.owner((*at, first), rest, seen)
        # As in `use anyhow::anyhow`, a name may be that of the crate that it comes from.
        if first in module.used and module.used[first][0] != first:
            return self.owner(at, module.used[first] + rest, seen)
        if first in module.defined:
            return at
        for glob in module.globs:
            source = self.owner(at, glob, seen) if glob[0] != first else None
            if source is not None and (found := self.owner(source, path, seen)) is not None:
                return found
        return None


def of_rust(root: Path) -> Graph:
    """The imports in the crate whose root is the file `root`."""
    crate = _Crate(root)
    graph: Graph = {module.file: set() for module in crate.modules.values()}
    for name, module in crate.modules.items():
        for path in module.needs:
            owner = crate.owner(name, path)
            # A module that is imported only to name what is in it counts where that is named.
            is_prefix = owner is not None and owner[-1:] == path[-1:] and path not in module.globs
            if owner is not None and not is_prefix:
                graph[module.file] |= {crate.modules[owner].file} - {module.file}
    return graph


def of_python(folder: Path) -> Graph:
    """The imports among the files under `folder`, which is on Python's path."""
    graph: Graph = {file: set() for file in folder.rglob("*.py")}
    for file, imported in graph.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                places = [folder.joinpath(*alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = file.parents[node.level - 1] if node.level else folder
                base = base.joinpath(*(node.module or "").split("."))
                places = [base, *(base / alias.name for alias in node.names)]
            else:
                continue
            imported |= {place.with_suffix(".py") for place in places} & graph.keys()
    return graph


def circle(graph: Graph) -> list[Path]:
    """Files of which each imports the next, and the last is the first; none if there are none."""
    try:
        TopologicalSorter({file: sorted(graph[file]) for file in sorted(graph)}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
