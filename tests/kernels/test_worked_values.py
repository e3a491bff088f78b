"""Answers that can be worked out by hand, most of which other libraries have got wrong."""

import math

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl

pytestmark = pytest.mark.usefixtures("isa")
LN2 = math.log(2)
TINY = 2.0611536e-9


@pytest.mark.parametrize(
    ("logits", "target", "options", "loss", "grad"),
    [
        ([20, 0], 0, {}, TINY, [-TINY, TINY]),
        ([1e8, 1e8], 1, {}, LN2, [0.5, -0.5]),
        ([0, -inf, 0], 0, {}, LN2, [-0.5, 0, 0.5]),
        ([0, -inf, 0], 0, {"label_smoothing": 0.3}, inf, [-0.3, -0.1, 0.4]),
        ([0, -inf, 0], 1, {}, inf, [0.5, -1, 0.5]),
        ([-inf, 0], [0.0, 1.0], {}, 0, [0, 0]),
        ([[-inf, -inf], [0, 0]], [-100, 0], {}, LN2, [[0, 0], [-0.5, 0.5]]),
        ([[0, 0]], [[3, 1]], {}, 4 * LN2, [[-1, 1]]),
    ],
)
def test_loss_and_gradient(logits, target, options, loss, grad):
    logits = np.float32(logits)
    actual, actual_grad = fl.cross_entropy_and_grad(logits, target, **options)
    assert_allclose([actual, fl.cross_entropy(logits, target, **options)], loss, rtol=1e-6)
    assert_allclose(actual_grad, grad, rtol=1e-6)


def test_logsumexp_keeps_a_tiny_term():
    assert_allclose(fl.logsumexp([0.0, -40.0]), 4.248354255291589e-18, rtol=1e-15)


def test_the_mean_of_2_to_the_25_rows_does_not_drift():
    logits, labels = np.zeros((2**25, 2), np.float32), np.zeros(2**25, np.uint8)
    assert_allclose(fl.cross_entropy(logits, labels), LN2, rtol=2.0**-23)


def test_class_weights_with_smoothing_and_an_ignored_row():
    logits = np.float32([[1, 2], [3, 0.4]])
    loss = fl.cross_entropy(logits, [-100, 1], class_weight=[0.2, 0.3], label_smoothing=0.1)
    assert_allclose(loss, 2.5404506, rtol=1e-6)


@pytest.mark.parametrize("target", [[1, 2], [[0, 1, 0], [0, 0, 1]], [[0.0, 1, 0], [0, 0, 1]]])
def test_class_weights_treat_labels_and_one_hot_rows_alike(target):
    logits = np.float32([[2.3, 2.1, 4.5], [4.2, 3.2, 5.1]])
    loss = fl.cross_entropy(logits, target, class_weight=[25, 25, 100])
    assert_allclose(loss, 0.8704835, rtol=1e-6)


def test_uint8_label_156_is_not_minus_100():
    loss = fl.cross_entropy(np.zeros(200, np.float32), np.uint8(156))
    assert_allclose(loss, math.log(200), rtol=1e-6)


def test_4096_float16_zeros():
    assert_array_equal(fl.softmax(np.zeros(4096, np.float16)), np.float16(1 / 4096))


def test_a_huge_log_sigma():
    loss, d_mean, d_scale = fl.gaussian_nll_and_grad(0.0, 1.0, log_sigma=800.0)
    assert_allclose(loss, 800.9189385332047, rtol=1e-15)
    assert (d_mean, d_scale) == (0, 1)


def test_the_gaussian_loss_is_the_whole_negative_log_density():
    loss, d_mean, d_sigma = fl.gaussian_nll_and_grad([1.0, 1.0], [5.0, 1.0], sigma=2.0)
    assert_allclose(loss, 1 + LN2 + math.log(2 * math.pi) / 2, rtol=1e-15)
    assert_allclose(d_mean, [-0.5, 0], rtol=1e-15)
    assert_allclose(d_sigma, -0.5, rtol=2e-15)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("poisson", {"log_mean": 16, "target": 8886110}, [8.91893853, 0.5205]),
        ("poisson", {"log_mean": -np.inf, "target": 0}, [0, 0]),
        ("poisson", {"log_mean": -np.inf, "target": 2}, [np.inf, -2]),
        ("poisson", {"log_mean": np.inf, "target": 2}, [np.inf, np.inf]),
        ("poisson", {"log_mean": -300, "target": 2}, [600.693147, -2]),
        ("student_t", {"log_df": 16}, [2.91893834, -1.99999932, -2.99999865, 1.96936387e-7]),
        ("student_t", {"log_df": np.inf}, [2.91893853, -2, -3, 0]),
        ("student_t", {"log_df": -np.inf}, [np.inf, -0.5, 0, -1]),
        ("student_t", {"log_scale": np.inf}, [np.inf, 0, 1, -0.19314718]),
        ("student_t", {"log_scale": -np.inf}, [np.inf, -1, -1, np.inf]),
        ("student_t", {"log_scale": -np.inf, "target": 0}, [-np.inf, 0, 1, -0.19314718]),
        ("student_t", {"location": np.inf}, [np.inf, 0, -1, np.inf]),
        (
            "student_t",
            {"log_scale": -200, "log_df": 1, "target": 1},
            [542.80631, -3.71828183, -2.71828183, 540.351191],
        ),
    ],
    ids=str,
)
def test_counts_and_heavy_tails_in_float32(isa, name, given, expected):
    if name == "student_t":
        given = {"location": 0, "target": 2, "log_scale": 0, "log_df": 0} | given
    found = getattr(fl, f"{name}_nll_and_grad")(**{k: np.float32(v) for k, v in given.items()})
    # exp(16) - 8886110 has only the digits that float32 gives exp(16).
    slack = [0, 2] if given.get("log_mean") == 16 else 1e-7 * (np.array(expected) == 0)
    for value, right, atol in zip(found, expected, slack, strict=True):
        assert np.isclose(value, right, rtol=1e-5, atol=atol), found
