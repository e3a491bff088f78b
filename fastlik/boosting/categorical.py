"""Cross-entropy with label smoothing and class weights.

The Hessian is scaled as the library scales its own, so that settings tuned for that one carry over.
Two classes have a single score z, which stands for the logits [0, z].
"""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastlik as fl
from fastlik import _core
from fastlik._extras import require
from fastlik.boosting.objective import Derivatives, Library, Objective

ABSENT_CLASS_SHARE = 1e-15  # keeps its starting score finite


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
        self._loss(np.zeros(classes), 0, None)  # checks the options now, not mid-fit
        weight = np.ones(classes) if class_weight is None else class_weight
        self._on_label = np.asarray((1 - smoothing) * weight, np.float32)
        self._on_every_class = np.asarray(smoothing / classes * weight, np.float32)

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
        return fl.softmax(self._logits(np.asarray(scores)))

    def starting_score(self, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """One record's scores under the best constant model, for `init_score` or `base_margin`."""
        labels = np.asarray(y)
        weights = (
            np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float)
        )
        uniform = np.broadcast_to(0.0, (len(labels), self.classes))
        self._loss(uniform, labels, weights)  # checks them
        kept = weights > 0
        counts = np.bincount(labels[kept].astype(np.intp), weights[kept], self.classes)
        mass = counts * self._on_label + counts.sum() * self._on_every_class
        logits: np.ndarray = np.log(np.maximum(mass / mass.sum(), ABSENT_CLASS_SHARE))
        return np.diff(logits) if self.outputs == 1 else logits

    def mean_loss(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> float:
        return self._loss(self._logits(scores), y, weight)

    def derivatives(
        self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> Derivatives:
        loss, gradient, hessian = _core.boost_cross_entropy(
            scores,
            y,
            weight,
            self._class_weight,
            self._smoothing,
            self._on_label,
            self._on_every_class,
            self._factor,
        )
        if self._hessian_is_residual:
            np.abs(gradient, out=hessian)
        return loss, gradient, hessian

    def _loss(self, logits: np.ndarray, y: ArrayLike, weight: ArrayLike | None) -> float:
        return fl.cross_entropy(
            logits,
            y,
            sample_weight=weight,
            class_weight=self._class_weight,
            label_smoothing=self._smoothing,
            ignore_index=None,
        )

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        if self.outputs > 1:
            return scores
        logits = np.zeros((len(scores), 2), scores.dtype, order="F")
        logits[:, 1] = scores.reshape(len(scores))
        return logits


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
    weight = None if class_weight is None else np.array(class_weight)
    return CrossEntropyObjective(library, operator.index(classes), label_smoothing, weight)
