"""The methods that `MLP` and `Ensemble` share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik.train import storage
from fastlik.train.categorical import CategoricalHead
from fastlik.train.gaussian import GaussianHead
from fastlik.train.member import Member
from fastlik.train.mixture import Mixture
from fastlik.train.network import limit_copy, records_per_call
from fastlik.train.problem import Problem
from fastlik.train.records import (
    Array,
    Result,
    Schema,
    check_lengths,
    explain_bad_input,
    map_blocks,
)
from fastlik.train.settings import Design, EnsembleOptions, Settings
from fastlik.train.training import Training


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class Fitted:
    """All that `fit` learns. A model swaps it whole, so it is never seen half changed."""

    def __init__(self, schema: Schema, members: list[Member]) -> None:
        self.schema = schema
        self.members = members
        self.head = members[0].head
        self.predictor = members[0] if len(members) == 1 else Mixture(members)
        self.block_size = max(1, records_per_call(members[0].network) // len(members))

    def map(self, function: Callable[..., Result], x: Array, *others: Array) -> Result:
        try:
            if len(x) == 1:
                return function(x, *others)
            return map_blocks(function, limit_copy(self.block_size, x), x, *others)
        except _core.NonFiniteInput:
            raise explain_bad_input(x, "X") from None

    def read(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        x, target = self.schema.read(X), self.head.encode(y)
        check_lengths(x, target, "y")
        return x, target


class Model(ABC):
    _design: Design
    _fitted: Fitted | None = None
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
        validation: float | tuple[ArrayLike, ArrayLike] | None = 0.1,
        sample_weight: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Maximise the log likelihood of `y` given `X`, starting afresh from the seed.

        `X` is `(n, ...)`, and both are in raw units. `None` chooses a default from the size of the
        data. `validation` is a share of the records, an `(X, y)` pair or `None`; with one, the best
        epoch's weights are kept, and a Gaussian's sigma is rescaled to fit it. `optimizer` is
        "adam" or "sgd". `progress=None` shows a bar on a terminal if the fit is long.

        Raises `FloatingPointError` on divergence. After Ctrl-C the model holds what it had learned.
        """
        settings = Settings(epochs, batch_size, learning_rate, optimizer, weight_decay)
        problem = Problem(self._design, X, y, sample_weight, validation)
        bootstrap = self._ensemble is not None and self._ensemble.bootstrap
        training = Training(problem, settings, self._seeds(), bootstrap)
        try:
            training.run(progress)
        except KeyboardInterrupt:
            if members := training.members():
                self._fitted = Fitted(problem.schema, members)
            raise
        except _core.NonFiniteInput:
            raise ValueError("X or validation X holds values that overflow when scaled") from None
        self._fitted = Fitted(problem.schema, training.members())
        return self

    def _require_fit(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _require_head(self, kind: type, likelihood: str, method: str) -> Fitted:
        fitted = self._require_fit()
        if not isinstance(fitted.head, kind):
            raise TypeError(f"{method} needs a {likelihood} likelihood, not {self.likelihood!r}")
        return fitted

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
        return fitted.map(fitted.predictor.predict, fitted.schema.read(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, `(n, len(classes))`."""
        fitted = self._require_head(CategoricalHead, "Categorical", "predict_proba")
        return fitted.map(fitted.predictor.expectation, fitted.schema.read(X))

    def predict_sigma(self, X: ArrayLike) -> Array:
        """The standard deviations of the targets, in y's shape and units."""
        fitted = self._require_head(GaussianHead, "Gaussian", "predict_sigma")
        return fitted.map(lambda x: fitted.predictor.mean_and_sigma(x)[1], fitted.schema.read(X))

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Array, Array]:
        """`(low, high)`: each target lies between them with probability `level`."""
        fitted = self._require_head(GaussianHead, "Gaussian", "predict_interval")
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level}")
        return fitted.map(lambda x: fitted.predictor.interval(x, level), fitted.schema.read(X))

    def log_likelihood(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Each record's log probability, or log density in y's own units, `(n,)`."""
        fitted = self._require_fit()
        return fitted.map(fitted.predictor.log_likelihood, *fitted.read(X, y))

    def evaluate(self, X: ArrayLike, y: ArrayLike) -> dict[str, float]:
        """The mean "log_likelihood", and "error_rate" or "squared_error" (mean |y - mean|^2)."""
        fitted = self._require_fit()
        x, target = fitted.read(X, y)
        if len(x) == 0:
            raise ValueError("X is empty, so there is nothing to evaluate")
        prediction, log_likelihood = fitted.map(fitted.predictor.predict_and_score, x, target)
        return {"log_likelihood": float(log_likelihood.mean()), **fitted.head.errors(prediction, y)}

    def input_gradient(self, X: ArrayLike, y: ArrayLike) -> Array:
        """The gradient of each record's negative log likelihood, in X's shape and units."""
        fitted = self._require_fit()
        return fitted.map(fitted.predictor.input_gradient, *fitted.read(X, y))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.npz` file, with no pickle in it, for `fl.load`. The name is used as given."""
        fitted = self._require_fit()
        storage.write(
            path, storage.Contents(self._design, self._ensemble, fitted.schema, fitted.members)
        )
