"""A linear model converges by default, and a fit that cannot converge says why."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl
from tests.train.models import Poisson, data, each_seed, line, unfitted

pytestmark = pytest.mark.filterwarnings("error")


@each_seed
def test_nearly_dependent_columns_give_least_squares(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3000, 1)) + 1e-3 * rng.standard_normal((3000, 6))
    y = 1e3 * (x[:, 0] - x[:, 1]) + 0.1 * rng.standard_normal(3000)
    model, design = fl.MLP(fl.Gaussian(), (), seed=seed).fit(x, y), np.c_[x, np.ones(3000)]
    assert_allclose(model.predict(x), design @ np.linalg.lstsq(design, y)[0], atol=2e-3)


@each_seed
def test_a_linear_model_with_nearly_as_many_columns_as_records_is_penalised(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((1060, 55))
    y = x[:, 0] + rng.standard_normal(1060)
    model = fl.MLP(fl.Gaussian(), (), seed=seed).fit(x[:60], y[:60])
    assert model.evaluate(x[60:], y[60:])["squared_error"] < 3  # least squares has about 12


@each_seed
@pytest.mark.parametrize("hidden", [(), (64, 64)], ids=str)
def test_separable_classes_warn_only_without_validation(seed, hidden):
    x = line(200, seed)[0]
    x[:, 0] += 0.2 * np.sign(x[:, 0])
    model = fl.MLP(fl.Categorical(), hidden, seed=seed).fit(x, x[:, 0] > 0)
    with pytest.warns(RuntimeWarning, match="classes are separable") as caught:
        model.fit(x, x[:, 0] > 0, validation=None)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("kind", "cause"), [("categorical", "separable"), ("poisson", "no maximum")]
)
def test_a_category_with_no_events_warns(kind, cause):
    x, y = data("poisson", 500)
    y, is_empty = y > 2 if kind == "categorical" else y, np.arange(500) < 10
    unfitted(kind, hidden=()).fit(np.c_[x, is_empty], y, validation=None)
    with pytest.warns(RuntimeWarning, match=cause):
        unfitted(kind, hidden=()).fit(np.c_[x, is_empty], y * ~is_empty, validation=None)


class Laplace(Poisson):
    """A location and a log scale. The loss has a kink, and `factors` spoil the gradient."""

    def __init__(self, factors):
        self.factors = factors

    def n_outputs(self, y):
        return 2

    def loss_and_grad(self, output, y):
        precision = np.exp(-output[:, 1])
        z = (output[:, 0] - y) * precision
        return abs(z) + output[:, 1], np.c_[np.sign(z) * precision, 1 - abs(z)] * self.factors


@each_seed
@pytest.mark.parametrize(("factors", "output"), [([-1, 1], 0), ([1, 2], 1), ([1, 0], 1)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gradient_that_disagrees_with_its_loss_warns(seed, factors, output, dtype):
    x, y = line(100, seed)
    fl.MLP(Laplace([1, 1]), dtype=dtype).fit(x, y, epochs=1)
    with pytest.warns(RuntimeWarning, match=f"disagrees with its loss.* output {output}") as caught:
        fl.MLP(Laplace(factors), dtype=dtype).fit(x, y, epochs=1)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("factor", [1, 1e3, 1e6])
def test_a_right_gradient_does_not_warn_whatever_the_size_of_its_loss(factor):
    x, y = data("poisson")
    assert len(fl.MLP(Poisson()).fit(x, y * factor, epochs=1).history["train"]) == 1


@each_seed
def test_a_relation_that_is_slow_to_show_is_not_regularised_away(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (2500, 4))
    y = (x > 0).sum(axis=1) % 2
    model = fl.MLP(fl.Categorical(), seed=seed).fit(x[:1500], y[:1500])
    assert model.evaluate(x[1500:], y[1500:])["error_rate"] < 0.12
