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
import math
from typing import Any, Literal, get_args

import numpy as np

from fastlik._extras import require

Library = Literal["lightgbm", "xgboost"]
Derivatives = tuple[float, np.ndarray, np.ndarray]  # a summed loss, its gradient, and its Hessian


def _is_native(second: Any) -> bool:
    return hasattr(second, "get_label")


class Objective(abc.ABC):
    """A likelihood as a booster's objective. It holds only settings, so it copies and pickles."""

    name: str

    def __init__(self, library: Library, outputs: int) -> None:
        if library not in get_args(Library):
            raise ValueError(f'library is {library!r}: pass "lightgbm" or "xgboost"')
        require(library, library)
        self.library, self.outputs = library, outputs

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

    def __call__(
        self, first: Any, second: Any, sample_weight: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian's diagonal."""
        loss, gradient, hessian = self.derivatives(*self.read(first, second, sample_weight))
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"the training loss is {loss}: check the labels and starting scores, "
                "or lower the learning rate"
            )
        return gradient, hessian

    def read(
        self, first: Any, second: Any, weight: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The scores, labels and weights, from either interface's arguments."""
        if _is_native(second):
            scores, y, weight = (
                np.asarray(first),
                np.asarray(second.get_label()),
                second.get_weight(),
            )
        else:
            scores, y = np.asarray(second), np.asarray(first)
        weight = None if weight is None or len(weight) == 0 else np.asarray(weight)
        if scores.shape[1:] != (self.outputs,) and (scores.ndim, self.outputs) != (1, 1):
            raise ValueError(
                f"the booster's scores have shape {scores.shape}, but this objective needs "
                f"{self.outputs} per record: give the booster objective.params, {self.params}"
            )
        if y.shape != (len(scores),) or (weight is not None and weight.shape != y.shape):
            raise ValueError(
                f"there are {len(scores)} records, but y has shape {y.shape} and the weights "
                f"{np.shape(y if weight is None else weight)}: pass one of each per record"
            )
        return scores, y, weight

    @abc.abstractmethod
    def mean_loss(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> float: ...

    @abc.abstractmethod
    def derivatives(
        self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> Derivatives: ...


class Metric:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.__name__ = objective, objective.name

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        value = self.objective.mean_loss(*self.objective.read(first, second, sample_weight))
        if self.objective.library == "lightgbm":
            return self.__name__, value, False
        return (self.__name__, value) if _is_native(second) else value
