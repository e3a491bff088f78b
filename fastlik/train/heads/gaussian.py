"""The Gaussian's head, which improves on the general one with closed forms and compiled answers.

A `shift` is added to log sigma after the fit. For a constant sigma that is the whole of it, and the
network has no output for it. Otherwise it corrects the overconfidence that comes of fitting.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from fastlik import _core
from fastlik._inputs import column_names
from fastlik.likelihoods.base import Elementwise
from fastlik.train.data.outliers import cap_on_squares, outlier_limits
from fastlik.train.data.records import (
    Array,
    column_means,
)
from fastlik.train.data.scaling import column_statistics
from fastlik.train.heads.base import Loss, Saved
from fastlik.train.heads.elementwise import ElementwiseHead, as_targets, usable_scale, widest_bounds

OMITS_CONSTANT = (1.0,)  # the kernel's options
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# An exact fit, as of a constant target, must still have a density.
MIN_MEAN_SQUARE = float(np.finfo(np.float64).eps) ** 2
GROSS_EXCESS = 10  # past so many times the cap, a squared residual counts for less and less


@dataclass(eq=False)
class GaussianHead(ElementwiseHead):
    shift: Array = field(default_factory=lambda: np.zeros(1))  # a row per member, once joined

    def __post_init__(self) -> None:
        super().__post_init__()
        self.heteroscedastic = self.has_bounds = self.likelihood.varying == 2
        self.n_outputs, self.bias_only = self.width * self.likelihood.varying, 0
        self.fits_training_residuals = not self.heteroscedastic
        # A mean's gradient is its residual, over sigma if that is learned.
        self.gradient_size = 1.0 if self.heteroscedastic else float(np.exp(self.shift.max()))

    @classmethod
    def make(cls, likelihood: Elementwise, y: Any, weight: Array | None) -> Self:
        values = as_targets(likelihood, y, "y")
        limits = outlier_limits(values if weight is None else values[weight > 0])
        columns = column_statistics(values, weight, "y", column_names(y), limits)
        scale = usable_scale(columns.mean, columns.deviation)
        bounds, shift = widest_bounds(len(scale)), np.zeros_like(scale)
        return cls(likelihood, values.ndim == 1, columns.mean, scale, bounds, shift)

    @classmethod
    def restore(cls, likelihood: Elementwise, saved: Saved) -> Self:
        head, shift = super().restore(likelihood, saved), saved("shift").astype(np.float64)
        if shift.shape != head.centre.shape or not np.isfinite(shift).all():
            raise ValueError("its sigmas are inconsistent")
        return replace(head, shift=shift)

    @cached_property
    def gaussians(self) -> _core.Gaussians:
        low, high = self.bounds
        return _core.Gaussians(self.centre, self.scale, low, high, self.shift, self.is_scalar)

    def joined(self, heads: Sequence[Self]) -> Self:
        return replace(super().joined(heads), shift=np.array([head.shift for head in heads]))

    def loss(self, *, plain: bool) -> Loss:
        if self.heteroscedastic:
            return super().loss(plain=plain)
        return _core.CompiledLoss(self.likelihood.description(), OMITS_CONSTANT)  # squared error

    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        return self.gaussians.score(outputs, target, False)[0]

    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        return self.gaussians.score(outputs, target, True)

    def predict(self, outputs: Array) -> Array:
        return self.gaussians.mean(outputs)

    def spread(self, outputs: Array) -> Array:
        return self.gaussians.spread(outputs)

    def sigma(self, outputs: Array) -> Array:
        return self.gaussians.sigma(outputs)

    def interval(self, outputs: Array, level: float) -> tuple[Array, Array]:
        z = NormalDist().inv_cdf((1 - level) / 2)
        return self.gaussians.quantile(outputs, z), self.gaussians.quantile(outputs, -z)

    def training_score(self, mean_losses: Array) -> float:
        if self.heteroscedastic:
            return super().training_score(mean_losses)
        return self._best_shift(2 * mean_losses)[1]

    def fit_statistics(self, outputs: Array, target: Array) -> Array:
        """Squared standardised residuals, and then any log sigmas."""
        residuals: Array = target - outputs[0, :, : self.width]
        if not self.heteroscedastic:
            return np.square(residuals)
        log_sigma = np.maximum(outputs[0, :, self.width :], _core.MIN_LOG_SCALE)
        return np.concatenate([(residuals * np.exp(-log_sigma)) ** 2, log_sigma], axis=1)

    def calibrate(
        self, statistics: Array, weight: Array | None, *, spent: int | None
    ) -> tuple[Self, float]:
        squares, penalty = statistics[:, : self.width], 0.0
        # Uncapped, sigma would depend on which side of the split an outlier fell.
        if spent is not None and (squares > (cap := cap_on_squares(squares))).any():
            excess = np.maximum(squares / cap, 1)
            penalty = column_means(np.log(excess), weight).sum()  # a larger error is still worse
            squares[:] = np.minimum(squares, cap) * np.minimum(1, GROSS_EXCESS / excess)
        means = column_means(statistics, weight)
        shift, score = self._best_shift(means[: self.width])
        if spent:
            shift -= 0.5 * math.log(max(1 - spent / len(squares), 0.25))
        return replace(self, shift=shift), score - float(means[self.width :].sum() + penalty)

    def _best_shift(self, mean_squares: Array) -> tuple[Array, float]:
        variance = np.maximum(mean_squares, MIN_MEAN_SQUARE)
        shift = 0.5 * np.log(variance)
        loss = float((shift + 0.5 * mean_squares / variance).sum())
        return shift, -loss - self.width * HALF_LOG_TWO_PI - self.log_units

    def in_raw_units(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        factor, offset = self.scale, self.centre
        if self.heteroscedastic:
            factor = np.concatenate([factor, np.ones(self.width)])
            offset = np.concatenate([offset, self.shift + np.log(self.scale)])
        return weights * factor, bias * factor + offset

    def state(self) -> dict[str, Array]:
        return super().state() | {"shift": self.shift}
