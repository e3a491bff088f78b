"""Nothing of the input's size is allocated but the gradient; with `out`, not even that."""

import tracemalloc

import numpy as np
import pytest

import fastlik as fl

from .arrays import FLOAT_TYPES

SIZE = 2**21


def assert_allocates_only_results(function, *args, out=None, **options):
    for given in [{}] if out is None else [{}, {"out": out}]:
        function(*args, **options, **given)  # first-use caches are not the call's
        tracemalloc.start()
        try:
            results = function(*args, **options, **given)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        results = results if isinstance(results, tuple) else [results]
        owed = 0 if given else sum(np.asarray(result).nbytes for result in results)
        assert peak - owed < SIZE / 4, f"{function.__name__} allocated {peak - owed} more bytes"


def ones(shape, dtype, order):
    return np.ones(shape, dtype).transpose(order)


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "order", "axis"),
    [
        ((SIZE // 2, 2), (0, 1), 1),
        ((2, SIZE // 2), (1, 0), 1),
        ((SIZE // 1024, 1024), (0, 1), 1),
        ((1, SIZE), (0, 1), 1),
        ((8, 16, 128, 128), (0, 1, 2, 3), 1),
        ((8, 16, 128, 128), (2, 0, 3, 1), 2),
    ],
    ids=str,
)
def test_categorical(dtype, shape, order, axis):
    x, soft, out = (ones(shape, dtype, order) for _ in range(3))
    records = np.delete(x.shape, axis)
    weighted = {"sample_weight": np.ones(records, np.float32), "label_smoothing": 0.1}
    for target, options in [
        (np.zeros(records, np.int64), {}),
        (np.zeros(records, np.uint8), weighted),
        (soft, {}),
        (soft.astype(bool), weighted),
    ]:
        assert_allocates_only_results(fl.cross_entropy, x, target, axis=axis, **options)
        assert_allocates_only_results(
            fl.cross_entropy_and_grad, x, target, axis=axis, out=out, **options
        )
    for axes in (axis, None):
        assert_allocates_only_results(fl.softmax, x, axes, out=out)
        assert_allocates_only_results(fl.log_softmax, x, axes, out=x)
        assert_allocates_only_results(fl.logsumexp, x, axes)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)], ids=str)
@pytest.mark.parametrize("axes", [(0, 1), (1, 2), (0, 2)], ids=str)
def test_several_axes(order, axes):
    x = ones((128, 128, 128), np.float32, order)
    assert_allocates_only_results(fl.softmax, x, axes, out=x)
    assert_allocates_only_results(fl.logsumexp, x, axes)


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
@pytest.mark.parametrize("target_type", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("scale_shape", [(SIZE // 4, 4), (SIZE // 4, 1), (4,), ()], ids=str)
def test_gaussian(dtype, target_type, order, scale_shape):
    mean, target = np.ones((SIZE // 4, 4), dtype, order), np.ones((SIZE // 4, 4), target_type)
    options = {
        "sigma": np.ones(scale_shape, dtype),
        "sample_weight": np.ones(SIZE // 4, np.float32),
    }
    out = np.empty_like(mean), np.empty(scale_shape, dtype)
    assert_allocates_only_results(fl.gaussian_nll, mean, target, **options)
    assert_allocates_only_results(fl.gaussian_nll_and_grad, mean, target, out=out, **options)


def test_a_recycled_result_never_overwrites_one_in_use():
    views = []
    for classes in range(1000, 1020):
        x = np.zeros((100, classes))
        fl.log_softmax(x)  # freed at once, to be recycled
        views.append(fl.softmax(x)[::2])
    for view in views:
        assert np.allclose(view, 1 / view.shape[1], rtol=1e-14, atol=0)


def test_a_large_result_can_be_resized_like_any_array():
    p = fl.softmax(np.zeros(2**16))
    for size in (2**18, 2**16 + 1, 5):
        p.resize(size, refcheck=False)
        assert (p[: 2**16] == 2.0**-16).all()
        assert not p[2**16 :].any()
