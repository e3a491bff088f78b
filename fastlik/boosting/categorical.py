"""Cross-entropy with label smoothing and class weights.

The Hessian is scaled as the library scales its own, so that settings tuned for that one carry over.
Two classes have a single score z, which stands for the logits [0, z].
"""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik._extras import require
from fastlik.boosting.objective import Derivatives, Library, Objective, read_training_target

ABSENT_CLASS_SHARE = 1e-15  # keeps its starting score finite
TWO_CLASS, UNSCALED = _core.Description("two_class"), (0.0, 1.0)


@functools.cache
def xgboost_hessian_is_residual() -> bool:
    """Whether this XGBoost's multiclass Hessian is |p - y|, as after 3.4, or 2 p (1 - p).

    For one record of class 0 among four equally likely ones, the first tree covers 3/4 or 3/8.
    """
    xgboost = require("xgboost", "xgboost")
    record = xgboost.DMatrix(np.zeros((1, 1)), [0], base_margin=np.zeros((1, 4)))
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 4}, record, 1)
    return float(booster.get_dump(with_stats=True)[0].rpartition("cover=")[2]) > 0.5


class CrossEntropyObjective(Objective):
    """Made by `cross_entropy_objective`."""

    name = "cross_entropy"

    def __init__(
        self, library: Library, classes: int, smoothing: float, class_weight: np.ndarray | None
    ) -> None:
        super().__init__(library, outputs=1 if classes == 2 else classes)
        self.classes, self._smoothing, self._class_weight = classes, smoothing, class_weight
        self._check(0)  # the options, now and not mid-fit

        self._factor, self._hessian_is_residual = 1.0, False
        if classes > 2 and library == "lightgbm":
            self._factor = classes / (classes - 1)
        elif classes > 2:
            self._factor = 2.0
            # A smoothed residual vanishes at the optimum, where a Hessian must not.
            self._hessian_is_residual = smoothing == 0 and xgboost_hessian_is_residual()

    @property
    def params(self) -> dict[str, Any]:
        return super().params | ({"num_class": self.outputs} if self.outputs > 1 else {})

    def probabilities(self, scores: ArrayLike) -> np.ndarray:
        """`(n, classes)`, from a fitted booster's raw scores."""
        logits = _core.as_numeric(scores, "scores")
        if self.outputs == 1 and logits.ndim > 0 and logits.shape[1:] in ((), (1,)):
            logits = np.stack([np.zeros_like(logits.ravel()), logits.ravel()]).T
        elif self.outputs == 1 or logits.shape[-1:] != (self.outputs,):
            raise ValueError(
                f"scores has shape {logits.shape}: pass the booster's raw scores, "
                f"{self.outputs} per record"
            )
        return _core.softmax(logits)

    def starting_score(self, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """One record's scores under the best constant model, for `init_score` or `base_margin`."""
        labels, weights = read_training_target(y, sample_weight)
        self._check(labels)
        counts = np.bincount(labels.astype(np.intp), weights, self.classes)
        mass = (1 - self._smoothing) * counts + self._smoothing * counts.mean()
        if self._class_weight is not None:
            mass = mass * self._class_weight
        if not mass.any():
            raise ValueError("class_weight is 0 for every class in y: there is nothing to fit")
        logits: np.ndarray = np.log(np.maximum(mass / mass.sum(), ABSENT_CLASS_SHARE))
        return np.diff(logits) if self.outputs == 1 else logits

    @functools.cached_property
    def _options(self) -> tuple[float, ...]:
        """For two classes, as src_c/likelihoods/two_class.c takes them."""
        first, second = (1, 1) if self._class_weight is None else self._class_weight.tolist()
        own, other = 1 - self._smoothing / 2, self._smoothing / 2
        return first * own, first * other, second * other, second * own, first, second

    def derivatives(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> Derivatives:
        if self.classes == 2:
            return _core.boost_elementwise(
                scores, y, weight, True, TWO_CLASS, self._options, UNSCALED
            )
        gradient, hessian = _core.boost_cross_entropy(
            scores, y, weight, True, self.classes, self._class_weight, self._smoothing, self._factor
        )
        if self._hessian_is_residual:
            np.abs(gradient, out=hessian)
        return gradient, hessian

    def mean_loss(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> float:
        if self.classes == 2:
            return _core.boost_elementwise(
                scores, y, weight, False, TWO_CLASS, self._options, UNSCALED
            )
        return _core.boost_cross_entropy(
            scores, y, weight, False, self.classes, self._class_weight, self._smoothing, 1
        )

    def _check(self, labels: ArrayLike) -> None:
        """Raise the kernel's own error for a bad label or option."""
        _core.cross_entropy(
            np.broadcast_to(np.float32(0), (*np.shape(labels), self.classes)),
            labels,
            class_weight=self._class_weight,
            label_smoothing=self._smoothing,
            ignore_index=None,
        )


def cross_entropy_objective(
    library: Library,
    classes: int,
    *,
    label_smoothing: float = 0.0,
    class_weight: ArrayLike | None = None,
) -> CrossEntropyObjective:
    """`fastlik.cross_entropy` for labels `0..classes-1`, as the objective of `library`.

    `library` is "lightgbm" or "xgboost". Without smoothing or class weights, it trains the model
    that the library's own multiclass or binary objective would from the same starting scores.
    """
    if operator.index(classes) < 2:
        raise ValueError(f"classes is {classes}: pass the number of classes, at least 2")
    weight = (
        None
        if class_weight is None
        else _core.as_numeric(class_weight, "class_weight").astype(float)
    )
    return CrossEntropyObjective(library, operator.index(classes), label_smoothing, weight)
