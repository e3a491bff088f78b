"""The calling conventions of the two libraries' two interfaces.

                objective and metric are called as      the metric returns
    LightGBM    f(scores, Dataset)                      name, value, False
    LGBMModel   f(y, scores, weights)                   name, value, False
    XGBoost     f(scores, DMatrix)                      name, value
    XGBModel    f(y, scores[, sample_weight=])          value; the name is f.__name__

LightGBM's scores are float64 in Fortran order, and XGBoost's float32 in C order. Both take float32
derivatives, and neither applies sample weights to them.
"""

import abc
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik._checks import check_weights
from fastlik._extras import require

Library = Literal["lightgbm", "xgboost"]
Derivatives = tuple[np.ndarray, np.ndarray]


def read_training_target(
    y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The target and the weights as float64 vectors. A skipped record's target becomes 0."""
    target = _core.as_numeric(y, "y").astype(np.float64)
    if target.ndim == 2 and target.shape[1] == 1:
        target = target[:, 0]
    if target.ndim != 1 or len(target) == 0:
        raise ValueError(f"y has shape {target.shape}: pass one number per record")
    if sample_weight is None:
        return target, np.ones_like(target)
    weight = check_weights(
        _core.as_numeric(sample_weight, "sample_weight"), len(target), "sample_weight"
    )
    if weight.max() > 1e100:  # so that sums cannot overflow
        weight /= weight.max()
    return np.where(weight > 0, target, 0), weight


class Objective(abc.ABC):
    """A likelihood as a booster's objective. It holds only settings, so it copies and pickles."""

    def __init__(self, library: Library, outputs: int) -> None:
        if library not in get_args(Library):
            raise ValueError(f'library is {library!r}: pass "lightgbm" or "xgboost"')
        require(library, library)
        self.library, self.outputs = library, outputs

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The metric's."""

    @property
    def params(self) -> dict[str, Any]:
        """The booster settings that go with this objective."""
        # A built-in metric would misread the scores.
        if self.library == "lightgbm":
            return {"num_class": self.outputs, "metric": "None"}
        return {"disable_default_eval_metric": True}

    @property
    def metric(self) -> "Metric":
        """The mean loss, for `feval`, `custom_metric` or `eval_metric`."""
        return Metric(self)

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Derivatives:
        """The gradient and the Hessian's diagonal."""
        if hasattr(second, "get_label"):
            return self.derivatives(first, second.get_label(), second.get_weight())
        return self.derivatives(second, first, sample_weight)

    @abc.abstractmethod
    def derivatives(
        self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None
    ) -> Derivatives: ...

    @abc.abstractmethod
    def mean_loss(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> float: ...


class Metric:
    """An objective's mean loss, as an evaluation function."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.__name__ = objective, objective.name

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        if is_native := hasattr(second, "get_label"):
            value = self.objective.mean_loss(first, second.get_label(), second.get_weight())
        else:
            value = self.objective.mean_loss(second, first, sample_weight)
        if self.objective.library == "lightgbm":
            return self.__name__, value, False
        return (self.__name__, value) if is_native else value
