"""Writes the stubs of the functions that are made for each likelihood: `python -m tests.stubs`."""

from inspect import Parameter, signature
from pathlib import Path

import fastlik
from fastlik.likelihoods import ALL

ROOT = Path(fastlik.__file__).parent
HEADER = "# Written by `python -m tests.stubs`.\n# fmt: off\n"
NUMPY_IMPORTS = """from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[Any]
_Out: TypeAlias = Sequence[_Array | None] | _Array | None
"""
TORCH_IMPORTS = "from torch import Tensor\n"
BOOSTING_IMPORTS = """from numpy.typing import ArrayLike

from fastlik.boosting.elementwise import ElementwiseObjective
from fastlik.boosting.objective import Library
"""


def definition(function, array, reduction, result):
    special = {"reduction": reduction, "out": "_Out = None", "target": array}
    arguments = []
    for name, each in signature(function).parameters.items():
        kind = array if each.default is Parameter.empty else f"{array} | None = None"
        arguments += [f"{name}: {special.get(name, kind)}"] + ["*"] * (name == "target")
    return f"def {function.__name__}({', '.join(arguments)}) -> {result}: ..."


def numpy_definitions(likelihood):
    for with_gradient in (False, True):
        function = likelihood.kernel(with_gradient=with_gradient)
        for reduction, loss in (
            ('Literal["mean", "sum"] = "mean"', "float"),
            ('Literal["none"]', "_Array"),
        ):
            result = f"tuple[{loss}{', _Array' * len(likelihood.units)}]" if with_gradient else loss
            yield "@overload\n" + definition(function, "ArrayLike", reduction, result)


def torch_definitions(likelihood):
    function = likelihood.kernel(with_gradient=False)
    yield definition(function, "Tensor | float", 'str = "mean"', "Tensor")


def boosting_definitions(likelihood):
    arguments = "library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None"
    yield f"def {likelihood.name}_objective({arguments}) -> ElementwiseObjective: ..."


def stubs():
    """Each file's path and text."""
    for folder, imports, definitions in (
        (ROOT, NUMPY_IMPORTS, numpy_definitions),
        (ROOT / "torch", TORCH_IMPORTS, torch_definitions),
        (ROOT / "boosting", BOOSTING_IMPORTS, boosting_definitions),
    ):
        lines = [line for likelihood in ALL for line in definitions(likelihood)]
        names = sorted({line.split("def ")[1].split("(")[0] for line in lines})
        text = "\n".join([HEADER + imports, f"__all__ = {names}\n", *lines, ""])
        yield folder / "_functions.pyi", text


if __name__ == "__main__":
    for path, text in stubs():
        path.write_text(text)
