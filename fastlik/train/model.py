"""The methods that `MLP` and `Ensemble` share."""

import os
import warnings
from abc import ABC, abstractmethod
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik._checks import check_flag, check_real
from fastlik.train.data.records import Array, as_weights, check_finite, weighted_mean
from fastlik.train.fit.members import Training
from fastlik.train.fit.problem import Problem
from fastlik.train.heads.categorical import CategoricalHead
from fastlik.train.heads.elementwise import ElementwiseHead
from fastlik.train.heads.gaussian import GaussianHead
from fastlik.train.predictor import Predictor
from fastlik.train.settings import Design, EnsembleOptions, Settings
from fastlik.train.store import entries

SomeHead = TypeVar("SomeHead")


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class Model(ABC):
    _design: Design
    _fitted: Predictor | None = None
    _ensemble: EnsembleOptions | None = None

    @abstractmethod
    def _seeds(self) -> list[np.random.SeedSequence]:
        """One for each member."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str = "adam",
        weight_decay: float | None = None,
        validation: float | tuple[ArrayLike, ...] | None = 0.1,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Maximise the log likelihood of `y` given `X`, starting afresh from the seed.

        `X` is `(n, ...)`, and both are in raw units. `None` chooses a default from the size of the
        data. `validation` is a share of the records, `(X, y)`, `(X, y, sample_weight)` or `None`;
        with one, the best epoch's weights are kept, and a Gaussian's sigma is rescaled to fit it.
        Records with the same value of `groups` stay on one side of the split, and of a bootstrap.
        `optimizer` is "adam" or "sgd". `progress=None` shows a long fit's bar on a terminal.

        Raises `FloatingPointError` on divergence, and warns of a fit that cannot converge. After
        Ctrl-C the model holds what it had learned.
        """
        settings = Settings.checked(epochs, batch_size, learning_rate, optimizer, weight_decay)
        progress = None if progress is None else check_flag(progress, "progress")
        problem = Problem(self._design, X, y, sample_weight, validation, groups)
        if problem.warning:
            warnings.warn(problem.warning, RuntimeWarning, stacklevel=2)
        bootstrap = self._ensemble is not None and self._ensemble.bootstrap
        training = Training(problem, settings, self._seeds(), bootstrap)
        try:
            training.run(progress)
        except KeyboardInterrupt:
            if members := training.members():
                self._fitted = Predictor(problem.schema, members)
            raise
        except _core.NonFiniteInput:
            raise ValueError("X or validation X holds values that overflow when scaled") from None
        for warning in sorted(training.warnings):
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        self._fitted = Predictor(problem.schema, training.members())
        return self

    def _require_fit(self) -> Predictor:
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _require_head(self, kind: type[SomeHead], method: str) -> tuple[Predictor, SomeHead]:
        fitted = self._require_fit()
        if not isinstance(fitted.head, kind):
            needed = "Categorical" if kind is CategoricalHead else "Gaussian or other numeric"
            raise TypeError(f"{method} needs a {needed} likelihood, not {self.likelihood!r}")
        return fitted, fitted.head

    @property
    def likelihood(self) -> Any:
        return self._design.likelihood

    @property
    def classes(self) -> Array:
        """A Categorical model's labels, sorted: the columns of `predict_proba`."""
        head = self._require_fit().head
        if not isinstance(head, CategoricalHead):
            raise AttributeError(f"classes needs a Categorical likelihood, not {self.likelihood!r}")
        return head.classes.copy()

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest labels, or the means in y's shape and units."""
        fitted = self._require_fit()
        return fitted.map(fitted.head.predict, fitted.schema.read(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, `(n, len(classes))`."""
        fitted, head = self._require_head(CategoricalHead, "predict_proba")
        return fitted.map(head.probabilities, fitted.schema.read(X), in_place=True)

    def predict_sigma(self, X: ArrayLike) -> Array:
        """The standard deviations of the targets, in y's shape and units."""
        fitted, head = self._require_head(ElementwiseHead, "predict_sigma")
        x = fitted.schema.read(X)
        if not isinstance(head, GaussianHead) or head.heteroscedastic or len(fitted.members) > 1:
            return fitted.map(head.sigma, x)
        check_finite(x, "X", fitted.schema.columns)  # the network has no say in this sigma
        return head.sigma(np.zeros((1, 1, head.n_outputs))).repeat(len(x), 0)

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Array, Array]:
        """`(low, high)`: each target lies between them with probability `level`."""
        fitted, head = self._require_head(ElementwiseHead, "predict_interval")
        if not 0 < (level := check_real(level, "level")) < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level}")
        return fitted.map(lambda outputs: head.interval(outputs, level), fitted.schema.read(X))

    def log_likelihood(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Each record's log probability, or log density in y's own units, `(n,)`."""
        fitted = self._require_fit()
        return fitted.map(fitted.log_likelihood, *fitted.read(X, y))

    def evaluate(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> dict[str, float]:
        """The mean "log_likelihood", and "error_rate" or "squared_error" (mean |y - mean|^2)."""
        fitted = self._require_fit()
        x, target = fitted.read(X, y)
        if len(x) == 0:
            raise ValueError("X is empty, so there is nothing to evaluate")
        weight = as_weights(sample_weight, x)
        log_likelihood, prediction = fitted.map(fitted.score_and_predict, x, target)
        errors = fitted.head.errors(prediction, y, weight)
        return {"log_likelihood": weighted_mean(log_likelihood, weight), **errors}

    def input_gradient(self, X: ArrayLike, y: ArrayLike) -> Array:
        """The gradient of each record's negative log likelihood, in X's shape and units."""
        fitted = self._require_fit()
        return fitted.input_gradient(*fitted.read(X, y))

    def transform(self, X: ArrayLike) -> Array:
        """What `weights` act on: `X`, flat and in float64, with far-out values drawn in.

        All other values are unchanged, and so is every value for a linear model.
        """
        fitted = self._require_fit()
        return fitted.transform(fitted.schema.read(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.npz` file, with no pickle in it, for `fl.load`. The name is used as given."""
        entries.write(path, self._contents())

    def _contents(self) -> entries.Contents:
        fitted = self._require_fit()
        return entries.Contents(self._design, self._ensemble, fitted.schema, fitted.members)

    # A pickle holds the file's entries and no private class, so that later versions can open it.
    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "_design": vars(self._design),
            "_ensemble": self._ensemble and vars(self._ensemble),
            "_fitted": self._fitted and entries.to_entries(self._contents()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._design = Design(**state["_design"])
        self._ensemble = state["_ensemble"] and EnsembleOptions(**state["_ensemble"])
        if state["_fitted"]:
            contents = entries.from_entries(state["_fitted"], self.likelihood)
            self._fitted = Predictor(contents.schema, contents.members)
