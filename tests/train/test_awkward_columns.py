"""Sentinels, heavy tails and rounding noise in `X`, under default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl
from tests.train.models import alone_and_mixed, each_seed, line, reference_outputs, unfitted


def rmse(model, x, y):
    return np.sqrt(model.evaluate(x, y)["squared_error"])


@each_seed
@pytest.mark.parametrize(
    ("value", "count"), [(99999, 1), (-3.4e38, 1), (1e300, 3), (-999, 100), (-999, 600)]
)
def test_a_sentinel_does_not_cost_its_column(seed, value, count):
    x, y = line(1000, seed)
    x[:count, 0] = value
    model = fl.MLP(fl.Gaussian(), seed=seed).fit(x, y)
    assert rmse(model, *line(1000, 99)) < (0.15 if count < 100 else 0.3)  # 2 without the column


@each_seed
def test_mistyped_values_do_not_cost_a_column_of_flags(seed):
    rng = np.random.default_rng(seed)
    flags = rng.integers(2, size=1000).astype(float)
    y = flags + 0.1 * rng.standard_normal(1000)
    flags[:8] = rng.uniform(1e3, 1e5, 8)
    assert_allclose(
        fl.MLP(fl.Gaussian(), seed=seed).fit(flags, y).predict([0, 1]), [0, 1], atol=0.05
    )


@each_seed
@pytest.mark.parametrize("form", [np.asarray, np.round], ids=["reals", "counts"])
def test_a_heavy_tail_does_not_hide_the_body(seed, form):
    x = form(np.exp(3 * np.random.default_rng(seed).standard_normal(6000)))
    model = fl.MLP(fl.Categorical(), seed=seed).fit(x[:2000], x[:2000] > 1)
    assert model.evaluate(x[2000:], x[2000:] > 1)["error_rate"] < 0.01


@each_seed
def test_a_target_that_is_linear_in_a_heavy_tail_is_followed_there(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[np.exp(1.5 * rng.standard_normal(6000)), rng.standard_normal(6000)]
    y = x.sum(axis=1) + 0.5 * rng.standard_normal(6000)
    assert rmse(fl.MLP(fl.Gaussian(), seed=seed).fit(x[:3000], y[:3000]), x[3000:], y[3000:]) < 0.6


@each_seed
@pytest.mark.parametrize("hidden", [(), (64, 64)], ids=str)
@pytest.mark.parametrize("pair", [(0.3, 0.1 + 0.2), (1, float(np.float32(1 - 1e-7)))], ids=str)
def test_a_column_that_is_constant_but_for_rounding_is_ignored(seed, hidden, pair):
    x, y = line(500, seed)
    x = np.c_[x, np.resize(pair, 500)]
    model = fl.MLP(fl.Gaussian(), hidden, seed=seed).fit(x, y)
    assert rmse(model, x.astype("float32"), y) < 0.12
    assert_array_equal(model.predict(x + np.eye(3)[2]), model.predict(x))


@pytest.mark.parametrize(("start", "step"), [(1.7e9, 1e-3), (1.7e12, 1), (1.7e18, 1e4)])
def test_timestamps_are_not_taken_for_rounding(start, step):
    ticks = np.arange(600)
    y = np.sin(ticks / 100)
    assert rmse(fl.MLP(fl.Gaussian()).fit(start + step * ticks, y), start + step * ticks, y) < 0.05


@alone_and_mixed
def test_transform_changes_only_far_values_and_is_what_weights_act_on(size):
    x, y = line(300, 0)
    model = unfitted("gaussian", size, dtype="float64").fit(x, y, epochs=5)
    assert_array_equal(model.transform(x.astype("f4")), x.astype("f4").astype("f8"), strict=True)
    far = np.array([[1e3, 0.25], [-1e9, 1e30]])
    seen = model.transform(far)
    assert seen[0, 1] == 0.25
    assert 5 < seen[0, 0] < -seen[1, 0] < seen[1, 1] < 100
    outputs = [
        reference_outputs(each, seen) for each in (model.weights if size else [model.weights])
    ]
    assert_allclose(model.predict(far), np.mean(outputs, axis=0)[:, 0])


def test_a_linear_model_is_linear_however_far():
    x, y = line(300, 0)
    model = fl.MLP(fl.Gaussian(), hidden=(), dtype="float64").fit(x, y)
    ((w, b),) = model.weights
    assert_array_equal(model.transform(1e6 * x), 1e6 * x)
    assert_allclose(model.predict(1e6 * x), 1e6 * x @ w[:, 0] + b)
