"""Outputs too large for the cache, which may be written by other instructions.

Each input repeats a small one, so the oracle runs only on that.
"""

import numpy as np
import pytest

import fastlik as fl

from . import oracle
from .arrays import COMPUTING_TYPES, labels_for, lay_out, normal, positive
from .checks import assert_within

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str),
]
BYTES = 34 << 20


def repeated(small, like):
    return np.tile(small, (BYTES // like.nbytes + 1,) + (1,) * (small.ndim - 1))


def assert_repeats(results, expected):
    for large, small in zip(results, expected, strict=True):
        large = large.reshape(-1, *small.value.shape)
        assert_within(large.min(0), small)
        assert_within(large.max(0), small)


def test_gaussian(dtype):
    mean, target, var = normal(1001, dtype), normal(1001, dtype, seed=5), positive(1001, dtype)
    expected = oracle.gaussian_nll_and_grad(mean, target, var=var, reduction="none")
    mean, target, var = (repeated(a, like=a) for a in (mean, target, var))
    for out in (None, (lay_out(mean, shift=8), lay_out(mean, shift=48))):
        results = fl.gaussian_nll_and_grad(mean, target, var=var, reduction="none", out=out)
        assert_repeats(results, expected)


@pytest.mark.parametrize("classes", [3, 10, 1001])
def test_cross_entropy(dtype, classes):
    x = normal((37, classes), dtype)
    expected = oracle.cross_entropy_and_grad(x, labels_for(x), reduction="none")
    x, labels = repeated(x, x), repeated(labels_for(x), x)
    for out in (None, lay_out(x, shift=8)):
        assert_repeats(fl.cross_entropy_and_grad(x, labels, reduction="none", out=out), expected)
