"""scikit-learn estimators over `fl.MLP`.

They take `fl.MLP`'s and `fit`'s arguments as parameters, and keep the fitted network as `model_`.
The model scales its own inputs and targets, so a pipeline needs no scaler.
"""

from collections.abc import Sequence
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastlik._core import log_softmax
from fastlik._extras import require
from fastlik.train import MLP, Categorical, Gaussian
from fastlik.train.data.records import Array, as_exact_records
from fastlik.train.data.schema import has_columns
from fastlik.train.settings import DEFAULT_HIDDEN, BuiltIn

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden: Sequence[int] = DEFAULT_HIDDEN,
        activation: str = "relu",
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str = "adam",
        weight_decay: float | None = None,
        validation: float | None = 0.1,
        dtype: DTypeLike | None = None,
        random_state: int | np.random.RandomState | None = 0,
        progress: bool | None = False,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.validation = validation
        self.dtype = dtype
        self.random_state = random_state
        self.progress = progress

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """As `fl.MLP.fit`. If this raises, Ctrl-C included, the estimator is as it was."""
        trial = copy(self)
        trial._fit(X, y, sample_weight=sample_weight, groups=groups)
        self.__dict__ = trial.__dict__
        return self

    def _fit_model(self, likelihood: BuiltIn, x: Array, y: Array, **per_record: Any) -> None:
        # As in scikit-learn's own networks, X's precision is kept. Bytes fit in float32.
        own_dtype = "float32" if np.can_cast(x.dtype, np.float32) else "float64"
        dtype = own_dtype if self.dtype is None else self.dtype
        validation: Any = self.validation
        if isinstance(validation, tuple | list) and len(validation) in (2, 3):
            validation = validate_data(self, validation[0], reset=False), *validation[1:]
        seed: Any = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.model_ = MLP(likelihood, self.hidden, self.activation, dtype, seed).fit(
            x,
            y,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            optimizer=self.optimizer,
            weight_decay=self.weight_decay,
            validation=validation,
            progress=self.progress,
            **per_record,
        )
        self.n_iter_ = len(self.model_.history["train"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read(self, X: Any) -> Any:
        x = X.to_numpy() if hasattr(type(X), "iloc") else X
        if self._is_clean(x) and has_columns(X, getattr(self, "feature_names_in_", None)):
            return x
        check_is_fitted(self)
        # The model finds NaN and infinity as it reads, which saves a pass.
        return validate_data(self, X, reset=False, ensure_all_finite=False)

    def _is_clean(self, x: Any) -> bool:
        """scikit-learn's checks take far longer than a small prediction, and would pass these."""
        return (
            hasattr(self, "model_")
            and type(x) is np.ndarray
            and x.dtype.kind in "fiub"
            and x.shape[1:] == (self.n_features_in_,)
            and len(x) > 0
        )

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest labels, or the means."""
        x = self._read(X)
        return self.model_.predict(x)


class MLPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`fl.MLP(fl.Categorical())`. `random_state` is its seed, and `dtype=None` follows X's."""

    def _fit(self, X: ArrayLike, y: Any, **per_record: Any) -> None:
        y = as_exact_records(y, "y") if isinstance(y, Sequence) else y
        x, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self._fit_model(Categorical(), x, labels, **per_record)
        self.classes_ = self.model_.classes

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, in the order of `classes_`."""
        x = self._read(X)
        return self.model_.predict_proba(x)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The logarithm of `predict_proba`, which is finite even where that is too small."""
        x = self._read(X)
        return self.model_._require_fit().map(lambda outputs: log_softmax(outputs[0]), x)


class MLPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`fl.MLP(fl.Gaussian(heteroscedastic))`, with the other parameters of `MLPClassifier`."""

    def __init__(
        self,
        hidden: Sequence[int] = DEFAULT_HIDDEN,
        activation: str = "relu",
        *,
        heteroscedastic: bool = False,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str = "adam",
        weight_decay: float | None = None,
        validation: float | None = 0.1,
        dtype: DTypeLike | None = None,
        random_state: int | np.random.RandomState | None = 0,
        progress: bool | None = False,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so it cannot take **options.
        super().__init__(
            hidden,
            activation,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            optimizer=optimizer,
            weight_decay=weight_decay,
            validation=validation,
            dtype=dtype,
            random_state=random_state,
            progress=progress,
        )
        self.heteroscedastic = heteroscedastic

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, X: ArrayLike, y: ArrayLike, **per_record: Any) -> None:
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._fit_model(Gaussian(self.heteroscedastic), x, targets, **per_record)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The means; with `return_std`, a pair of them and the sigmas."""
        if not return_std:
            return super().predict(X)
        x = self._read(X)
        return self.model_.predict(x), self.model_.predict_sigma(x)
