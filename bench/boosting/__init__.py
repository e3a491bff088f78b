"""One boosting round's objective or metric, which each file here writes in one library.

Like fastlik, each computes derivatives in float32 and a metric in the scores' type. None checks its
input. A record's target is `a_k = weight (on_label_k [k = label] + on_every_class_k)`.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastlik.__main__ import HALF_LOG_2PI

Array = np.ndarray


@dataclass
class Round:
    scores: Array  # 1-D for two classes
    y: Array
    weight: Array | None
    is_metric: bool
    objective: object  # fastlik's
    label_smoothing: float = 0
    class_weight: Array | None = None
    hessian_factor: float = 1
    start: tuple[float, float] | None = None  # only the Gaussian has one

    def __post_init__(self) -> None:
        self.dtype = self.scores.dtype if self.is_metric else np.dtype("f4")
        self.kind = "gaussian" if self.start else "binary" if self.scores.ndim == 1 else "classes"
        classes = 2 if self.scores.ndim == 1 else self.scores.shape[1]
        weights = np.ones(classes) if self.class_weight is None else self.class_weight
        self.of_class = weights.astype(self.dtype)
        self.on_label = (1 - self.label_smoothing) * self.of_class
        self.on_every_class = self.label_smoothing / classes * self.of_class
        self.is_plain = self.class_weight is None and not self.label_smoothing
        # What the Gaussian's mean loss has besides the terms that depend on the scores.
        self.constant = math.log(self.start[1]) + HALF_LOG_2PI if self.start else 0

    def binary_target(self, y: Array) -> tuple:
        """The unweighted `a_1` and `a_0 + a_1`; the latter is None where it is 1."""
        (zero, one), (shared_0, shared_1) = self.on_label, self.on_every_class
        on_one = y if self.is_plain else y * one + shared_1
        is_one = self.class_weight is None
        return on_one, None if is_one else y * (one - zero) + (zero + shared_0 + shared_1)
