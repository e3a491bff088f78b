import enum

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlik as fl
from fastlik.sklearn import MLPClassifier, MLPRegressor


@parametrize_with_checks(
    [
        MLPClassifier(epochs=30),
        MLPRegressor(epochs=30),
        MLPRegressor(heteroscedastic=True, epochs=30),
    ]
)
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ == "check_sample_weight_equivalence_on_dense_data":
        # Repeats of a record could fall in different batches, or on both sides of a split.
        estimator = clone(estimator).set_params(batch_size=10_000, validation=None)
    check(estimator)


def test_the_estimator_is_the_model_with_the_same_arguments():
    x, y = load_diabetes(return_X_y=True)
    options = {"epochs": 5, "batch_size": 20, "learning_rate": 0.02, "weight_decay": 0.5}
    options |= {"optimizer": "sgd", "validation": 0.2}
    estimator = MLPRegressor((7,), "tanh", heteroscedastic=True, random_state=3, **options)
    model = fl.MLP(fl.Gaussian(heteroscedastic=True), (7,), "tanh", "float64", seed=3)
    mean, sigma = estimator.fit(x, y).predict(x, return_std=True)
    np.testing.assert_array_equal(mean, model.fit(x, y, **options).predict(x))
    np.testing.assert_array_equal(sigma, model.predict_sigma(x))


@pytest.mark.parametrize(("given", "used"), [("f8", "f8"), ("f4", "f4"), ("u1", "f4"), ("g", "f8")])
def test_precision_follows_the_input(given, used):
    x, y = load_iris(return_X_y=True)
    assert MLPClassifier(epochs=1).fit(x.astype(given), y).predict_proba(x).dtype == used


def test_a_tiny_probability_has_a_finite_logarithm():
    x, y = load_iris(return_X_y=True)
    estimator = MLPClassifier((), epochs=5).fit(x, y)
    ((w, b),) = estimator.model_.weights
    expected = log_softmax(1e5 * x @ w + b, axis=1)
    assert expected.min() < -1000
    np.testing.assert_allclose(estimator.predict_log_proba(1e5 * x), expected, atol=1e-8)


def test_column_names_are_checked_in_validation_and_prediction():
    x, y = load_iris(return_X_y=True, as_frame=True)
    backwards = x[x.columns[::-1]]
    with pytest.raises(ValueError, match="same order"):
        MLPClassifier(epochs=1, validation=(backwards, y)).fit(x, y)
    estimator = MLPClassifier(epochs=1, validation=(x, y)).fit(x, y)
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(backwards)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        np.testing.assert_array_equal(estimator.predict(x.to_numpy()), estimator.predict(x))


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_a_refit_that_raises_leaves_the_estimator_as_it_was(kind):
    x, y = load_iris(return_X_y=True, as_frame=True)
    estimator = kind(epochs=5).fit(x, y)
    before = dict(vars(estimator))
    for other in (x[x.columns[::-1]], x.to_numpy()[:, :2]):
        with pytest.raises(ValueError, match="negative"):
            estimator.fit(other, y, sample_weight=y - 1)
        assert vars(estimator).keys() == before.keys()
        assert all(value is before[name] for name, value in vars(estimator).items())


def test_labels_that_numpy_would_merge_stay_apart():
    colours, x = [*enum.Enum("Colour", {"RED": "red", "ROSE": "rose"}, type=str)], [[0], [1]] * 30
    assert MLPClassifier(epochs=100).fit(x, colours * 30).predict(x[:2]).tolist() == colours
    with pytest.raises(ValueError, match="label type"):
        MLPClassifier().fit(x, [1, "1"] * 30)


def test_grid_search_over_a_pipeline_in_two_processes():
    x, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(PolynomialFeatures(), MLPClassifier(epochs=50))
    grid = {"mlpclassifier__learning_rate": [1e-7, 1e-2]}
    scores = [
        GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=jobs).fit(x, y)
        for jobs in (1, 2)
    ]
    assert scores[1].best_params_ == {"mlpclassifier__learning_rate": 1e-2}
    assert scores[1].best_score_ > -0.3
    np.testing.assert_allclose(*(search.cv_results_["mean_test_score"] for search in scores))


def test_groups_and_validation_weights_reach_the_model():
    x, y = load_diabetes(return_X_y=True)
    groups, model = np.arange(len(y)) % 9, fl.MLP(fl.Gaussian(), dtype="float64")
    found = MLPRegressor(epochs=3).fit(x, y, groups=groups).predict(x)
    np.testing.assert_array_equal(found, model.fit(x, y, epochs=3, groups=groups).predict(x))
    options = {"epochs": 3, "validation": (x, y, groups)}
    assert MLPRegressor(**options).fit(x, y).model_.history == model.fit(x, y, **options).history
