"""Input as users hold it gives the result of a clean array."""

import array

import numpy as np
import pandas as pd
import pytest

import fastlik as fl

from .arrays import INTEGER_TYPES, labels_for, normal, positive
from .checks import as_tuple, bits, check_loss, check_softmaxes


class HasArray:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Subclass(np.ndarray):
    pass


def mapped(values, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, values)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    "list": lambda a, _: a.tolist(),
    "tuple of rows": lambda a, _: tuple(a),
    "pandas": lambda a, _: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "buffer": lambda a, _: memoryview(a) if a.ndim == 2 else array.array(a.dtype.char, a),
    "__array__": lambda a, _: HasArray(a),
    "subclass": lambda a, _: a.view(Subclass),
    "read-only map": mapped,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container(container, tmp_path):
    def results(hold):
        x, soft, weights = hold(normal((9, 4), float)), hold(positive((9, 4))), hold(positive(9))
        labels = hold(labels_for(normal((9, 4))))
        return [
            *fl.cross_entropy_and_grad(x, labels, class_weight=hold(positive(4))),
            *fl.cross_entropy_and_grad(x, soft, sample_weight=weights),
            *fl.gaussian_nll_and_grad(x, soft, sigma=soft, sample_weight=weights),
            *(function(x, 1) for function in (fl.softmax, fl.log_softmax, fl.logsumexp)),
        ]

    def held(values):
        return CONTAINERS[container](values, tmp_path)

    for actual, expected in zip(results(held), results(lambda a: np.asarray(held(a))), strict=True):
        assert type(actual) is type(expected)
        assert bits(actual) == bits(expected)


@pytest.mark.parametrize("other", ["int64", "float32", "bool", "Int64", "Float64"])
def test_a_data_frame_of_mixed_numeric_columns(other):
    frame = pd.DataFrame({"a": [0.5, 2.0], "b": pd.Series([1, 0], dtype=other)})
    np.testing.assert_allclose(fl.softmax(frame), fl.softmax([[0.5, 1], [2, 0]]), rtol=1e-15)


@pytest.mark.parametrize("dtype", [*INTEGER_TYPES, np.dtype(bool)], ids=str)
def test_integers_compute_in_float64(dtype):
    x = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    check_softmaxes(x)
    check_loss("cross_entropy", x, [0, 1, 3], reduction="none")
    check_loss("gaussian_nll", x, x[::-1], log_var=x[0], reduction="none")


def test_options_may_be_numpy_scalars():
    x, labels = normal((3, 4)), [0, 1, 2]
    plain = {"axis": 1, "ignore_index": 2, "label_smoothing": 0.25, "reduction": "sum"}
    wrapped = {key: np.array(value)[()] for key, value in plain.items()}
    assert fl.cross_entropy(x, labels, **wrapped) == fl.cross_entropy(x, labels, **plain)


def test_the_highest_rank_that_any_numpy_allows():
    x = normal((2, 1, 1, 1) * 8).transpose(np.random.default_rng(0).permutation(32))[..., ::-1]
    axis = x.shape.index(2)
    check_softmaxes(x, axis)
    check_loss("cross_entropy", x, labels_for(x, axis), axis=axis)
    check_loss("gaussian_nll", x, x + 1, log_sigma=x.max(axis, keepdims=True))


def test_overlapping_windows():
    x = np.lib.stride_tricks.sliding_window_view(normal(100), 40)
    check_softmaxes(x)
    check_loss("cross_entropy", x, labels_for(x))
    check_loss("gaussian_nll", x, x[::-1], log_sigma=x)


def test_a_field_of_packed_records():
    records = np.zeros((20, 7), [("flag", "u1"), ("x", "f4")])
    records["x"] = normal((20, 7))
    check_softmaxes(records["x"])
    check_loss("cross_entropy", records["x"], records["flag"][:, 0])


def test_results_are_fresh_writable_arrays():
    x = np.broadcast_to(np.float32(1), (3, 4))
    for results in (fl.softmax(x), fl.gaussian_nll_and_grad(x, x, sigma=x, reduction="none")):
        for result in as_tuple(results):
            assert result.flags.writeable
            assert 0 not in result.strides
