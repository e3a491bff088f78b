"""The layers depend on each other one way only, and the generated stubs are current."""

import ast
import re
from pathlib import Path

import pytest

from tests.stubs import stubs

ROOT = Path(__file__).parents[1]
BINDINGS = ROOT / "fastlik" / "_bindings"

# Each may use those in earlier groups, and itself.
C_LAYERS = [
    ["fastlik.h"],
    ["simd"],
    ["runtime"],
    ["arrays"],
    ["drivers"],
    ["likelihoods"],
    ["fastlik.c", "linear", "train"],
]
PYTHON_LAYERS = [
    ["_blas", "_checks", "_domains", "_extras", "_inputs"],
    ["_errors"],
    ["_core"],
    ["_runtime", "cython_api", "likelihoods"],
    ["_functions", "_numba_calls", "train"],
    ["__init__"],
    ["__main__", "boosting", "numba", "sklearn", "torch"],
]


def backward_uses(layers, uses):
    level = {name: i for i, group in enumerate(layers) for name in group}
    return {(user, used) for user, used in uses if user != used and level[used] >= level[user]}


def test_c_includes_point_one_way():
    uses = set()
    for path in (ROOT / "src_c").rglob("*.[ch]"):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.M):
            if (ROOT / "src_c" / name).exists():
                uses.add((path.relative_to(ROOT / "src_c").parts[0], name.split("/")[0]))
    assert ("likelihoods", "drivers") in uses
    assert not backward_uses(C_LAYERS, uses)


def imports_of(path):
    """The top-level parts of fastlik that a Python or Cython file imports, and any of PyTorch."""
    for statement in re.findall(
        r"^ *((?:from|import) (?:fastlik|torch)\b[^(\n]*)", path.read_text(), re.M
    ):
        node = ast.parse(re.sub(r"import $", "import x", statement)).body[0]
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            package, part, *_ = f"{prefix}{alias.name}.__init__".split(".")
            yield part if package == "fastlik" else "torch"


def test_python_imports_point_one_way():
    uses = set()
    for path in (ROOT / "fastlik").rglob("*.p[xy]*"):
        if path.suffix in (".py", ".pyx", ".pxi"):
            user = path.relative_to(ROOT / "fastlik").parts[0].split(".")[0]
            uses |= {("_core" if user == "_bindings" else user, used) for used in imports_of(path)}
    assert ("torch", "_core") in uses
    assert not backward_uses(PYTHON_LAYERS, uses)


def code_of(path):
    return re.sub(r'""".*?"""|"[^"\n]*"|#[^\n]*', "", path.read_text(), flags=re.S)


def definitions(path):
    """Top-level names, and those that `extern` blocks and enums declare."""
    code = code_of(path)
    patterns = [
        r"^(?:cdef|def|class)(?! extern| enum:)[^=(:\n]*?(\w+)(?:\[\w*\])? *(?:[=(:]|$)",
        r"\b(fl_\w+|FL_\w+)\b" if "cdef extern" in code else r"$^()",
        r"^    ([A-Z][A-Z_]+)(?: =.*)? *$",
    ]
    return {name for pattern in patterns for name in re.findall(pattern, code, re.M)}


def needs(order):
    """For each included file, the files whose definitions it uses."""
    owner = {}
    for name in order:
        owner = dict.fromkeys(definitions(BINDINGS / f"{name}.pxi"), name) | owner
    for name in order:
        words = set(re.findall(r"(?<![.\w])\w+", code_of(BINDINGS / f"{name}.pxi")))
        own = {
            word
            for word in definitions(BINDINGS / f"{name}.pxi")
            if not word.lower().startswith("fl_")
        }
        yield name, {owner[word] for word in words - own if word in owner} - {name}


def included_by(extension):
    return re.findall(r'include "_bindings/(\w+).pxi"', (ROOT / "fastlik" / extension).read_text())


@pytest.mark.parametrize("extension", ["_core.pyx", "cython_api.pyx"])
def test_each_binding_says_what_it_uses_and_comes_after_it(extension):
    order = included_by(extension)
    for name, used in needs(order):
        line = re.search(r"^# Uses: (.*)", (BINDINGS / f"{name}.pxi").read_text(), re.M)
        assert set(line[1].split(", ") if line else ()) == used, name
        assert used <= set(order[: order.index(name)]), name


def test_the_stubs_are_current():
    assert [path for path, text in stubs() if path.read_text() != text] == []
