"""The same values, shape and strides give the same bits for any number of threads."""

import numpy as np
import pytest

import fastlik as fl

from .arrays import FLOAT_TYPES, LARGE_BROADCASTS, labels_for, lay_out, normal, positive
from .checks import bits

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", FLOAT_TYPES[:3], ids=str),
]


def assert_same_for_any_threads(run, set_threads):
    results = []
    for threads in (1, 2, 7):
        set_threads(threads)
        results.append([bits(result) for result in run()])
    differing = [i for i, each in enumerate(zip(*results, strict=True)) if each.count(each[0]) < 3]
    assert not differing


@pytest.mark.parametrize(
    "shape", [(40_001, 7), (2003, 131), (5, 60_001), (1, 300_007), (3, 21, 5001)], ids=str
)
def test_categorical(set_threads, dtype, shape):
    x, soft = normal(shape, dtype), positive(shape, dtype)
    labels = labels_for(x, 1)
    ignored = labels.copy()
    ignored.flat[1::3] = -100
    options = {"sample_weight": positive(shape[0]), "class_weight": positive(shape[1]), "axis": 1}

    def run():
        yield fl.cross_entropy_and_grad(x, labels, axis=1)
        yield fl.cross_entropy_and_grad(x, ignored, label_smoothing=0.1, **options)
        yield fl.cross_entropy_and_grad(x, soft, **options)
        yield fl.cross_entropy(x, ignored, axis=1, reduction="none")
        yield fl.softmax(x, 1)
        yield fl.log_softmax(x, 0)
        yield fl.logsumexp(x)

    assert_same_for_any_threads(run, set_threads)


@pytest.mark.parametrize(("shape", "mean_shape", "scale_shape"), LARGE_BROADCASTS, ids=str)
def test_gaussian(set_threads, dtype, shape, mean_shape, scale_shape):
    mean, target = normal(mean_shape, dtype), normal(shape, dtype, seed=5)
    scale, weights = positive(scale_shape, dtype), positive(shape[0])

    def run():
        yield fl.gaussian_nll_and_grad(mean, target, sigma=scale)
        yield fl.gaussian_nll_and_grad(mean, target, log_var=scale, sample_weight=weights)
        yield fl.gaussian_nll(mean, target, var=scale, reduction="sum")

    assert_same_for_any_threads(run, set_threads)


@pytest.mark.parametrize("shape", [(100, 10), (9, 1001), (1, 50_000)], ids=str)
def test_the_address_does_not_matter(dtype, shape):
    def results(shift):
        x = lay_out(normal(shape, dtype), shift=shift)
        return bits(
            fl.cross_entropy_and_grad(x, labels_for(x))
            + fl.gaussian_nll_and_grad(x, np.ones_like(x), sigma=2.0)
        )

    assert all(results(shift) == results(0) for shift in (8, 16, 24, 40))
