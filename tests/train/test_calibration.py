"""By default, sigma can be believed: on few records, copies, outliers and far inputs."""

import numpy as np
import pytest

import fastlik as fl
from tests.train.models import alone_and_mixed, each_seed, line, unfitted

either_sigma = pytest.mark.parametrize("heteroscedastic", [False, True])


def coverage(model, x, y):
    low, high = model.predict_interval(x)
    return np.mean((low <= y) & (y <= high))


@either_sigma
@pytest.mark.parametrize("records", [12, 20, 30, 50])
def test_intervals_cover_on_few_records(heteroscedastic, records):
    models = (
        fl.MLP(fl.Gaussian(heteroscedastic), seed=seed).fit(*line(records, 100 + seed, noise=1))
        for seed in range(40)
    )
    assert 0.87 < np.mean([coverage(model, *line(2000, 99, noise=1)) for model in models]) < 0.93


@either_sigma
@pytest.mark.parametrize("copies", [3, 5, 30])
def test_copies_of_a_record_do_not_leak_into_validation(heteroscedastic, copies):
    covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((2200, 8))
        y = x[:, 0] + rng.standard_normal(2200)
        model = fl.MLP(fl.Gaussian(heteroscedastic), seed=seed)
        model.fit(x[:200].repeat(copies, axis=0), y[:200].repeat(copies))
        covered.append(coverage(model, x[200:], y[200:]))
    assert 0.84 < np.mean(covered) < 0.95


@either_sigma
@pytest.mark.parametrize("outlier", [100, -1e6])
def test_one_wild_target_gives_the_same_sigma_whatever_the_seed(heteroscedastic, outlier):
    x, y = line(1000, 0)
    y[0] = outlier
    for seed in range(12):  # it is held out for some
        model = fl.MLP(fl.Gaussian(heteroscedastic), seed=seed).fit(x, y)
        assert 0.075 < np.median(model.predict_sigma(x)) < 0.13


@each_seed
@alone_and_mixed
@pytest.mark.parametrize("hidden", [(), (64, 64)], ids=str)
def test_sigma_outside_the_data_is_neither_smaller_nor_absurd(seed, size, hidden):
    x, y = line(600, seed)
    y += np.exp(x[:, 0]) * np.random.default_rng(seed).standard_normal(600)
    model = unfitted("heteroscedastic", size, hidden=hidden, seed=seed).fit(x, y)
    far = [[value, 0] for value in (-1e9, -999, -8, 8, 9999, 1e9)]
    for member in model.members if size else [model]:
        inside, outside = member.predict_sigma(x), member.predict_sigma(far)
        assert 0.9999 * inside.min() < outside.min() <= outside.max() < 10.001 * inside.max()
