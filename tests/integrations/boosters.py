"""A small data set, and LightGBM and XGBoost behind one interface."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 4))
MEAN, SIGMA = 3 * X[:, 0], np.exp(0.7 * np.tanh(2 * X[:, 1]))
Y = MEAN + SIGMA * RNG.normal(size=1500)
WEIGHT = RNG.uniform(0.2, 2, 1500).astype(np.float32)


def labels(classes):
    noise = np.random.default_rng(1).gumbel(size=(1500, classes))
    return np.argmax(X[:, :classes] * 2 + np.arange(classes) / 2 + noise, axis=1)


class LightGBM:
    """Each `fit` returns the raw scores on X, less the starting scores, and the last metric."""

    name = "lightgbm"

    def __init__(self):
        self.module = pytest.importorskip(self.name)
        self.settings = {"learning_rate": 0.1, "num_leaves": 8, "verbosity": -1, "n_jobs": 1}

    def train(self, params, y, weight, start, rounds, metric=None):
        data, history = self.module.Dataset(X, y, weight=weight, init_score=start), {}
        record = [self.module.record_evaluation(history)]
        booster = self.module.train(
            self.settings | params, data, rounds, [data], feval=metric, callbacks=record
        )
        return booster.predict(X, raw_score=True), last(history)

    def builtin(self, classes, y, weight, start):
        params = {"objective": "multiclass", "num_class": classes}
        return self.train({"objective": "binary"} if classes == 2 else params, y, weight, start, 15)

    def native(self, objective, y, weight=None, start=None, rounds=15):
        params = {"objective": objective, **objective.params}
        return self.train(params, y, weight, start, rounds, objective.metric)

    def sklearn(self, kind, objective, y, weight):
        model = getattr(self.module, f"LGBM{kind}")(
            objective=objective, n_estimators=15, **objective.params, **self.settings
        )
        evaluation = {"eval_set": [(X, y)], "eval_sample_weight": [weight]}
        model.fit(X, y, sample_weight=weight, eval_metric=objective.metric, **evaluation)
        model = pickle.loads(pickle.dumps(model))
        return model.predict(X, raw_score=True), last(model.evals_result_)


class XGBoost:
    name = "xgboost"

    def __init__(self):
        self.module = pytest.importorskip(self.name)
        self.settings = {"learning_rate": 0.1, "max_depth": 3, "n_jobs": 1}

    def train(self, params, y, weight, start, rounds, **custom):
        data, history = self.module.DMatrix(X, y, weight=weight, base_margin=start), {}
        evaluation = {"evals": [(data, "train")], "evals_result": history, "verbose_eval": False}
        booster = self.module.train(self.settings | params, data, rounds, **evaluation, **custom)
        scores = booster.predict(data, output_margin=True)
        return scores if start is None else scores - start, last(history)

    def builtin(self, classes, y, weight, start):
        params = {"objective": "multi:softprob", "num_class": classes}
        binary = {"objective": "binary:logistic"}
        return self.train(binary if classes == 2 else params, y, weight, start, 15)

    def native(self, objective, y, weight=None, start=None, rounds=15):
        custom = {"obj": objective, "custom_metric": objective.metric}
        is_binary = getattr(objective, "classes", 0) == 2
        link = {"objective": "binary:logistic"} if is_binary else {}  # starts z at 0
        return self.train(objective.params | link, y, weight, start, rounds, **custom)

    def sklearn(self, kind, objective, y, weight):
        model = getattr(self.module, f"XGB{kind}")(
            objective=objective,
            eval_metric=objective.metric,
            n_estimators=15,
            **objective.params,
            **self.settings,
        )
        evaluation = {"eval_set": [(X, y)], "sample_weight_eval_set": [weight]}
        model.fit(X, y, sample_weight=weight, verbose=False, **evaluation)
        model = pickle.loads(pickle.dumps(model))
        scores = model.predict(X, output_margin=True)
        if kind == "Classifier":
            assert_allclose(model.predict_proba(X), objective.probabilities(scores), atol=1e-6)
        return scores, last(model.evals_result())


def last(history):
    """There must be a single metric, or early stopping would watch the wrong one."""
    ((values,),) = (metrics.values() for metrics in history.values())
    return values[-1]
