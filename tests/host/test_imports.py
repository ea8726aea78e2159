# SPDX-License-Identifier: MIT OR Apache-2.0
"""Imports run one way."""

import pytest
from lab import imports
from lab.cache import CHECKOUT

ROOTS = [
    CHECKOUT / "src/pmi_samples.rs",
    CHECKOUT / "src/runtime/kernel/lib.rs",
    *sorted(CHECKOUT.glob("tools/*/src/lib.rs")),
    *sorted(CHECKOUT.glob("tools/*/src/main.rs")),
]


def circle(graph, folder=CHECKOUT):
    return " -> ".join(str(file.relative_to(folder)) for file in imports.circle(graph))


@pytest.mark.parametrize("root", ROOTS, ids=lambda root: str(root.relative_to(CHECKOUT)))
def test_no_rust_files_import_each_other_in_a_circle(root):
    assert circle(imports.of_rust(root)) == ""


def test_no_python_files_import_each_other_in_a_circle():
    assert circle(imports.of_python(CHECKOUT / "scripts/lib")) == ""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("parent", "child", "is_circle"),
    [
        ("pub use b::B; pub struct A;", "use super::A;", False),
        ("pub use b::B; pub struct A(B);", "use super::A;", True),
        ("use b::B; pub struct A;", "use crate::{a::{self, A}};", True),
        ("pub struct A(self::b::B);", "fn f(_: crate::a::A) {}", True),
        ("pub struct A(b::B);", "use super::*;", True),
        ("pub struct A(b::B);", "use crate::a as up; fn f(_: up::A) {}", True),
        ("pub struct A(b::B);", "use crate::Exported;", True),
        ("pub struct A(b::B);", "mod inner { use super::super::A; }", True),
        ("pub struct A(b::B);", "#[cfg(test)] mod tests { use crate::a::A; }", False),
        ("pub struct A(b::B);", '// super::A\nconst S: (char, &str) = (\'"\', "super::A");', False),
    ],
)
def test_a_rust_circle_is_found_however_it_is_spelled(tmp_path, parent, child, is_circle):
    root = "mod a; pub use a::A as Exported;"
    files = {"lib.rs": root, "a.rs": f"mod b; {parent}", "a/b.rs": f"pub struct B; {child}"}
    write(tmp_path, files)
    found = set(imports.circle(imports.of_rust(tmp_path / "lib.rs")))
    assert found == ({tmp_path / "a.rs", tmp_path / "a/b.rs"} if is_circle else set())


def test_a_python_circle_is_found(tmp_path):
    files = {"p/a.py": "from . import b", "p/b.py": "from .c import C", "p/c.py": "import p.a"}
    write(tmp_path, files)
    assert circle(imports.of_python(tmp_path), tmp_path) == "p/a.py -> p/b.py -> p/c.py -> p/a.py"
