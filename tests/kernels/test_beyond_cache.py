"""Arrays too large for the cache, which are cut up and written in other ways.

Most inputs repeat a small one, so the oracle runs only on that.
"""

import math

import numpy as np
import pytest

import fastlik as fl

from . import oracle
from .arrays import COMPUTING_TYPES, labels_for, lay_out, normal, positive
from .checks import assert_within, check

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str),
]
BYTES = 34 << 20


def repeated(small, like, size=BYTES):
    return np.tile(small, (size // like.nbytes + 1,) + (1,) * (small.ndim - 1))


def assert_repeats(results, expected):
    for large, small in zip(results, expected, strict=True):
        large = large.reshape(-1, *small.value.shape)
        assert_within(large.min(0), small)
        assert_within(large.max(0), small)


@pytest.mark.parametrize("size", [BYTES, 10 << 20], ids=["each", "together"])
def test_gaussian(dtype, size):
    mean, target, var = normal(1001, dtype), normal(1001, dtype, seed=5), positive(1001, dtype)
    expected = oracle.gaussian_nll_and_grad(mean, target, var=var, reduction="none")
    mean, target, var = (repeated(a, a, size) for a in (mean, target, var))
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


@pytest.mark.parametrize("classes", [3, 101])
def test_a_record_has_the_same_bits_as_in_a_small_call(dtype, classes):
    x = normal((211, classes), dtype)
    large, labels = repeated(x, x), labels_for(x)
    found = (
        *fl.cross_entropy_and_grad(large, repeated(labels, x), reduction="none"),
        fl.softmax(large),
    )
    expected = *fl.cross_entropy_and_grad(x, labels, reduction="none"), fl.softmax(x)
    for whole, part in zip(found, expected, strict=True):
        assert (whole.reshape(-1, *part.shape) == part).all()


def test_gaussian_writes_nothing_before_a_misaligned_out(dtype):
    small = normal(1001, dtype), normal(1001, dtype, seed=5), positive(1001, dtype)
    mean, target, sigma = (repeated(a, a, 10 << 20) for a in small)
    memory = np.zeros((2, 1 + len(mean)), dtype)
    out = tuple(memory[:, 1:])
    found = fl.gaussian_nll_and_grad(mean, target, sigma=sigma, reduction="none", out=out)
    expected = fl.gaussian_nll_and_grad(*small[:2], sigma=small[2], reduction="none")
    for whole, part in zip(found, expected, strict=True):
        assert (whole.reshape(-1, *part.shape) == part).all()
    assert not memory[:, 0].any()


@pytest.mark.parametrize("records", [(3, 25), (5, 50)], ids=str)
def test_short_columns_whose_labels_lie_another_way(dtype, records):
    classes = 9_000_000 // (math.prod(records) * dtype.itemsize)
    x = np.asfortranarray(normal((*records, classes), dtype))
    check("cross_entropy_and_grad", x, labels_for(x), sample_weight=positive(records[0]))
