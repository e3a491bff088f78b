"""Models that the real boosters train with the objectives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl
from fastlik.boosting import cross_entropy_objective, gaussian_objective, mean_and_sigma

from .boosters import MEAN, SIGMA, WEIGHT, Y, labels


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("classes", [2, 4])
def test_cross_entropy_reproduces_the_builtin_model(booster, classes, weight):
    objective, y = cross_entropy_objective(booster.name, classes), labels(classes)
    start = np.tile(objective.starting_score(y, sample_weight=weight), (1500, 1)).squeeze()
    expected, expected_loss = booster.builtin(classes, y, weight, start)
    scores, loss = booster.native(objective, y, weight, start)
    assert abs(expected).max() > 0.5
    assert_allclose(scores, expected, atol=1e-5)
    assert loss == pytest.approx(expected_loss, abs=2e-6)


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize("classes", [None, 2, 4], ids=["Gaussian", "binary", "multiclass"])
def test_scikit_learn_interface_matches_the_native_one(booster, classes):
    if classes:
        kind, y = "Classifier", labels(classes)
        options = {"label_smoothing": 0.1, "class_weight": np.arange(1, classes + 1)}
        objective = cross_entropy_objective(booster.name, classes, **options)
    else:
        kind, y, objective = "Regressor", Y, gaussian_objective(booster.name, Y)
    scores, loss = booster.sklearn(kind, objective, y, WEIGHT)
    expected, expected_loss = booster.native(objective, y, WEIGHT)
    assert_allclose(scores, expected, atol=1e-6)
    assert loss == pytest.approx(expected_loss, abs=2e-6)
    if classes:
        logits = np.log(objective.probabilities(scores))
        assert loss == pytest.approx(
            fl.cross_entropy(logits, y, sample_weight=WEIGHT, **options), abs=2e-6
        )


def fit_gaussian(booster, y):
    objective = gaussian_objective(booster.name, y)
    scores, loss = booster.native(objective, y, rounds=80)
    return *mean_and_sigma(scores, objective.start), loss


def test_gaussian_learns_both_parameters(booster):
    mean, sigma, loss = fit_gaussian(booster, Y)
    assert np.std(mean - MEAN) < 0.4
    assert np.std(np.log(sigma / SIGMA)) < 0.25
    assert loss == pytest.approx(fl.gaussian_nll(mean, Y, sigma=sigma), abs=1e-5)


@pytest.mark.parametrize(("unit", "offset"), [(10_000, 0), (1e-6, 0), (1, 273)])
def test_gaussian_does_not_depend_on_the_units(booster, unit, offset):
    y = np.round(Y * 32) / 32  # so that float32 labels round as little as possible
    mean, sigma, loss = fit_gaussian(booster, y)
    other_mean, other_sigma, other_loss = fit_gaussian(booster, y * unit + offset)
    assert_allclose((other_mean - offset) / unit, mean, atol=1e-3)
    assert_allclose(other_sigma / unit, sigma, rtol=1e-3)
    assert other_loss == pytest.approx(loss + np.log(unit), abs=1e-4)


def test_one_outlier_does_not_blow_up_sigma(booster):
    y = Y.copy()
    y[0] = 1e4
    _, sigma, _ = fit_gaussian(booster, y)
    assert sigma.max() < 3e4
