"""A fitted model's numbers, against closed forms, SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import fastlik as fl
from tests.train.models import (
    Poisson,
    alone_and_mixed,
    data,
    each_kind,
    fitted,
    reference_outputs,
    separable,
    unfitted,
)

GAUSSIANS = ["gaussian", "vector", "heteroscedastic", "heteroscedastic vector"]


@each_kind
@alone_and_mixed
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_input_gradient_passes_finite_differences(kind, size, activation):
    model, x, y = fitted(kind, size, activation=activation, dtype="float64")
    gradient = model.input_gradient(x, y)
    for column, step in enumerate(np.diag(1e-7 * x.std(axis=0))):
        change = model.log_likelihood(x - step, y) - model.log_likelihood(x + step, y)
        assert_allclose(gradient[:, column] * step[column], change / 2, rtol=1e-5, atol=1e-13)


@each_kind
@pytest.mark.parametrize("hidden", [(), (12, 7)], ids=str)
def test_weights_act_on_raw_inputs_and_give_raw_units(kind, hidden):
    model, x, y = fitted(kind, hidden=hidden, dtype="float64")
    output = reference_outputs(model.weights, model.transform(x))
    if kind == "categorical":
        log_p = log_softmax(output, axis=1)
        assert_allclose(model.predict_proba(x), np.exp(log_p))
        assert_array_equal(model.predict(x), model.classes[log_p.argmax(axis=1)])
        assert_allclose(model.log_likelihood(x, y), log_p[y[:, None] == model.classes], atol=1e-12)
    elif kind == "poisson":
        assert_allclose(model.predict(x), np.exp(output[:, 0]))
    else:
        if "heteroscedastic" in kind:
            output, log_sigma = np.hsplit(output, 2)
            assert_allclose(model.predict_sigma(x), np.exp(log_sigma).reshape(y.shape))
        assert_allclose(model.predict(x), output.reshape(y.shape), strict=True)


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_gaussian_results_are_in_the_targets_units(kind):
    model, x, y = fitted(kind)
    distribution = norm(model.predict(x), model.predict_sigma(x))
    expected = distribution.logpdf(y).reshape(len(y), -1).sum(axis=1)
    assert_allclose(model.log_likelihood(x, y), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(model.predict_interval(x, 0.8), distribution.interval(0.8))
    squared_error = np.square(y - distribution.mean()).sum() / len(y)
    assert model.evaluate(x, y) == pytest.approx(
        {"log_likelihood": expected.mean(), "squared_error": squared_error}
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-7)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_linear_gaussian_is_least_squares(dtype, tolerance, is_weighted):
    x, y = load_diabetes(return_X_y=True, scaled=False)
    x, y = np.c_[x, x[:, 0] ** 2], np.c_[y, np.sqrt(y)]
    weight = np.arange(len(y)) % 4.0 if is_weighted else np.ones(len(y))
    model = fl.MLP(fl.Gaussian(), hidden=(), dtype=dtype)
    model.fit(x, y, validation=None, sample_weight=weight if is_weighted else None)
    design, root = np.c_[x, np.ones(len(x))], np.sqrt(weight)[:, None]
    expected = np.linalg.lstsq(design * root, y * root, rcond=None)[0]
    assert_allclose(np.vstack(model.weights[0]), expected, rtol=tolerance)
    variance = np.average((y - design @ expected) ** 2, axis=0, weights=weight)
    assert_allclose(model.predict_sigma(x[:1])[0], np.sqrt(variance), rtol=tolerance)


def test_a_linear_categorical_is_logistic_regression():
    x, y = data("categorical", 500)
    x[:, :2] += np.random.default_rng(1).normal(size=(500, 2)) * x[:, :2].std(axis=0)
    model = fl.MLP(fl.Categorical(), hidden=()).fit(x, y, validation=None)
    expected = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-12).fit(x, y)
    assert_allclose(model.predict_proba(x), expected.predict_proba(x), atol=2e-6)


def test_a_linear_model_with_a_users_likelihood_is_its_glm():
    x, y = data("poisson")
    y = y * 1000  # so far from the start that the line search overflows
    model = fl.MLP(Poisson(), hidden=(), dtype="float64").fit(x, y, validation=None)
    expected = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8).fit(x, y)
    assert_allclose(model.predict(x), expected.predict(x), rtol=1e-6)


def test_a_linear_heteroscedastic_fit_is_plain_maximum_likelihood():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 400)
    y = rng.normal(3.0 * x, 0.1 + 2 * x)
    model = fl.MLP(fl.Gaussian(heteroscedastic=True), hidden=()).fit(x, y, validation=None)
    groups = [y[x == 0], y[x == 1]]
    assert_allclose(model.predict([0, 1]), [group.mean() for group in groups], atol=1e-6)
    assert_allclose(model.predict_sigma([0, 1]), [group.std() for group in groups], rtol=1e-5)


@pytest.mark.parametrize("kind", ["gaussian", "vector"])
def test_without_validation_sigma_is_the_root_mean_squared_residual(kind):
    x, y = data(kind)
    model = unfitted(kind).fit(x, y, epochs=5, validation=None)
    residual = np.sqrt(np.mean((y - model.predict(x)) ** 2, axis=0))
    assert_allclose(model.predict_sigma(x), np.broadcast_to(residual, y.shape), rtol=1e-9)


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_with_validation_sigma_fits_its_residuals(kind):
    (x, y), (x_held, y_held) = data(kind), data(kind, seed=1)
    model = unfitted(kind).fit(x, y, epochs=5, validation=(x_held, y_held))
    z = (y_held - model.predict(x_held)) / model.predict_sigma(x_held)
    assert_allclose(np.mean(z**2, axis=0), 1, rtol=1e-6)


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_an_ensemble_is_the_mixture_of_its_gaussians(kind):
    ensemble, x, y = fitted(kind, 4)
    x[:20] *= 30  # where the members disagree by many sigmas
    means = np.array([member.predict(x) for member in ensemble.members])
    sigmas = np.array([member.predict_sigma(x) for member in ensemble.members])
    assert_allclose(ensemble.predict(x), means.mean(axis=0))
    assert_allclose(ensemble.spread(x), means.std(axis=0))
    assert_allclose(ensemble.predict_sigma(x) ** 2, np.mean(sigmas**2, axis=0) + means.var(axis=0))
    for limit, share in zip(ensemble.predict_interval(x, 0.98), (0.01, 0.99), strict=True):
        assert_allclose(norm.cdf(limit, means, sigmas).mean(axis=0), share, rtol=1e-6)
    each = norm.logpdf(y, means, sigmas).reshape(4, len(y), -1).sum(axis=2)
    assert_allclose(ensemble.log_likelihood(x, y), logsumexp(each, axis=0, b=1 / 4), rtol=1e-7)


def test_an_ensemble_is_the_mixture_of_its_categoricals():
    ensemble, x, y = fitted("categorical", 4, dtype="float64")
    each = np.array([member.predict_proba(x) for member in ensemble.members])
    p = each.mean(axis=0)
    assert_allclose(ensemble.predict_proba(x), p)
    assert_allclose(ensemble.spread(x), each.std(axis=0))
    assert ensemble.spread(x).min() > 0
    assert ensemble.evaluate(x, y) == pytest.approx(
        {
            "log_likelihood": np.log(p[y[:, None] == ensemble.classes]).mean(),
            "error_rate": np.mean(ensemble.classes[p.argmax(axis=1)] != y),
        }
    )


@separable
@pytest.mark.parametrize("tosses", [4, 4000])
def test_a_bootstraps_spread_is_the_standard_error(tosses):
    coin = fl.MLP(fl.Categorical(), hidden=())
    x, y = np.zeros((tosses, 1)), np.arange(tosses) % 4 > 0
    ensemble = fl.Ensemble(coin, 100, bootstrap=True).fit(x, y, validation=None)
    assert_allclose(coin.fit(x, y, validation=None).predict_proba(x[:1]), [[0.25, 0.75]], rtol=1e-6)
    assert_allclose(ensemble.spread(x[:1]), np.sqrt(0.25 * 0.75 / tosses), rtol=0.2)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_defaults_learn_digits(optimizer):
    x, y = load_digits(return_X_y=True)
    held = np.arange(len(y)) % 4 == 0
    model = fl.MLP(fl.Categorical()).fit(x[~held], y[~held], optimizer=optimizer)
    score = model.evaluate(x[held], y[held])
    assert score["error_rate"] < 0.04
    assert score["log_likelihood"] > -0.15


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_defaults_learn_a_sigma_that_varies(optimizer):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 6000)
    truth = norm(1e4 * np.sin(2 * x), 1e3 * np.exp(x / 2))
    y = truth.rvs(random_state=rng)
    model = fl.MLP(fl.Gaussian(heteroscedastic=True)).fit(x[:2000], y[:2000], optimizer=optimizer)
    assert model.log_likelihood(x, y)[2000:].mean() > truth.logpdf(y)[2000:].mean() - 0.05
    low, high = model.predict_interval(x[2000:])
    assert 0.86 < np.mean((low < y[2000:]) & (y[2000:] < high)) < 0.94
