"""Print the table of worst errors in docs/accuracy.md: `python -m tests.kernels.measure`."""

import numpy as np

import fastlik as fl

from . import oracle
from .arrays import COMPUTING_TYPES, labels_for, positive
from .test_vector_math import worst_error

SHAPES = [(100_000, 2), (50_000, 10), (2000, 1001), (10, 262_144)]


def kernel_errors(dtype, shape):
    """The worst ULP of a label loss, its gradient and a probability, with |x - max| at most 1."""
    x = (positive(shape) / 2).astype(dtype)
    labels = labels_for(x)
    actual, expected = (
        (*module.cross_entropy_and_grad(x, labels, reduction="none"), module.softmax(x))
        for module in (fl, oracle)
    )
    return [
        float((abs(a - e.value) / oracle.ulp(e.value, dtype)).max())
        for a, e in zip(actual, expected, strict=True)
    ]


def main():
    for isa in fl.info()["available_isas"]:
        fl._core.select_isa(isa)
        for dtype in COMPUTING_TYPES:
            errors = [worst_error(name, dtype, 3_000_000)[0] for name in ("exp", "log", "log1p")]
            errors += list(np.max([kernel_errors(dtype, shape) for shape in SHAPES], axis=0))
            print("", isa, dtype, *(f"{error:.2f}" for error in errors), "", sep=" | ")


if __name__ == "__main__":
    main()
