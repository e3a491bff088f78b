"""Whole fits and a linear loss on each instruction set, small enough to run under an emulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl
from tests.train.models import data, reference_outputs, unfitted


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_classifier_learns(isa, set_threads, dtype):
    """On 128-bit vectors its middle layer goes to BLAS, and the others do not."""
    set_threads(2)
    x, y = data("categorical", 192)
    model = unfitted("categorical", hidden=(130, 120), dtype=dtype).fit(x, y, epochs=6)
    assert model.evaluate(x, y)["error_rate"] < 0.15
    expected = fl.softmax(reference_outputs(model.weights, x))
    found = model.predict_proba(np.asfortranarray(x))
    assert_allclose(found, expected, rtol=0, atol=100 * np.finfo(dtype).eps)


def test_an_ensemble_of_gaussians_learns_and_has_its_gradient(isa):
    x, y = data("heteroscedastic")
    model = unfitted("heteroscedastic", 2, activation="tanh", dtype="float64").fit(x, y, epochs=60)
    low, high = model.predict_interval(x)
    assert 0.8 < np.mean((low < y) & (y < high)) < 0.99
    assert model.log_likelihood(x, y).mean() > -3.2  # ignoring x scores -4.4
    step = 1e-7 * x.std(axis=0)
    change = model.log_likelihood(x - step, y) - model.log_likelihood(x + step, y)
    assert_allclose(model.input_gradient(x, y) @ step, change / 2, rtol=1e-5, atol=1e-13)


def test_the_linear_cross_entropy(isa):
    rng = np.random.default_rng(0)
    hidden, weight = (rng.standard_normal((rows, 13), np.float32) for rows in (21, 530))
    labels = rng.integers(530, size=21)
    loss, g = fl.cross_entropy_and_grad(hidden.astype(float) @ weight.T, labels)
    results = fl.linear_cross_entropy_and_grad(hidden, weight, labels)
    for found, expected in zip(results[:3], (loss, g @ weight, g.T @ hidden), strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
