"""How `fit` behaves: epochs, validation, weights, seeds, awkward data and divergence."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl
from fastlik.train.fit import progress
from tests.train.models import (
    Poisson,
    alone_and_mixed,
    assert_same_model,
    data,
    each_kind,
    fitted,
    unfitted,
)


class Spy(Poisson):
    """Notes each call's targets, which the tests make the records' numbers."""

    def __init__(self):
        self.calls = []

    def loss_and_grad(self, output, y):
        self.calls.append(y.tolist())
        return np.zeros(len(y)), np.zeros_like(output)


def calls_in_fit(records, size=None, **options):
    """Less the calls that examine the gradient, and compare the untrained loss with the trained."""
    model = fl.MLP(Spy(), hidden=(3,))
    model = model if size is None else fl.Ensemble(model, size, bootstrap=True)
    model.fit(np.arange(records), np.arange(records), **options)
    return model.likelihood.calls[5:-1]


def test_each_epoch_is_one_shuffled_pass():
    calls = calls_in_fit(50, epochs=3, batch_size=20, validation=None)
    assert [len(call) for call in calls] == [20, 20, 10] * 3
    epochs = np.concatenate(calls).reshape(3, 50)
    assert_array_equal(np.sort(epochs), [np.arange(50)] * 3)
    assert (epochs[0] != epochs[1]).any()


@pytest.mark.parametrize(
    ("records", "share", "held"), [(1000, 0.1, 100), (150, 0.1, 30), (31, 0.1, 10), (100, 0.5, 50)]
)
def test_the_validation_share(records, share, held):
    train, validation = calls_in_fit(records, epochs=1, batch_size=records, validation=share)
    assert len(validation) == held
    assert sorted(train + validation) == list(range(records))


def test_the_bootstrap_resamples_after_the_split():
    train, validation = calls_in_fit(300, size=1, epochs=1, batch_size=300)
    assert len(train) == 270 > len(set(train))
    assert len(set(validation)) == 30
    assert not set(train) & set(validation)


@each_kind
def test_the_best_epoch_is_kept(kind):
    (x, y), held_out = data(kind, 40, 30), data(kind, 100, 30, seed=1)
    y[::2] = y[::-2]  # noise to overfit
    model = unfitted(kind).fit(x, y, epochs=300, validation=held_out)
    scores = model.history["validation"]
    assert len(scores) == len(model.history["train"]) == 300
    assert max(scores) > scores[-1]
    assert model.evaluate(*held_out)["log_likelihood"] == pytest.approx(max(scores), rel=1e-6)


@each_kind
def test_the_training_history_is_the_log_likelihood_in_raw_units(kind):
    x, y = data(kind)
    model = unfitted(kind).fit(x, y, epochs=2, learning_rate=1e-9, validation=None)
    expected = model.evaluate(x, y)["log_likelihood"]
    assert model.history == {"train": pytest.approx([expected] * 2, rel=1e-5), "validation": []}


def test_training_stops_by_itself_once_it_overfits():
    x, y = data("gaussian", 100, 30)
    stopped = unfitted("gaussian").fit(x, y).history
    unstopped = unfitted("gaussian").fit(x, y, validation=None).history
    assert len(stopped["train"]) < len(unstopped["train"]) / 2


@each_kind
@alone_and_mixed
def test_every_fit_starts_afresh_from_the_seed(kind, size):
    model, x, y = fitted(kind, size)
    again = unfitted(kind, size).fit(*data(kind, 50, 3), epochs=2).fit(x, y, epochs=10)
    assert_same_model(model, again, x, y)
    other = fitted(kind, size, seed=1)[0]
    assert (other.log_likelihood(x, y) != model.log_likelihood(x, y)).any()


@each_kind
def test_weights_equal_repeats(kind):
    x, y = data(kind)
    counts = np.arange(len(x)) % 4
    options = {"epochs": 20, "batch_size": 1000, "validation": None}
    weighted = unfitted(kind, dtype="float64").fit(x, y, sample_weight=counts * 1e200, **options)
    repeated = unfitted(kind, dtype="float64")
    repeated.fit(x.repeat(counts, axis=0), y.repeat(counts, axis=0), **options)
    assert_allclose(weighted.log_likelihood(x, y), repeated.log_likelihood(x, y), atol=1e-8)
    assert_allclose(weighted.history["train"], repeated.history["train"])


@pytest.mark.parametrize("light", [1e-100, 1e-200, 1e-320])
def test_negligible_weights_act_as_zeros(light):
    x, y = data("gaussian")
    is_heavy = np.arange(len(x)) < 150
    x[:, 2] = ~is_heavy  # a column that varies only among the light records
    model = unfitted("gaussian").fit(x, y, epochs=100, sample_weight=np.where(is_heavy, 1, light))
    assert model.log_likelihood(x, y)[is_heavy].mean() > -2.95  # the true model has -2.8


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**-40, 2.0**40, 2.0**600])
def test_units_do_not_matter(factor):
    x, y = data("heteroscedastic")
    model = unfitted("heteroscedastic").fit(x * factor, y * factor, epochs=100)
    score = model.log_likelihood(x * factor, y * factor).mean() + np.log(factor)
    assert score == pytest.approx(-2.8, abs=0.15)  # the noise's sigma is 4


def test_large_offsets_keep_their_digits_in_float32():
    seconds = np.arange(300)
    model = fl.MLP(fl.Gaussian(), hidden=())
    model.fit(1_700_000_000_000 + seconds, 1e12 + 2.0 * seconds, validation=None)
    assert_allclose(model.predict(1_700_000_000_000 + seconds) - 1e12, 2.0 * seconds, atol=1e-3)


@each_kind
def test_a_constant_column_is_ignored(kind):
    x, y = data(kind)
    x[:, 2] = 0.1
    model = unfitted(kind).fit(x, y, epochs=5)
    assert_array_equal(model.predict(x + np.eye(5)[2]), model.predict(x))


@alone_and_mixed
@pytest.mark.parametrize("kind", ["gaussian", "heteroscedastic"])
@pytest.mark.parametrize("value", [0.0, -7.3])
@pytest.mark.parametrize("options", [{}, {"validation": None}], ids=str)
@pytest.mark.parametrize("hidden", [(), (8,)], ids=str)
def test_a_constant_target(size, kind, value, options, hidden):
    x, y = data(kind, 70)[0], np.full(70, value)
    model = unfitted(kind, size, hidden=hidden).fit(x, y, **options)
    assert_allclose(model.predict(x), y, rtol=0, atol=1e-8)
    assert 0 < model.predict_sigma(x).min() <= model.predict_sigma(x).max() < 1e-8
    assert np.isfinite([model.log_likelihood(x, y), *model.predict_interval(x)]).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_class_with_one_record_is_learned(seed):
    x, y = np.r_[np.zeros(20), np.ones(20), -3], [0] * 20 + [1] * 20 + [2]
    model = fl.MLP(fl.Categorical(), seed=seed).fit(x, y, validation=0.9)
    assert_array_equal(model.predict([0, 1, -3]), [0, 1, 2])


@each_kind
@alone_and_mixed
@pytest.mark.parametrize("records", [1, 2, 3, 7])
def test_fewer_records_than_a_batch(kind, size, records):
    x, y = data(kind, records)
    model = unfitted(kind, size).fit(x, y, epochs=30, batch_size=10**12)
    assert model.predict(x).shape == y.shape
    assert np.isfinite(model.log_likelihood(x, y)).all()


@each_kind
@alone_and_mixed
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("validation", [None, 0.1])
@pytest.mark.parametrize("rate", [1e4, 1e30, 1e300])
@pytest.mark.filterwarnings("ignore:.*encountered in")  # in the Poisson's own exp
def test_divergence_raises_and_leaves_no_model(kind, size, optimizer, validation, rate):
    model = unfitted(kind, size)
    options = {"optimizer": optimizer, "learning_rate": rate, "validation": validation}
    with pytest.raises(FloatingPointError, match="lower learning_rate"):
        model.fit(*data(kind), epochs=3, **options)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(data(kind)[0])


def test_a_linear_fit_that_has_not_converged_warns(monkeypatch):
    monkeypatch.setattr("fastlik.train.fit.lbfgs.MAX_ITERATIONS", 2)
    with pytest.warns(RuntimeWarning, match="had not converged") as caught:
        unfitted("categorical", hidden=()).fit(*data("categorical"), validation=None)
    assert caught[0].filename == __file__


class Terminal(io.StringIO):
    def isatty(self):
        return True


@alone_and_mixed
@pytest.mark.parametrize(
    ("stream", "wanted", "delay", "is_shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 600, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 600, True),
    ],
)
def test_the_progress_bar(monkeypatch, size, stream, wanted, delay, is_shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    unfitted("gaussian", size).fit(*data("gaussian"), epochs=3, progress=wanted)
    shown = sys.stderr.getvalue()
    assert ("100%" in shown and "validation" in shown) if is_shown else not shown
