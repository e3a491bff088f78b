"""Arrays too large for the cache are cut up and stored in other ways, with the same results."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlik as fl

from .arrays import COMPUTING_TYPES, labels_for, normal, positive
from .checks import check

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str),
]


def repeated(part, times):
    return np.concatenate([part] * times)


def assert_repeats(whole, part):
    assert (whole.reshape(-1, *part.shape) == part).all()


@pytest.mark.parametrize("offset", [0, 1])
def test_gaussian(dtype, offset):
    inputs = normal(1001, dtype), normal(1001, dtype, seed=5), positive(1001, dtype)
    expected = fl.gaussian_nll_and_grad(*inputs[:2], sigma=inputs[2], reduction="none")
    mean, target, sigma = (repeated(x, 10_000_000 // x.nbytes) for x in inputs)
    # fastlik's own results are aligned to cache lines, as streaming needs.
    d_mean, d_sigma = fl.gaussian_nll_and_grad(mean, mean, sigma=sigma)[1:]
    rest = slice(1001 * offset, None)
    found = fl.gaussian_nll_and_grad(
        mean[rest],
        target[rest],
        sigma=sigma[rest],
        reduction="none",
        out=(d_mean[rest], d_sigma[rest]),
    )
    for whole, part in zip(found, expected, strict=True):
        assert_repeats(whole, part)
    assert_array_equal(d_mean[: rest.start], 0)


@pytest.mark.parametrize("classes", [3, 101])
def test_categorical(dtype, classes):
    x = normal((211, classes), dtype)
    labels, times = labels_for(x), 26_000_000 // x.nbytes
    expected = fl.cross_entropy_and_grad(x, labels, reduction="none")
    found = fl.cross_entropy_and_grad(repeated(x, times), repeated(labels, times), reduction="none")
    for whole, part in zip(found, expected, strict=True):
        assert_repeats(whole, part)
    assert_repeats(fl.softmax(repeated(x, times)), fl.softmax(x))


@pytest.mark.parametrize("records", [(3, 25), (5, 50)], ids=str)
def test_short_columns_whose_labels_lie_another_way(dtype, records):
    classes = 9_000_000 // (math.prod(records) * dtype.itemsize)
    x = np.asfortranarray(normal((*records, classes), dtype))
    check("cross_entropy_and_grad", x, labels_for(x), sample_weight=positive(records[0]))
