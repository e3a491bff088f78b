"""Each gradient is the derivative of the kernel's own loss; the oracle plays no part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl

from .arrays import REDUCTIONS, SCALE_FORMS, labels_for, normal, positive

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.parametrize("reduction", REDUCTIONS)]


def assert_is_derivative(grad, loss_at, x, step=1e-5):
    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [np.sum(loss_at(x + h) - loss_at(x - h)) / (2 * step) for h in steps]
    assert_allclose(grad, np.reshape(slopes, x.shape), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((4, 3), 1), ((3, 40), 1), ((3, 4, 2), 1)], ids=str)
def test_cross_entropy(reduction, soft, weighted, shape, axis):
    x = normal(shape, np.float64)
    target = positive(shape) / shape[axis] if soft else labels_for(x, axis)
    target[1] = 0 if soft else -100
    options = {"axis": axis, "reduction": reduction}
    if weighted:
        options |= {
            "sample_weight": positive(shape[0]) - (reduction != "mean"),
            "class_weight": positive(shape[axis]),
            "label_smoothing": 0.2,
        }
    _, grad = fl.cross_entropy_and_grad(x, target, **options)
    assert_is_derivative(grad, lambda x: fl.cross_entropy(x, target, **options), x)


@pytest.mark.parametrize("form", SCALE_FORMS)
@pytest.mark.parametrize("shapes", [((4, 3), (4, 3)), ((3,), (4, 1)), ((4, 3), ())], ids=str)
def test_gaussian_nll(reduction, form, shapes):
    mean, scale = normal(shapes[0], np.float64, spread=1), positive(shapes[1])
    target = normal((4, 3), np.float64, spread=1, seed=5)
    options = {"reduction": reduction, "sample_weight": positive(4) - (reduction != "mean")}

    def loss_at(mean, scale):
        return fl.gaussian_nll(mean, target, **{form: scale}, **options)

    _, d_mean, d_scale = fl.gaussian_nll_and_grad(mean, target, **{form: scale}, **options)
    assert_is_derivative(d_mean, lambda mean: loss_at(mean, scale), mean)
    assert_is_derivative(d_scale, lambda scale: loss_at(mean, scale), scale)
