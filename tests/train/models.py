"""Small data sets, and a model of every kind, for the trainer's tests."""

import numpy as np
import pytest

import fastlik as fl


class Poisson:
    def n_outputs(self, y):
        return 1

    def loss_and_grad(self, output, y):
        rate = np.exp(output)
        return rate[:, 0] - y * output[:, 0], rate - y[:, None]

    def predict(self, output):
        return np.exp(output[:, 0])


LIKELIHOODS = {
    "categorical": fl.Categorical(),
    "gaussian": fl.Gaussian(),
    "vector": fl.Gaussian(),
    "heteroscedastic": fl.Gaussian(heteroscedastic=True),
    "heteroscedastic vector": fl.Gaussian(heteroscedastic=True),
    "poisson": Poisson(),
}
each_kind = pytest.mark.parametrize("kind", LIKELIHOODS)
separable = pytest.mark.filterwarnings("ignore:.*classes are separable")
each_seed = pytest.mark.parametrize("seed", range(3))
alone_and_mixed = pytest.mark.parametrize("size", [None, 3], ids=["MLP", "Ensemble"])


def data(kind, records=200, features=5, seed=0):
    """Columns in unlike units, and targets that depend on the first two."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((records, features))
    x = z * np.geomspace(0.1, 30, features) + np.arange(features)
    if kind == "categorical":
        return x, np.array(["ant", "bee", "cow"])[np.digitize(z[:, 0] + z[:, 1], [-0.6, 0.6])]
    if kind == "poisson":
        return x, rng.poisson(np.exp(1 + 0.5 * z[:, 0]))
    y = 100 + z[:, :2] * [20, 0.5] + rng.standard_normal((records, 2)) * [4, 0.1]
    return x, y if "vector" in kind else y[:, 0]


def line(records, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((records, 2))
    return x, 2 * x[:, 0] - x[:, 1] + noise * rng.standard_normal(records)


def unfitted(kind, size=None, **design):
    model = fl.MLP(LIKELIHOODS[kind], **{"hidden": (12, 7), **design})
    return model if size is None else fl.Ensemble(model, size)


def fitted(kind, size=None, **design):
    x, y = data(kind)
    return unfitted(kind, size, **design).fit(x, y, epochs=10), x, y


def reference_outputs(weights, x, activation="relu"):
    for w, b in weights[:-1]:
        x = np.maximum(x @ w + b, 0) if activation == "relu" else np.tanh(x @ w + b)
    return x @ weights[-1][0] + weights[-1][1]


def assert_same_model(first, second, x, y):
    np.testing.assert_array_equal(first.predict(x), second.predict(x), strict=True)
    np.testing.assert_array_equal(first.log_likelihood(x, y), second.log_likelihood(x, y))
