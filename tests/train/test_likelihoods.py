"""Each elementwise likelihood as a model."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import fastlik as fl
from tests.kernels.likelihoods import each_likelihood
from tests.train.models import alone_and_mixed, assert_same_model, reference_outputs

pytestmark = each_likelihood


def draw(likelihood, records, seed=0):
    """X, y, and the true parameters, of which the first is linear in X."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(records, 3))
    first, *others = (pool[-1] / 4 for pool in likelihood.entry.values[1:])
    truth = [first + x @ [0.7, -0.4, 0], *others]
    return 100 + x * [1, 30, 0.1], likelihood.sample(rng, *truth), truth


def variants(likelihood):
    plain = likelihood.kind()
    return [plain, *([replace(plain, heteroscedastic=True)] if vars(plain) else [])]


@alone_and_mixed
def test_a_default_fit_comes_near_the_truth(likelihood, size):
    (x, y, _), (new_x, new_y, truth) = draw(likelihood, 3000), draw(likelihood, 5000, seed=1)
    best = -likelihood.nll(**likelihood.named(new_y, *truth))
    for each in variants(likelihood):
        model = fl.MLP(each, hidden=(16,))
        model = (fl.Ensemble(model, size) if size else model).fit(x, y)
        assert model.evaluate(new_x, new_y)["log_likelihood"] > best - 0.03
        low, high = model.predict_interval(new_x)
        assert np.mean((low < new_y) & (new_y < high)) < 0.92
        assert np.mean((low <= new_y) & (new_y <= high)) > 0.88


def test_a_linear_model_is_the_maximum_likelihood_fit(likelihood):
    x, y, (_, *others) = draw(likelihood, 1000)
    z = np.c_[(x - 100) / [1, 30, 0.1], np.ones(len(x))]

    def loss(point):
        return likelihood.nll(**likelihood.named(y, z @ point[:4], *point[4:]))

    model = fl.MLP(likelihood.kind(), (), dtype="float64").fit(x, y, validation=None)
    expected = minimize(loss, [0, 0, 0, 0, *others], tol=1e-9).fun
    assert model.evaluate(x, y)["log_likelihood"] == pytest.approx(-expected, abs=1e-8)


def test_weights_give_the_parameters_in_raw_units(likelihood):
    x, y, _ = draw(likelihood, 300)
    y = np.c_[y, 1000 * y + 5]
    model = fl.MLP(variants(likelihood)[-1], (9,), dtype="float64").fit(x, y, epochs=5)
    outputs = reference_outputs(model.weights, model.transform(x))
    parameters = np.split(outputs, len(likelihood.parameters), axis=1)
    losses = likelihood.nll(**likelihood.named(y, *parameters), reduction="none")
    assert_allclose(model.log_likelihood(x, y), -losses.sum(axis=1), rtol=1e-8)
    assert_allclose(model.predict(x), model.likelihood.mean(*parameters), rtol=1e-8)
    assert_allclose(model.predict_sigma(x) ** 2, model.likelihood.variance(*parameters), rtol=1e-8)
    for shared in parameters[model.likelihood.varying :]:
        assert not np.ptp(shared, axis=0).any()


def test_an_ensembles_interval_and_gradient_are_its_mixtures(likelihood):
    x, y, _ = draw(likelihood, 200)
    network = fl.MLP(variants(likelihood)[-1], (5,), "tanh", "float64")
    model = fl.Ensemble(network, 3).fit(x, y, epochs=3)
    inputs = model.transform(x)
    outputs = np.array([reference_outputs(each, inputs, "tanh") for each in model.weights])
    parameters = np.moveaxis(outputs, -1, 0)
    for q, end in zip((0.1, 0.9), model.predict_interval(x, 0.8), strict=True):
        assert (model.likelihood.cdf(end + 1e-7, *parameters).mean(axis=0) >= q).all()
        assert (model.likelihood.cdf(end - 1e-7, *parameters).mean(axis=0) < q).all()
    step = np.array([1e-7, 0, 0])
    slope = (model.log_likelihood(x - step, y) - model.log_likelihood(x + step, y)) / 2e-7
    assert_allclose(model.input_gradient(x, y)[:, 0], slope, rtol=1e-4, atol=1e-6)


@alone_and_mixed
def test_saving_and_pickling(likelihood, size, tmp_path):
    x, y, _ = draw(likelihood, 200)
    for each in variants(likelihood):
        model = fl.MLP(each, (5,))
        model = (fl.Ensemble(model, size) if size else model).fit(x, y, epochs=3)
        model.save(tmp_path / "model.npz")
        for copy in (fl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
            assert copy.likelihood == each
            assert_same_model(copy, model, x, y)
            assert_array_equal(copy.predict_interval(x), model.predict_interval(x))


@pytest.mark.parametrize("hidden", [(), (8,)], ids=str)
@pytest.mark.parametrize("value", [0, 1e5])
@pytest.mark.filterwarnings("ignore:.*converged")
def test_a_constant_target(likelihood, hidden, value):
    x, y = draw(likelihood, 70)[0], np.full(70, value)
    model = fl.MLP(likelihood.kind(), hidden).fit(x, y)
    assert_allclose(model.predict(x), y, rtol=1e-3, atol=1e-6)
    assert np.isfinite(model.log_likelihood(x, y)).all()


def test_a_bad_target_is_named(likelihood):
    x, y, _ = draw(likelihood, 50)
    model = fl.MLP(likelihood.kind()).fit(x, y, epochs=1)
    for y[33] in (np.nan, *likelihood.entry.bad_targets):
        for method in (model.fit, model.evaluate):
            with pytest.raises(ValueError, match=r"y\[33\] is"):
                method(x, y)
