"""Groups, copies and weights in validation, the bootstrap and `evaluate`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlik as fl
from fastlik.train.fit.problem import Problem
from tests.train.models import data, each_kind, each_seed, fitted, unfitted


def split(x, y, groups=None, seed=0, kind="gaussian", validation=0.1, **how):
    problem = Problem(unfitted(kind)._design, x, y, None, validation, groups)
    how = {"bootstrap": False, "refits": False, **how}
    return problem.split(np.random.default_rng(seed), **how)


@each_seed
@pytest.mark.parametrize("kind", ["gaussian", "categorical"])
@pytest.mark.parametrize("count", [2, 7, 90])
@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("refits", [False, True])
def test_a_group_stays_on_one_side(seed, kind, count, bootstrap, refits):
    groups = np.array([f"subject {i % count}" for i in range(200)])
    folds = split(*data(kind), groups, seed, kind, bootstrap=bootstrap, refits=refits).folds
    assert folds
    for train, held_out in folds:
        assert len(train.rows)
        assert not set(groups[train.rows]) & set(groups[held_out.rows])


def test_the_bootstrap_draws_whole_groups():
    groups = np.arange(200) // 5
    rows = split(*data("gaussian"), groups, validation=None, bootstrap=True).train.rows
    counts = np.bincount(rows, minlength=200).reshape(40, 5)
    assert (counts == counts[:, :1]).all()
    assert counts.min() == 0 < 1 < counts.max()


def test_few_records_are_each_held_out_once_and_all_trained_on():
    found = split(*data("gaussian", 23), refits=True)
    assert_array_equal(found.train.rows, np.arange(23))
    assert sorted(np.concatenate([fold.held_out.rows for fold in found.folds])) == list(range(23))


@each_seed
def test_subjects_visits_share_a_side_though_their_targets_differ(seed):
    x, y = data("gaussian", 1000)
    ((train, held_out),) = split(x[np.arange(1000) // 5], y, seed=seed).folds
    assert not set(train.rows // 5) & set(held_out.rows // 5)


@each_seed
@pytest.mark.parametrize(("levels", "each"), [(1, 600), (4, 150), (80, 12)])
def test_categories_are_not_held_out_whole(seed, levels, each):
    level = np.arange(levels).repeat(each)
    y = level + np.random.default_rng(seed).standard_normal(len(level))
    ((train, held_out),) = split(np.eye(levels)[level], y, seed=seed).folds
    assert len(held_out.rows) == round(0.1 * len(y))
    assert len(set(level[train.rows])) == levels


@each_seed
def test_groups_keep_sigma_honest_for_new_subjects(seed):
    rng = np.random.default_rng(seed)
    subject = np.arange(400).repeat(6)
    x = rng.standard_normal((400, 8))[subject] + 0.01 * rng.standard_normal((2400, 8))
    y = x[:, 0] + rng.standard_normal(400)[subject]
    model = fl.MLP(fl.Gaussian(), seed=seed).fit(x[:1200], y[:1200], groups=subject[:1200])
    assert model.evaluate(x[1200:], y[1200:])["log_likelihood"] > -1.7  # the truth has -1.42


@each_kind
def test_weights_in_evaluate_equal_repeats(kind):
    model, x, y = fitted(kind)
    counts = np.arange(len(x)) % 4
    expected = model.evaluate(x.repeat(counts, axis=0), y.repeat(counts, axis=0))
    assert model.evaluate(x, y, sample_weight=counts * 1e200) == pytest.approx(expected)


@each_kind
def test_weights_in_a_validation_set_equal_repeats(kind):
    (x, y), counts = data(kind, seed=1), np.arange(200) % 4
    weighted, repeated = (
        unfitted(kind).fit(*data(kind), epochs=10, validation=held_out)
        for held_out in [(x, y, counts), (x.repeat(counts, axis=0), y.repeat(counts, axis=0))]
    )
    assert weighted.history["validation"] == pytest.approx(repeated.history["validation"])
    assert weighted.evaluate(x, y) == pytest.approx(repeated.evaluate(x, y))
