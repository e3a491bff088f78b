"""Each likelihood as a booster's objective, and for compiled callers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik.boosting
from tests.kernels.likelihoods import each_likelihood

from .boosters import WEIGHT, X

pytestmark = each_likelihood


def draw_target(likelihood, variation):
    """The true parameters by name, the first with this variation, and targets from them."""
    first, *others = (pool[-1] / 4 for pool in likelihood.entry.values[1:])
    y = likelihood.sample(np.random.default_rng(0), first + variation, *others)
    return dict(zip(likelihood.parameters, (first + variation, *others), strict=True)), y.astype(
        "f4"
    )


def objective_for(likelihood, library, y):
    return getattr(fastlik.boosting, f"{likelihood}_objective")(library, y)


@pytest.mark.parametrize("interface", ["native", "sklearn"])
def test_a_booster_learns_and_reports_the_kernels_loss(likelihood, booster, interface):
    truth, y = draw_target(likelihood, 2 * X[:, 0].clip(-1, 1))
    objective = objective_for(likelihood, booster.name, y)
    if interface == "native":
        scores, metric = booster.native(objective, y, WEIGHT)
    else:
        scores, metric = booster.sklearn("Regressor", objective, y, WEIGHT)
    best, found, constant = (
        likelihood.nll(target=y, sample_weight=WEIGHT, **parameters)
        for parameters in (truth, objective.parameters(scores), objective.parameters(0 * scores))
    )
    assert metric == pytest.approx(found, abs=1e-5)
    assert found - best < (constant - best) / 2


@pytest.mark.parametrize("order", "CF")
def test_derivatives_are_the_gradient_and_the_fisher_information(isa, likelihood, order):
    pytest.importorskip("lightgbm")
    y = draw_target(likelihood, np.zeros(200_003))[1]
    objective = objective_for(likelihood, "lightgbm", y)
    scores = np.zeros((len(y), objective.outputs), order=order)
    gradient, hessian = objective.derivatives(scores, y, None)
    assert_allclose(gradient.mean(axis=0, dtype=float), 0, atol=1e-3)  # it starts at the optimum
    assert_allclose(hessian[0], gradient.var(axis=0, dtype=float), rtol=0.05)

    scores += np.random.default_rng(1).uniform(-1, 1, scores.shape)
    step = 1e-6 * np.eye(objective.outputs)[:, None]
    above, below = (
        [likelihood.nll(target=y, reduction="none", **objective.parameters(s)) for s in moved]
        for moved in (scores + step, scores - step)
    )
    expected = np.subtract(above, below).T / 2e-6
    assert_allclose(objective.derivatives(scores, y, None)[0], expected, rtol=1e-4, atol=1e-4)


def test_a_booster_refuses_a_bad_target(likelihood):
    pytest.importorskip("lightgbm")
    y = draw_target(likelihood, np.zeros(50))[1]
    objective = objective_for(likelihood, "lightgbm", y)
    for y[33] in likelihood.entry.bad_targets:
        with pytest.raises(ValueError, match=r"y\[33\] is"):
            objective_for(likelihood, "lightgbm", y)
        with pytest.raises(ValueError, match=r"y\[33\] is"):
            objective.derivatives(np.zeros((50, objective.outputs)), y, None)


def test_numba_and_so_cython(likelihood):
    fln = pytest.importorskip("fastlik.numba")
    given = likelihood.draw(37, 37, 37, 1, dtype=np.float32)
    parameters = tuple(given[name] for name in likelihood.parameters)
    gradients = tuple(map(np.empty_like, parameters))
    status, loss = fln.nll(likelihood.name, parameters, given["target"], gradients)
    expected = likelihood.nll_and_grad(**given)
    assert (status, loss) == (fln.Status.OK, expected[0])
    assert_array_equal(np.hstack(gradients), np.hstack(expected[1:]))
    for name in ("no such", "two_class"):
        assert fln.nll(name, parameters, given["target"], gradients)[0] == fln.Status.BAD_OPTION
    for given["target"][3] in likelihood.entry.bad_targets:
        status = fln.nll(likelihood.name, parameters, given["target"], gradients)[0]
        assert status == fln.Status.BAD_TARGET
